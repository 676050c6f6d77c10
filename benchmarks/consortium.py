"""The TN5000 study three ways: simulated with and without masking, and through a real consortium on loopback.

python -m benchmarks.consortium DATA

DATA holds ultrasound/tn5000 with a cases.csv.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import huggingface_hub.constants
import numpy as np

from benchmarks.classifier import site_file
from benchmarks.command import thyrofed
from benchmarks.table.rounds import consortium
from benchmarks.table.study import STUDY, THYROFED, auc_of
from thyrofed.model import load_model

PAIRS = 2


def timed(name, out, first, *arguments):
    began = time.monotonic()
    thyrofed(*arguments, "--out", out)
    seconds = time.monotonic() - began
    own, reference = (load_model(run)[0].tensors["trained"].array for run in (out, first))
    difference = np.abs(own - reference).max()
    return f"{name}: {seconds:.1f} s, AUC {auc_of(out):.4f}, weights differ by {difference:.1e}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    with tempfile.TemporaryDirectory() as scratch:
        work, lines = Path(scratch), []
        os.environ["XDG_CACHE_HOME"], os.environ["HF_HOME"] = scratch, huggingface_hub.constants.HF_HOME
        thyrofed("split", site_file(data, "tn5000", work), "--out", work / "sites", "--sites", 3)
        sites, first = sorted((work / "sites").glob("*.yaml")), work / "first"
        lines.append(timed("simulated, decoding the images", first, first, "simulate", *STUDY, *sites))
        for pair in range(PAIRS):
            for masking in ("masking=false", "masking=true"):
                out = work / f"{masking} {pair}"
                lines.append(timed(masking, out, first, "simulate", *STUDY, *sites, "--set", masking))
        with consortium(work, sites, [THYROFED]):
            for site in sites:
                thyrofed("site", "approve", site, *STUDY, "--yes")
            lines.append(timed("consortium", work / "real", first, "server", "run", work / "hub", *STUDY))
    print("", *lines, sep="\n")


if __name__ == "__main__":
    main()
