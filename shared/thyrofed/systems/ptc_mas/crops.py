"""The paper's three ways to turn a box into a square picture."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from thyrofed.cases import Nodule, Scan
from thyrofed.systems.ptc_mas.settings import Method


@dataclass(frozen=True)
class CutBy:
    """I stretches the box to a square. II widens it to a square, and so keeps its shape. III puts it on a
    black square of a fixed side, and so keeps its size too.

    `margin` is the tissue that is added around the box, as a share of its sides.
    """

    method: Method
    margin: float
    field: float  # Method III's side
    in_mm: bool  # or else in pixels

    def __str__(self) -> str:
        how = {
            "I": "stretched to a square",
            "II": "widened to a square",
            "III": f"alone on a black square of {self.field:g} {'mm' if self.in_mm else 'pixels'}",
        }
        return f"Its box, made {1 + self.margin:g} times as wide and high, is {how[self.method]} and resized."

    def __call__(self, scan: Scan, nodule: Nodule) -> tuple[NDArray[np.uint8], tuple[float, float]]:
        near, far = np.reshape(nodule.box, (2, 2))
        width, height = extent = np.maximum(far - near, 1) * (1 + self.margin)
        if self.method == "I":
            return scan.pixels, (width, height)
        if self.method == "II":
            return scan.pixels, (extent.max(), extent.max())
        (x0, y0), (x1, y1) = (
            ((near + far + sign * extent) / 2).round().clip(0).astype(int) for sign in (-1, 1)
        )
        alone = np.zeros_like(scan.pixels)
        alone[y0:y1, x0:x1] = scan.pixels[y0:y1, x0:x1]
        side_px = self.field
        if self.in_mm:
            assert scan.mm_per_px, "the system refuses scans without a scale"
            side_px /= scan.mm_per_px
        return alone, (side_px, side_px)
