"""Tells by its content which modality a file or folder is. What no reader claims is taken for ultrasound."""

from importlib import import_module
from pathlib import Path

from thyrofed.cases import Modality

# Each module has `recognises(path) -> bool`, which never raises, and for `thyrofed inspect`
# `inspect(path, annotation, *, draw) -> (facts, PNG or None)`.
INSPECTORS: dict[Modality, str] = {
    "slides": "thyrofed.readers.slides.inspection",
    "ct": "thyrofed.readers.ct.inspection",
}


def modality_of(path: Path) -> Modality:
    claims = (name for name, module in INSPECTORS.items() if import_module(module).recognises(path))
    return next(claims, "ultrasound")
