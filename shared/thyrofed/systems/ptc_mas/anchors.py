"""The detector's anchors, fitted to a histogram of box sizes that is summed over the sites."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from thyrofed.cases import Scan
from thyrofed.query import Query, SiteView
from thyrofed.systems.base import System

ANCHORS = "detector.anchors"  # their key among the weights
BINS = 10  # for the width and for the height
LOG_RANGE = (-5.0, 0.0)  # of a side's share of the scan, to the base 2
ITERATIONS = 50


def shares_of(scan: Scan) -> NDArray[np.float32]:
    """The boxes of its nodules, (n, 4), as shares of the scan."""
    boxes = np.reshape([nodule.box for nodule in scan.nodules], (-1, 4))
    return np.asarray(np.clip(boxes / np.tile(scan.pixels.shape[::-1], 2), 0, 1), np.float32)


class BoxSizes(Query):
    name = "box_sizes"
    leaves = "how many patients have nodules of each width and height, in coarse steps and without labels"
    annotated = True

    group: Literal["train"] = "train"

    def answer(self, site: SiteView) -> NDArray[np.float64]:
        """Each patient's boxes share a weight of 1."""
        own = [
            (patient, shares_of(x))
            for patient, case in zip(site.patients, site.cases, strict=True)
            for x in case.scans
        ]
        owners = np.array([patient for patient, boxes in own for _ in boxes], np.intp)
        boxes = np.concatenate([np.empty((0, 4)), *(boxes for _, boxes in own)])
        logs = np.log2(np.maximum(boxes[:, 2:] - boxes[:, :2], 2 ** LOG_RANGE[0]))
        weights = 1 / np.bincount(owners)[owners]
        return np.asarray(np.histogramdd(logs, BINS, [LOG_RANGE] * 2, weights=weights)[0], np.float64)

    def sensitivity(self, system: System) -> float:
        return 1.0


def fit_anchors(histogram: NDArray[np.float64], count: int) -> NDArray[np.float32]:
    """(count, 2) widths and heights, from the smallest up: k-means on the logarithms of the sizes."""
    edges = np.linspace(*LOG_RANGE, BINS + 1)
    middles = (edges[1:] + edges[:-1]) / 2
    sizes = np.stack(np.meshgrid(middles, middles, indexing="ij"), 2).reshape(-1, 2)
    weights = histogram.ravel()
    # Under privacy most bins hold noise alone, and the negative ones show how much.
    noise = np.sqrt(np.mean(np.square(weights[weights < 0]))) if (weights < 0).any() else 0
    # One imagined patient with round nodules of any size keeps every anchor defined.
    weights = np.where(weights > 2.5 * noise, weights, 0) + np.eye(BINS).ravel() / BINS

    by_area = np.argsort(sizes.sum(1), kind="stable")
    shares = np.cumsum(weights[by_area]) / weights.sum()
    anchors = sizes[by_area[np.searchsorted(shares, (np.arange(count) + 0.5) / count)]]
    anchors = anchors + np.linspace(-0.01, 0.01, count)[:, None]  # apart, even if one bin holds everybody
    for _ in range(ITERATIONS):
        nearest = np.square(sizes[:, None] - anchors).sum(2).argmin(1)
        for place in np.unique(nearest[weights > 0]):
            anchors[place] = np.average(sizes, 0, weights * (nearest == place))
    return np.exp2(anchors[np.argsort(anchors.sum(1), kind="stable")]).astype(np.float32)
