"""Finds the picture of tissue on a scanner's screen, so that the writing around it never reaches a model.

Tissue is a wide patch in which nearly every pixel differs from the screen's background. Writing, rulers
and pictograms are thin strokes with background between them, and grey bars are narrow. Only the pixels
decide: an annotation must not change what a model sees.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.spatial import ConvexHull

from thyrofed.readers.screens import Box, Pixels

_BLOCKS_ACROSS = 140  # the screen is judged in blocks, about 4 pixels wide on a usual one
_NOISE = 2  # grey levels by which compression moves a flat background


@dataclass(frozen=True)
class ScanArea:
    box: Box
    outside: NDArray[np.bool_]  # within the box: the corners that a fan or trapezoid leaves free for writing
    background: int

    def cut(self, frame: Pixels) -> Pixels:
        x0, y0, x1, y1 = self.box
        return np.where(self.outside, np.uint8(self.background), frame[y0:y1, x0:x1])


def find_scan_area(screen: Pixels, within: Box) -> ScanArea | None:
    """None if `within` holds no tissue. `screen` is grey."""
    block = max(2, round((screen.size**0.5) / _BLOCKS_ACROSS))
    left, top, right, bottom = within
    if min(right - left, bottom - top) < 4 * block:
        return None
    black, others = _margin_levels(screen, block)
    lit = screen > black + _NOISE
    lit[_banner(screen, black)] = False
    lit[:, _banner(screen.T, black)] = False
    lit, pixels = lit[top:bottom, left:right], screen[top:bottom, left:right]
    filled = _block_means(lit, block) >= 0.85
    for level in others:
        filled &= _block_means(pixels == level, block) < 0.35
    tissue = _tissue(filled)
    if not tissue.any():
        return None
    hull = _hull(tissue, block, lit.shape)
    rows, columns = ndimage.find_objects(tissue.view(np.uint8))[0]
    y0, y1 = block * rows.start, min(block * rows.stop, len(hull))
    x0, x1 = block * columns.start, min(block * columns.stop, hull.shape[1])
    box = (left + x0, top + y0, left + x1, top + y1)
    return ScanArea(box, ~hull[y0:y1, x0:x1], black)


def _block_means(mask: NDArray[np.bool_], block: int) -> NDArray[np.float32]:
    means = Image.fromarray(mask.view(np.uint8) * np.uint8(255)).reduce(block)
    return np.asarray(np.asarray(means) / 255, np.float32)


def _margin_levels(screen: Pixels, block: int) -> tuple[int, list[int]]:
    """The flat tones at the screen's rim: the one that is its black, and those of grey or white frames."""
    rim = 2 * block
    sides = (screen[:rim], screen[-rim:], screen[:, :rim].T, screen[:, -rim:].T)
    counts = np.bincount(np.concatenate([side[0][np.ptp(side, axis=0) == 0] for side in sides]))
    levels = np.flatnonzero(counts > 0.25 * sum(screen.shape)).tolist()
    darkest = np.quantile(screen[::block, ::block], 0.1)
    black = max((level for level in levels if level <= min(darkest + _NOISE, 63)), default=0)
    return black, [level for level in levels if level > black + _NOISE]


def _banner(screen: Pixels, background: int) -> NDArray[np.bool_]:
    """The rows of title and status bars: from the screen's edge to the last row of one flat tone."""
    depth = len(screen) // 6
    banner = np.zeros(len(screen), bool)
    for lines, marked in ((screen, banner), (screen[::-1], banner[::-1])):
        sample = np.sort(lines[:depth, ::4], axis=1, kind="stable").astype(np.int16)
        low, high = sample[:, sample.shape[1] // 10], sample[:, -1 - sample.shape[1] // 10]
        flat = np.flatnonzero((high - low <= 1) & (abs(low - background) > 24))
        if len(flat) >= 2:
            marked[: flat[-1] + 1] = True
    return banner


def _tissue(filled: NDArray[np.bool_]) -> NDArray[np.bool_]:
    solid = ndimage.maximum_filter(ndimage.minimum_filter(filled, 3), 3)
    patches, count = ndimage.label(solid)
    if not count:
        return np.zeros(solid.shape, bool)
    areas = np.bincount(patches.ravel())[1:]
    spans = np.array([[span.stop - span.start for span in spans] for spans in ndimage.find_objects(patches)])
    # A cyst or a shadow can cut the tissue in two, and a split screen has two halves.
    wide = (spans >= 0.1 * np.array(solid.shape)).all(axis=1)
    if not wide.any():
        return np.zeros(solid.shape, bool)
    kept = wide & (areas >= 0.06 * areas[wide].max())
    tissue: NDArray[np.bool_] = np.append(False, kept)[patches]
    return tissue


def _hull(tissue: NDArray[np.bool_], block: int, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    rows = np.flatnonzero(tissue.any(axis=1))
    first, last = tissue[rows].argmax(axis=1), tissue.shape[1] - tissue[rows, ::-1].argmax(axis=1)
    corners = block * np.concatenate([np.c_[x, y] for x in (first, last) for y in (rows, rows + 1)])
    canvas = Image.new("1", (shape[1], shape[0]))
    ImageDraw.Draw(canvas).polygon(corners[ConvexHull(corners).vertices].ravel().tolist(), fill=1)
    return np.asarray(canvas)
