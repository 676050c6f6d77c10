"""Generated tables of nodules, whose characteristics are about as frequent as in the llr-rf paper."""

import csv
import io
from pathlib import Path

import numpy as np
import yaml

from thyrofed.files import write_atomically
from thyrofed.systems.llr_rf.schema import PAPER, RATIO

# The paper's counts of benign and of malignant nodules (its Table 6), in the schema's order.
COUNTS = {
    "shape": ((258, 89), (526, 685)),
    "margin": ((180, 167), (189, 1022)),
    "border": ((210, 137), (391, 820)),
    "hackly_border": ((256, 91), (466, 745)),
    "component": ((140, 207), (53, 1158)),
    "calcification": ((162, 46, 139), (362, 137, 712)),
    "halo": ((44, 303), (79, 1132)),
    "attenuation": ((314, 33), (1003, 208)),
    "lateral_shadow": ((338, 9), (1159, 52)),
    "blood_flow": ((80, 152, 115), (417, 402, 392)),
    "vascularity": ((103, 88, 156), (255, 231, 725)),
}
# Each site's number of patients, and its share of malignant nodules.
SITES = {"east": (420, 0.75), "north": (300, 0.55), "south": (240, 0.3), "west": (160, 0.6)}
MISSING_SHARE = 0.02

STUDY = """\
name: nodule-risk
system: llr-rf
target: malignant
preset: fast
compare: [local, pooled]
seed: 0
"""


def nodule_rows(patients: int, prevalence: float, seed: int) -> list[dict[str, str]]:
    """One patient in five has two nodules, and a few cells are blank."""
    rng = np.random.default_rng(seed)
    categories = {feature.name: feature.categories for feature in PAPER}
    rows = []
    for patient in range(patients):
        first = rng.random() < prevalence
        age = np.clip(rng.normal(45 if first else 53, 12), 12, 85)
        for malignant in [first, rng.random() < prevalence][: 1 + (rng.random() < 0.2)]:
            # Some nodules look like the other class, which ties their signs together as in real tables.
            looks = int(malignant != (rng.random() < 0.06))
            cells = {"age": f"{age:.0f}", "size": f"{rng.lognormal(2.4 if looks else 2.7, 0.5):.1f}"}
            for name, counts in COUNTS.items():
                cells[name] = str(
                    rng.choice(categories[name], p=np.divide(counts[looks], sum(counts[looks])))
                )
            is_dark = rng.random() < (0.76 if looks else 0.47)
            cells[RATIO] = f"{rng.uniform(0.5, 1.3) if is_dark else rng.uniform(1.31, 2.8):.2f}"
            cells = {name: "" if rng.random() < MISSING_SHARE else text for name, text in cells.items()}
            rows.append({"patient": f"P{seed}{patient:05}", **cells, "malignant": str(int(malignant))})
    return rows


def write_demo(out: Path) -> None:
    for seed, (name, (patients, prevalence)) in enumerate(SITES.items()):
        rows = nodule_rows(patients, prevalence, seed)
        table = io.StringIO()
        writer = csv.DictWriter(table, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
        write_atomically(out / "data" / f"{name}.csv", table.getvalue().encode("utf-8-sig"))
        site = {"name": name, "synthetic": True, "features": {"table": f"../data/{name}.csv"}}
        write_atomically(out / "sites" / f"{name}.yaml", yaml.safe_dump(site, sort_keys=False))
    write_atomically(out / "study.yaml", STUDY)
