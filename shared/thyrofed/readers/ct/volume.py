"""A CT volume in one orientation, whatever way it was scanned or stored."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from thyrofed.readers import Unreadable

AIR_HU = -1000
MAX_VOXELS = 2**31  # 4 GB
AXIAL = 0.8  # the least cosine between a slice's normal and the body's axis; gantries tilt up to 30 degrees

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Volume:
    """Slices run from the feet up, rows from front to back, and columns from the patient's right to left.

    Places are in DICOM's patient coordinates. Nothing is resampled: each slice keeps its true position.
    """

    hu: NDArray[np.int16]  # (slices, rows, columns)
    origins_mm: Floats  # (slices, 3): the centre of each slice's first pixel
    steps_mm: Floats  # (2, 3): from one row to the next, and from one column to the next
    facts: dict[str, Any] = field(default_factory=dict)  # how it was stored and chosen
    notes: tuple[tuple[str, str], ...] = ()  # cause and remedy

    @property
    def pixel_mm(self) -> Floats:
        return np.asarray(np.linalg.norm(self.steps_mm, axis=1))

    @property
    def normal(self) -> Floats:
        return normal_of(self.steps_mm)

    @property
    def z_mm(self) -> Floats:
        return np.asarray(self.origins_mm @ self.normal)

    @property
    def shear_mm(self) -> Floats:
        """(slices, 2): how far down and across each slice starts from the lowest. A tilted gantry does it."""
        return np.asarray((self.origins_mm - self.origins_mm[0]) @ self.steps_mm.T / self.pixel_mm)

    @property
    def tilt_degrees(self) -> float:
        return float(np.degrees(np.arctan2(np.hypot(*self.shear_mm[-1]), np.ptp(self.z_mm))))


def normal_of(steps_mm: Floats) -> Floats:
    """Of length 1, towards the head."""
    normal = np.cross(*steps_mm)
    return np.asarray(normal / np.copysign(np.linalg.norm(normal), normal[2]))


def upright(
    hu: NDArray[np.int16], origins_mm: Floats, steps_mm: Floats
) -> tuple[NDArray[np.int16], Floats, Floats]:
    """Turn and mirror slices into a `Volume`'s orientation. The pixels are a view, never a copy."""
    directions = steps_mm / np.linalg.norm(steps_mm, axis=1, keepdims=True)
    if abs(directions[0, 0]) > abs(directions[1, 0]):
        hu, steps_mm = hu.transpose(0, 2, 1), steps_mm[::-1]
    steps_mm = steps_mm.copy()
    for axis, coordinate in ((0, 1), (1, 0)):
        if steps_mm[axis, coordinate] < 0:
            hu, origins_mm = np.flip(hu, axis + 1), origins_mm + (hu.shape[axis + 1] - 1) * steps_mm[axis]
            steps_mm[axis] *= -1
    return hu, origins_mm, steps_mm


def allocate(path: Path, shape: tuple[int, ...]) -> NDArray[np.int16]:
    if np.prod(shape, dtype=float) > MAX_VOXELS:
        cause = f"The volume has {' x '.join(map(str, shape))} voxels, which is over the limit of 4 GB."
        raise Unreadable(path, cause, "Export thicker slices, or the neck and chest alone.")
    return np.empty(shape, np.int16)


def whole_hu(values: NDArray[np.floating]) -> NDArray[np.int16]:
    return np.asarray(np.rint(values).clip(-(2**15), 2**15 - 1), np.int16)
