"""The TN5000 study three ways: simulated with and without masking, and through a real consortium on loopback.

python benchmarks/consortium.py DATA

DATA holds ultrasound/tn5000 with a cases.csv.
"""

import argparse
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import huggingface_hub.constants
import numpy as np
from classifier import STUDIES, site_file, thyrofed

from thyrofed.model import load_model
from thyrofed_server.results import load_results

STUDY = [STUDIES / "tn5000-nodule.yaml", "--set", "compare=[]"]
PAIRS = 2


def timed(name, out, first, *arguments):
    began = time.monotonic()
    thyrofed(*arguments, "--out", out)
    seconds = time.monotonic() - began
    auc = next(record.auc for record in load_results(out).evaluations if record.site == "all")
    own, reference = (load_model(run)[0].tensors["trained"].array for run in (out, first))
    return f"{name}: {seconds:.1f} s, AUC {auc:.4f}, weights differ by {np.abs(own - reference).max():.1e}"


def start(stack, *arguments):
    """Each on one thread, since the three sites share this machine's cores."""
    command = [Path(sys.executable).with_name("thyrofed"), *arguments]
    process = stack.enter_context(subprocess.Popen(command, env=os.environ | {"OMP_NUM_THREADS": "1"}))
    stack.callback(process.terminate)


def found(stack, hub, sites):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    thyrofed("server", "init", hub, "--host", "127.0.0.1", "--port", port)
    start(stack, "server", "start", hub)
    while not (hub / "local.json").exists():
        time.sleep(0.2)
    for site in sites:
        invitation = site.with_suffix(".invitation")
        thyrofed("server", "invite", hub, site.stem, "--out", invitation)
        thyrofed("site", "join", site, invitation)
        thyrofed("site", "approve", site, *STUDY, "--yes")
        start(stack, "site", "start", site)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        work, lines = Path(scratch), []
        os.environ["XDG_CACHE_HOME"], os.environ["HF_HOME"] = scratch, huggingface_hub.constants.HF_HOME
        thyrofed("split", site_file(data, "tn5000", work), "--out", work / "sites", "--sites", 3)
        sites, first = sorted((work / "sites").glob("*.yaml")), work / "first"
        lines.append(timed("simulated, decoding the images", first, first, "simulate", *STUDY, *sites))
        for pair in range(PAIRS):
            for masking in ("masking=false", "masking=true"):
                out = work / f"{masking} {pair}"
                lines.append(timed(masking, out, first, "simulate", *STUDY, *sites, "--set", masking))
        found(stack, work / "hub", sites)
        lines.append(timed("consortium", work / "real", first, "server", "run", work / "hub", *STUDY))
    print("", *lines, sep="\n")


if __name__ == "__main__":
    main()
