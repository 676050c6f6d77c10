"""From a segmenter's map to the mask and the region of interest, and from annotations to true masks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from thyrofed.cases import Nodule
from thyrofed.systems.nodules.found import Finding

Mask = NDArray[np.bool_]
Box = tuple[int, int, int, int]

MASK_PX = 224  # the side of the mask in which the region is sought
MASK_SHARE = 0.4  # of the map's peak, so that a faint nodule is outlined like a clear one
RUN_SHARE = 0.1  # a row or column counts if it holds more than this share of the fullest one's mask


@dataclass(frozen=True, kw_only=True)
class Region(Finding):
    """`box` is the region of interest, and `outline` the edge of the largest part of the mask in it."""

    levels: NDArray[np.uint8]  # the map over the whole scan, on the segmenter's grid, with its peak at 255
    features: NDArray[np.float32]  # the segmenter's own, from inside the mask


def longest_run(counts: NDArray[np.intp], threshold: float) -> tuple[int, int]:
    """Start and end of the first longest run of counts above the threshold; (0, 0) if there is none.

    This is the paper's Algorithm 1, which as printed never sets the length back to 0 when a run ends.
    """
    edges = np.flatnonzero(np.diff(counts > threshold, prepend=False, append=False)).reshape(-1, 2)
    start, end = edges[np.diff(edges).argmax()] if len(edges) else (0, 0)
    return int(start), int(end)


def box_of(mask: Mask) -> Box | None:
    """Columns are counted within the chosen rows, and then rows within those columns. Counted over the whole
    mask, the rows could be one nodule's and the columns another's."""

    def run(counts: NDArray[np.intp]) -> tuple[int, int]:
        return longest_run(counts, RUN_SHARE * counts.max())

    if not mask.any():
        return None
    top, bottom = run(mask.sum(axis=1))
    left, right = run(mask[top:bottom].sum(axis=0))
    top, bottom = run(mask[:, left:right].sum(axis=1))
    return left, top, right, bottom


def mask_of(levels: NDArray[np.uint8], shape: tuple[int, ...]) -> Mask:
    enlarged = Image.fromarray(levels).resize((shape[1], shape[0]), Image.Resampling.BILINEAR)
    return np.asarray(enlarged) > MASK_SHARE * 255


def region_of(
    probabilities: NDArray[np.float32],
    features: NDArray[np.float32],
    shape: tuple[int, ...],
    confidence: float,
) -> Region | None:
    """In the pixels of a scan of this shape. None unless the map reaches `confidence` somewhere."""
    peak = float(probabilities.max())
    if not peak >= confidence:
        return None
    levels = (probabilities * (255 / peak)).round().astype(np.uint8)
    mask = mask_of(levels, (MASK_PX, MASK_PX))
    if (box := box_of(mask)) is None:
        return None
    zoom = np.divide(shape[::-1], MASK_PX, dtype=np.float32)
    x0, y0, x1, y1 = np.multiply(box, np.tile(zoom, 2)).tolist()
    return Region((x0, y0, x1, y1), _outline(mask, box) * zoom, peak, levels=levels, features=features)


def _outline(mask: Mask, box: Box) -> NDArray[np.float32]:
    from skimage.measure import find_contours

    left, top, right, bottom = box
    edge = max(find_contours(np.pad(mask[top:bottom, left:right], 1), 0.5), key=len)
    return np.asarray(edge[:, ::-1] + (left - 0.5, top - 0.5), np.float32)


def drawn(nodules: Sequence[Nodule], shape: tuple[int, ...]) -> Mask:
    """The nodules' outlines, filled. Where there is only a box, the ellipse in it stands in."""
    picture = Image.new("1", (shape[1], shape[0]))
    pen = ImageDraw.Draw(picture)
    for nodule in nodules:
        x0, y0, x1, y1 = nodule.box
        if nodule.outline is None:
            pen.ellipse((x0, y0, max(x1 - 1, x0), max(y1 - 1, y0)), fill=1)
        else:
            pen.polygon(nodule.outline.ravel().tolist(), fill=1)
    return np.asarray(picture)
