"""PTC-MAS's demo: made-up cancers whose risk of having spread depends on their size, and on nothing else."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.special import expit

from thyrofed_sim.phantoms.tissue import Lesion
from thyrofed_sim.phantoms.ultrasound import HOSPITALS, Hospital, Marks, write_site

RADII_MM = (3.0, 8.0)
EVEN_RADIUS_MM = 5.0  # at which half have spread
LOGIT_PER_DOUBLING = 7.0

STUDY = """\
# Small networks, trained from scratch so that nothing is downloaded. On real images, leave out `options` and
# `training` to start from pretrained weights. Hillside has labels but no boxes, and lakeside boxes but no
# labels: each takes part in the stages that it can.
name: ptc-mas-demo
system: ptc-mas
target: lnm
options: {pretrained: false, size: 48, field_mm: 28, folds: 0}
training: {rounds: 3, detector: {rounds: 4}}
held_out: riverside
"""


def write_demo(out: Path, share: float = 1.0) -> None:
    """Always writes the same bytes. `share` scales the numbers of patients."""
    for seed, hospital in enumerate(HOSPITALS):
        marks: Marks = "none" if hospital.name == "hillside" else "box"
        write_site(out, hospital, _cancer, share=share, seed=seed, marks=marks, zoomed=True)
    (out / "study.yaml").write_text(STUDY)


def _cancer(hospital: Hospital, rng: np.random.Generator) -> tuple[Lesion, dict[str, str]]:
    radius_mm = float(np.exp(rng.uniform(*np.log(RADII_MM))))
    spread = rng.random() < expit(LOGIT_PER_DOUBLING * np.log2(radius_mm / EVEN_RADIUS_MM))
    lesion = replace(Lesion.draw(rng, malignant=True), radius_mm=radius_mm)
    return lesion, {} if hospital.name == "lakeside" else {"lnm": "yes" if spread else "no"}
