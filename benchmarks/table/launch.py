"""The `thyrofed` command with the system that does not train, and after `--profile` with a profile."""

import sys
from contextlib import nullcontext

from benchmarks.table.sampling import sampled

if __name__ == "__main__":
    profile = sys.argv[1] == "--profile" and sys.argv.pop(1)
    with sampled(" ".join(filter(str.isalpha, sys.argv[1:3]))) if profile else nullcontext():
        from thyrofed.cli import main
        from thyrofed.systems import SYSTEMS

        SYSTEMS["idle"] = "tests.idle_system:Idle"
        main()
