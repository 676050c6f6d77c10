"""From scans to the pictures that the network sees, in training and in `predict` alike."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from thyrofed.cases import Scan
from thyrofed.systems.classifier.settings import Options
from thyrofed.training.pictures import Pictures

BORDER = 0.14  # of the size, on each side: real tissue for augmentation to turn and move into view


def shown(scans: Sequence[Scan], options: Options) -> list[Scan]:
    """Those of a case's scans that give a picture."""
    return [scan for scan in scans if scan.nodules or options.input == "image"]


def pictures_of(cases: Sequence[Sequence[Scan]], options: Options) -> Pictures:
    """Every case must have a scan that is `shown`."""
    scans = [(place, scan) for place, own in enumerate(cases) for scan in shown(own, options)]
    side = options.size + (0 if options.pooling == "regions" else 2 * round(BORDER * options.size))
    pixels, radii = np.empty((len(scans), side, side), np.uint8), np.ones((len(scans), 2), np.float32)
    for row, (_, scan) in enumerate(scans):
        if options.input == "image":
            whole = Image.fromarray(scan.pixels).resize((options.size,) * 2, Image.Resampling.BILINEAR)
            pixels[row] = np.pad(np.asarray(whole), (side - options.size) // 2)
        else:
            pixels[row], radii[row] = _nodule(scan, options, side)
    return Pictures(pixels, radii, np.array([place for place, _ in scans], np.intp), options.size)


def _nodule(scan: Scan, options: Options, side: int) -> tuple[NDArray[np.uint8], NDArray[np.float64]]:
    """A square around the largest nodule, which keeps its shape. Black where the scan ends."""
    limits = np.tile(scan.pixels.shape[::-1], 2)
    boxes = np.clip([nodule.box for nodule in scan.nodules], 0, limits).reshape(-1, 2, 2)
    extents = np.maximum(boxes[:, 1] - boxes[:, 0], 1)
    largest = extents.prod(axis=1).argmax()
    seen_px = extents[largest].max() * (1 + options.margin)
    cut_px = seen_px * side / options.size
    corner = boxes[largest].mean(axis=0) - cut_px / 2
    # Whole pixels are cut, and the resize takes the fraction, which matters when a nodule is small.
    (left, top), (x, y), whole_px = np.floor(corner).astype(int), corner % 1, int(cut_px) + 2
    window = Image.new("L", (whole_px, whole_px))
    window.paste(Image.fromarray(scan.pixels), (-left, -top))
    picture = window.resize((side, side), Image.Resampling.BILINEAR, (x, y, x + cut_px, y + cut_px))
    return np.asarray(picture), extents[largest] / seen_px
