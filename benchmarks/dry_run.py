"""A dry run's estimates against the real runs.

python -m benchmarks.dry_run DATA [--cpu-time] [heart] [frozen] [tuned]

DATA holds tables/uci_heart and ultrasound/tn5000. --cpu-time takes both figures on the process's own clock,
for a machine that is busy with other work.
"""

import argparse
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

import yaml

import thyrofed
from benchmarks.command import STUDIES
from benchmarks.llr_rf import heart_sites, split

RESNET = {"network": "resnet18.a1_in1k", "size": 64}
TRIED = {
    "heart": STUDIES / "llr-rf-heart.yaml",
    "frozen": {"options": RESNET, "training": {"fine_tune": 0}, "seeds": 3},
    "tuned": {"options": RESNET, "training": {"rounds": 6}},
}


def tn5000_sites(data, work):
    work.mkdir()
    site = {"ultrasound": {"table": str(data / "ultrasound" / "tn5000" / "cases.csv")}}
    (work / "tn5000.yaml").write_text(yaml.safe_dump(site))
    return split(work / "tn5000.yaml", work / "sites", "--sites", "3")


def compare(name, sites, out):
    thyrofed.dry_run(TRIED[name], sites, timing=False)  # decodes the images
    began = time.perf_counter()
    estimate = thyrofed.dry_run(TRIED[name], sites).estimate
    tried = time.perf_counter()
    with redirect_stdout(sys.stderr):
        thyrofed.simulate(TRIED[name], sites, out)
    times = (tried - began, estimate.seconds, time.perf_counter() - tried)
    sizes = (estimate.disk_bytes, sum(path.stat().st_size for path in out.rglob("*") if path.is_file()))
    cells = [name, *(f"{each:.0f} s" for each in times), *(f"{each / 1e6:.1f} MB" for each in sizes)]
    print(f"| {' | '.join(cells)} |", flush=True)
    print(estimate.method, file=sys.stderr)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("studies", nargs="*", help="by default all")
    parser.add_argument("--cpu-time", action="store_true")
    arguments = parser.parse_intermixed_args()
    if arguments.cpu_time:
        time.perf_counter = time.process_time
    print("| Study | The dry run took | Its estimate | The run took | Estimated disk | Real disk |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        work, sites = Path(folder), {}
        for name in arguments.studies or TRIED:
            make = heart_sites if name == "heart" else tn5000_sites
            if make not in sites:
                sites[make] = make(arguments.data.resolve(), work / make.__name__)
            compare(name, sites[make], work / name)


if __name__ == "__main__":
    main()
