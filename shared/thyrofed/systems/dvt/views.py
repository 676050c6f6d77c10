"""The pictures that the networks are given, cut from a scan's slices."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from thyrofed.cases import CtScan
from thyrofed.readers.ct.neck import SIDE_PX, SKIN_ROW
from thyrofed.systems.dvt.settings import Options
from thyrofed.systems.dvt.slices import pairs_of

AIR_IN_FRONT_MM = 6
ZOOM, TURN_DEGREES, SHIFT_MM, GAIN = 1.1, 6, 5, 1.1

Variation = np.random.Generator | None  # for training; None gives what a model is scored on


def slices_of(scan: CtScan, numbers: NDArray[np.integer], options: Options, vary: Variation = None) -> Tensor:
    """(slices, 1, height, width) for the finder: as wide as a pair, so that both networks see one scale."""
    field_mm = (options.field_mm, min(2 * options.field_mm, SIDE_PX))
    return _cut(scan.pixels[numbers], field_mm, options.size, vary)


def joined_pairs(scan: CtScan, run: range, options: Options, vary: Variation = None) -> Tensor:
    """(pairs, 1, height, width): adjacent slices side by side, the lower on the left."""
    pairs, (height, width) = pairs_of(run, options.max_pairs), options.size
    halves = _cut(scan.pixels[pairs.ravel()], (options.field_mm,) * 2, (height, width // 2), vary)
    return torch.cat([halves[0::2], halves[1::2]], dim=-1)


def _cut(
    pixels: NDArray[np.uint8], field_mm: tuple[float, float], size: tuple[int, int], vary: Variation
) -> Tensor:
    """The slices of one call are all mirrored, moved and lit alike."""
    mirror, zoom, turn, right, down, gain = vary.uniform(-1, 1, 6) if vary else np.zeros(6)
    deep, wide = field_mm[0] * ZOOM**zoom, math.copysign(field_mm[1], mirror) * ZOOM**zoom
    middle_mm = min(SKIN_ROW - AIR_IN_FRONT_MM + field_mm[0] / 2, SIDE_PX / 2)
    cos, sin = math.cos(math.radians(turn * TURN_DEGREES)), math.sin(math.radians(turn * TURN_DEGREES))
    across = [wide * cos, -deep * sin, 2 * right * SHIFT_MM]
    along = [wide * sin, deep * cos, 2 * (middle_mm + down * SHIFT_MM) - SIDE_PX]
    affine = torch.tensor([[across, along]], dtype=torch.float32) / SIDE_PX
    grid = functional.affine_grid(affine, [1, 1, *size], align_corners=False)
    cut = functional.grid_sample(torch.from_numpy(pixels)[None].float(), grid, align_corners=False)
    return cut.transpose(0, 1) * float(GAIN**gain / 255)
