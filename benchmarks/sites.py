"""Time and memory of a simulation with many sites: python -m benchmarks.sites [COUNT...]

The sites do no training. Each sends a change of ResNet-18's size, in one masked round and then an evaluation.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.table.rounds import idle_study
from tests.lab import write_site

VALUES = 11_200_000


def measure(count, work):
    sites = [write_site(work, f"site{number}") for number in range(count)]
    arguments = ["simulate", idle_study(work, [[VALUES]], 1), *sites, "--out", work / "run"]
    began = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "benchmarks.table.launch", *arguments], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"The simulation of {count} sites failed.")
    seconds = f"{time.perf_counter() - began:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} s of CPU"
    print(f"{count} sites: {seconds}, {usage.ru_maxrss * 1024 / 1e6:.0f} MB at most", flush=True)


if __name__ == "__main__":
    for count in sys.argv[1:] or (10, 100):
        with tempfile.TemporaryDirectory() as work:
            measure(int(count), Path(work))
