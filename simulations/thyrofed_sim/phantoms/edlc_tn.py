"""EDLC-TN's demo: hospitals that hold different things, and three made-up readers."""

from pathlib import Path

import numpy as np

from thyrofed_sim.phantoms.tissue import Lesion
from thyrofed_sim.phantoms.ultrasound import HOSPITALS, Hospital, Marks, benign_or_malignant, write_site

READERS = ((0.90, 0.90), (0.95, 0.72), (0.92, 0.93))  # sensitivity and specificity
MARKS: dict[str, Marks] = {"harbor": "box", "hillside": "none", "lakeside": "outline", "riverside": "outline"}

STUDY = """\
# Small networks, trained from scratch so that nothing is downloaded. On real images, leave out `options` and
# `training` to start from pretrained weights. Harbor has labels and boxes, hillside labels alone, and
# lakeside outlines alone: each takes part in the stages that it can. Harbor and riverside have readers.
name: edlc-tn-demo
system: edlc-tn
target: malignant
options: {pretrained: false}
training: {rounds: 4, epochs: 3, segmenter: {rounds: 3}}
held_out: riverside
"""


def write_demo(out: Path, share: float = 1.0) -> None:
    """Always writes the same bytes. `share` scales the numbers of patients."""
    for seed, hospital in enumerate(HOSPITALS):
        write_site(out, hospital, _patient, share=share, seed=seed, marks=MARKS[hospital.name])
    (out / "study.yaml").write_text(STUDY)


def _patient(hospital: Hospital, rng: np.random.Generator) -> tuple[Lesion, dict[str, str]]:
    lesion, cells = benign_or_malignant(hospital, rng)
    if hospital.name == "lakeside":
        return lesion, {}
    malignant = cells["malignant"] == "yes"
    for number, (sensitivity, specificity) in enumerate(READERS if hospital.name != "hillside" else (), 1):
        says_yes = rng.random() < (sensitivity if malignant else 1 - specificity)
        cells[f"reader_{number}"] = "malignant" if says_yes else "benign"
    return lesion, cells
