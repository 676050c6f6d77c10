"""Measure the rows of docs/benchmarks.md, and write them there and to benchmarks/results.json."""

import argparse
import importlib
import multiprocessing
import os
import signal
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from benchmarks.table import results
from benchmarks.table.bench import Bench

# The function that measures each row. The longest, and those that need most of the peers, come last.
ROWS = {
    "ct-read": "ct_read:measure",
    "slide": "slide:measure",
    "loop": "loop:measure",
    "private-step": "private_step:measure",
    "wire": "wire:measure",
    "study": "study:measure",
    "memory": "study:measure",
    "round-small": "rounds:small",
    "round-large": "rounds:large",
}
ROW_LIMIT_S = 1800


def measure(function, bench):
    os.setpgid(0, 0)
    module, name = function.split(":")
    getattr(importlib.import_module(f"benchmarks.table.{module}"), name)(bench)
    sys.exit(bench.failed)


def succeeds(function, bench):
    """In a process of its own, so that no row inherits another's memory, threads or failure."""
    process = multiprocessing.get_context("fork").Process(target=measure, args=(function, bench))
    process.start()
    try:
        process.join(ROW_LIMIT_S)
        return process.exitcode == 0
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.table", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"by default all: {', '.join(ROWS)}")
    parser.add_argument("--data", type=Path, default=os.environ.get("THYROFED_TEST_DATA"))
    parser.add_argument("--peers", type=Path, default=Path(sys.prefix) / "peers", help="their environment")
    parser.add_argument("--quick", action="store_true", help="try the rows on tiny inputs, and write nothing")
    parser.add_argument(
        "--profile", action="store_true", help="show where our CPU time goes, and write nothing"
    )
    given = parser.parse_args()
    if unknown := set(given.rows) - ROWS.keys():
        parser.error(f"there is no row {', '.join(sorted(unknown))}. The rows are {', '.join(ROWS)}.")
    sys.stdout.reconfigure(line_buffering=True)
    failed = []
    for function in dict.fromkeys(ROWS[row] for row in given.rows or ROWS):
        rows, began = [row for row in ROWS if ROWS[row] == function], time.monotonic()
        print(f"\n== {', '.join(rows)}")
        with tempfile.TemporaryDirectory(prefix="bench", ignore_cleanup_errors=True) as work:
            bench = Bench(Path(work), given.data, given.peers.absolute(), given.quick, given.profile)
            if bench.is_recorded:
                results.forget(rows)
            failed += [] if succeeds(function, bench) else rows
        print(f"== {time.monotonic() - began:.0f} s")
    if failed:
        sys.exit(f"\nFailed, wholly or for one peer: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
