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
    background = _background(screen, block)
    left, top, right, bottom = within
    lit = screen > background + _NOISE if background < 128 else screen < background - _NOISE
    lit[_banner(screen, background)] = False
    lit[:, _banner(screen.T, background)] = False
    lit = lit[top:bottom, left:right]
    if min(lit.shape) < 4 * block:
        return None
    tissue = _tissue(_block_means(lit, block))
    if not tissue.any():
        return None
    hull = _hull(tissue, block, lit.shape)
    rows, columns = np.flatnonzero(hull.any(axis=1)), np.flatnonzero(hull.any(axis=0))
    y0, y1, x0, x1 = int(rows[0]), int(rows[-1]) + 1, int(columns[0]), int(columns[-1]) + 1
    box = (left + x0, top + y0, left + x1, top + y1)
    return ScanArea(box, ~hull[y0:y1, x0:x1], background if background < 128 else 0)


def _block_means(mask: NDArray[np.bool_], block: int) -> NDArray[np.float32]:
    return np.asarray(Image.fromarray(mask.view(np.uint8) * np.uint8(255)).reduce(block)) / np.float32(255)


def _background(screen: Pixels, block: int) -> int:
    """The level of the flat areas at the screen's rim; black where it has none, being all tissue."""
    rim = 2 * block
    sides = (screen[:rim], screen[-rim:], screen[:, :rim].T, screen[:, -rim:].T)
    flat = np.concatenate([side[0][np.ptp(side, axis=0) == 0] for side in sides])
    counts = np.bincount(flat, minlength=256)
    counts[64:250] = 0  # a banner, or smooth tissue
    level = int(counts.argmax())
    return level if counts[level] > 0.3 * sum(screen.shape) else 0


def _banner(screen: Pixels, background: int) -> NDArray[np.bool_]:
    """The rows of title and status bars: from the screen's edge to the last row of one flat tone."""
    depth = len(screen) // 6
    banner = np.zeros(len(screen), bool)
    for lines, marked in ((screen, banner), (screen[::-1], banner[::-1])):
        sample = np.sort(lines[:depth, ::4], axis=1).astype(np.int16)
        low, high = sample[:, sample.shape[1] // 10], sample[:, -1 - sample.shape[1] // 10]
        flat = np.flatnonzero((high - low <= 1) & (abs(low - background) > 24))
        if len(flat) >= 2:
            marked[: flat[-1] + 1] = True
    return banner


def _tissue(lit_share: NDArray[np.float32]) -> NDArray[np.bool_]:
    solid = ndimage.maximum_filter(ndimage.minimum_filter(lit_share >= 0.85, 3), 3)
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
