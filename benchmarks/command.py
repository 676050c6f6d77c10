"""Running `thyrofed` as a user does, and what that costs."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

STUDIES = Path(__file__).parents[1] / "simulations" / "studies"


@dataclass(frozen=True)
class Cost:
    wall_s: float
    cpu_s: float
    peak_mib: float

    def __str__(self):
        return f"{self.cpu_s:.1f} s of processor, {self.wall_s:.1f} s in all, peak {self.peak_mib:.0f} MiB"


def chosen_parts(description, known):
    """A benchmark's own command line: the folder of data, the folder to write to, and the parts to run."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("parts", nargs="*", help="by default all")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(known):
        parser.error(f"there is no part '{unknown.pop()}'")
    return arguments.data, arguments.out, arguments.parts or list(known)


def thyrofed(*arguments, quiet=False):
    """Start-up included. A `quiet` command's output is shown only if it fails."""
    command, began = [Path(sys.executable).with_name("thyrofed"), *map(str, arguments)], time.perf_counter()
    with tempfile.TemporaryFile("w+") as said:
        child = subprocess.Popen(command, stdout=said if quiet else None, stderr=said if quiet else None)
        _, status, used = os.wait4(child.pid, 0)
        if status:
            said.seek(0)
            sys.exit(f"{said.read()}thyrofed {arguments[0]} failed.")
    return Cost(time.perf_counter() - began, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
