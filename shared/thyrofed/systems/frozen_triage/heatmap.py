"""A whole slide through the network, window by window."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from thyrofed.readers import Unreadable
from thyrofed.readers.slides.slide import Reader
from thyrofed.readers.slides.specimen import Specimen, bounded_step, grid_of
from thyrofed.readers.slides.tissue import Mask

CELL_PX = 8  # of the network's input, across a cell of the heatmap
ALIGNED_PX = 16  # windows begin on multiples of the networks' stride, so all of them pool alike
MAX_UPSAMPLING = 1.3

Window = tuple[int, int, int, int]  # the core's top, left, bottom and right, in cells
# From (n, height, width, 3) pixels and the pixels across a cell, to each cell's probability.
Segment = Callable[[NDArray[np.uint8], int], NDArray[np.float32]]


@dataclass(frozen=True)
class Tiling:
    core_px: int
    halo_px: int  # computed on each side of the core, and thrown away
    skips_glass: bool


OVERLAPPING = Tiling(256, 128, skips_glass=False)  # 512 px at a stride of 256


@dataclass(frozen=True)
class Heatmap:
    heat: NDArray[np.uint8]  # 255 times the probability of a lesion; 0 off tissue
    tissue: Mask
    step: float  # the slide's own pixels across a cell
    cell_mm: float
    lost_tiles: int


def require_resolution(specimen: Specimen, mpp: float) -> None:
    if specimen.slide.mpp > MAX_UPSAMPLING * mpp:
        cause = f"The slide has {specimen.slide.mpp:g} micrometres a pixel, and the model reads {mpp:g}."
        raise Unreadable(specimen.slide.path, cause, "Scan it at a higher magnification.")


def heatmap_of(specimen: Specimen, segment: Segment, mpp: float, tiling: Tiling) -> Heatmap:
    slide = specimen.slide
    step = mpp / slide.mpp
    cell = round(bounded_step(slide, CELL_PX * step) / step)
    rows, columns = (
        np.minimum((np.arange(count) + 0.5) * cell * step / specimen.step, last - 1).astype(int)
        for count, last in zip(grid_of(slide, cell * step), grid_of(slide, specimen.step), strict=True)
    )
    tissue = specimen.tissue[rows][:, columns]
    heat, halo = np.zeros(tissue.shape, np.uint8), -(-tiling.halo_px // cell)
    windows = list(_windows(tissue, tiling, cell))
    with Reader(slide) as reader, ThreadPoolExecutor(1) as ahead:

        def read(window: Window) -> NDArray[np.uint8]:
            top, left, bottom, right = (np.add(window, (-halo, -halo, halo, halo)) * cell).tolist()
            return reader.read(left, top, right - left, bottom - top, step)[None, ..., :3]

        coming = [ahead.submit(read, window) for window in windows[:1]]
        for number, (top, left, bottom, right) in enumerate(windows, 1):
            coming += [ahead.submit(read, window) for window in windows[number : number + 1]]
            core = heat[top:bottom, left:right]
            found = segment(coming.pop(0).result(), cell)[0, halo:, halo:]
            core[:] = np.rint(255 * found[: core.shape[0], : core.shape[1]])
    return Heatmap(
        heat * tissue, tissue, cell * step, cell * mpp / 1000, max(len(reader.lost), specimen.lost_tiles)
    )


def _windows(tissue: Mask, tiling: Tiling, cell: int) -> Iterator[Window]:
    """Where glass is skipped, each window also shrinks to the tissue in it."""
    side, unit = max(tiling.core_px // cell, 1), max(ALIGNED_PX // cell, 1)
    for top, left in product(range(0, tissue.shape[0], side), range(0, tissue.shape[1], side)):
        rows, columns = np.nonzero(tissue[top : top + side, left : left + side])
        if not tiling.skips_glass:
            yield top, left, top + side, left + side
        elif len(rows):
            y0, x0, y1, x1 = (
                int(at) // unit * unit for at in (rows.min(), columns.min(), rows.max(), columns.max())
            )
            yield top + y0, left + x0, top + y1 + unit, left + x1 + unit
