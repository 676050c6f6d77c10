"""Measures CT reading and the dvt demo through the command line. Every figure is from synthetic data.

python -m benchmarks.dvt reading OUT      time and memory for 250, 500 and 1,000 slices of 512 x 512
python -m benchmarks.dvt demo OUT         the demo, and its held-out center's figures
python -m benchmarks.dvt shuffled OUT     the same, with the training sites' labels shuffled
"""

import csv
import json
import shutil
import sys
from pathlib import Path

from benchmarks.command import thyrofed


def reading(out: Path) -> None:
    import numpy as np

    from thyrofed_sim.phantoms import ct

    rng, scanner = np.random.default_rng(0), ct.Scanner("Large", 512, 0.7, 0.5, 12, 0.7, padded=False)
    hu = ct.scan(ct.Neck(rng, malignant=False), scanner, np.zeros(1), rng)[0]
    for slices in (250, 500, 1000):
        (folder := out / f"series-{slices}").mkdir(parents=True)
        data = next(ct.datasets(hu, scanner, "P1"))
        for number in range(slices):
            data.SOPInstanceUID, data.ImagePositionPatient = f"1.2.{number}", [0, 0, number / 2]
            data.save_as(folder / f"IM{number}", enforce_file_format=True)
        print(
            f"{slices} slices, {slices // 2} MiB:",
            thyrofed("inspect", folder, "--png", out / "seen.png", quiet=True),
        )
        shutil.rmtree(folder)


def demo(out: Path) -> None:
    print(thyrofed("demo", "dvt", "--out", out))
    _print_held_out(out / "run")


def shuffled(out: Path) -> None:
    import numpy as np

    from thyrofed.spreadsheet import write_csv
    from thyrofed_sim.commands.demo import lay_out

    sites = {site.stem: site for site in lay_out("dvt", out)}
    for name in sorted(sites.keys() - {"riverside"}):
        rows = list(csv.DictReader((out / "data" / name / "cases.csv").read_text().splitlines()))
        labels = np.random.default_rng(0).permutation([row["malignant"] for row in rows])
        changed = (row | {"malignant": label} for row, label in zip(rows, labels, strict=True))
        write_csv(out / "data" / name / "shuffled.csv", changed)
        settings = sites[name].read_text().replace("cases.csv", "shuffled.csv")
        sites[name] = out / "shuffled-sites" / f"{name}.yaml"
        sites[name].parent.mkdir(exist_ok=True)
        sites[name].write_text(settings)
    print(thyrofed("simulate", out / "study.yaml", *sites.values(), "--out", out / "shuffled"))
    _print_held_out(out / "shuffled")


def _print_held_out(run: Path) -> None:
    results = json.loads((run / "results.json").read_text())
    for each in results["evaluations"]:
        if each["site"] == "all":
            print(*(each[key] for key in ("cohort", "model", "patients", "auc", "auc_ci")))
    for section in results["sections"]:
        print(section["title"], dict(zip(section["columns"], section["rows"][-1], strict=True)))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (reading, demo, shuffled)}
    if len(sys.argv) != 3 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    parts[sys.argv[1]](Path(sys.argv[2]))
