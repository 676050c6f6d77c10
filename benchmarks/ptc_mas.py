"""PTC-MAS on real ultrasound: TN5000 as three sites, and TN3K as a held-out center.

python -m benchmarks.ptc_mas DATA OUT

DATA holds ultrasound/tn5000 and ultrasound/tn3k, each with a cases.csv. The same command again resumes.
"""

import argparse
import json
from pathlib import Path

from benchmarks.classifier import site_file
from benchmarks.command import STUDIES, thyrofed


def measure(about, study, *others):
    """The study on three sites of TN5000 and on the other sets, whole."""
    parser = argparse.ArgumentParser(description=about, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    data, out = arguments.data, arguments.out
    out.mkdir(parents=True, exist_ok=True)
    if not (out / "sites").exists():
        thyrofed("split", site_file(data, "tn5000", out), "--out", out / "sites", "--sites", 3)
    sites = [*sorted((out / "sites").glob("*.yaml")), *(site_file(data, name, out) for name in others)]
    cost = thyrofed("simulate", STUDIES / study, *sites, "--out", out / "run")
    for section in json.loads((out / "run" / "results.json").read_bytes())["sections"]:
        print(f"\n{section['title']}")
        for row in (section["columns"], *section["rows"]):
            print(" | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row))
    print(f"\n{cost}")


if __name__ == "__main__":
    measure(__doc__, "ptc-mas-tn5000.yaml", "tn3k")
