"""The bins in which scores are counted: fine ones first, and then merged until each holds enough patients."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from thyrofed.stats.bins import Counts, Edges, settle_bins

FINE_BINS = 1024
LOGIT_LIMIT = 36.0  # about where a 64-bit probability becomes 1
CROWDED_SHARE = 1 / 24
ZOOMS = 3

# For the edges of several histograms: the distinct patients in each bin of each, and their number in all.
Histograms = Callable[[list[Edges]], tuple[Sequence[Counts], int]]


def expit(logits: ArrayLike) -> Edges:
    return np.asarray(1 / (1 + np.exp(-np.asarray(logits, dtype=np.float64))))


def logit(probabilities: ArrayLike) -> Edges:
    inside = np.clip(probabilities, *expit([-LOGIT_LIMIT, LOGIT_LIMIT]))
    return np.asarray(np.log(inside) - np.log1p(-inside))


def score_bins(histograms: Histograms, thresholds: Sequence[float], minimum: int) -> list[Edges]:
    """For each of several models, edges between which every bin holds `minimum` patients. Reads no label.

    A model's threshold stays an edge where it can. Otherwise the counts at the threshold, subtracted from
    those of the bins, would give the labels in a part of a bin.
    """
    fine = expit(np.linspace(-16, 16, FINE_BINS + 1)[1:-1])
    edges = [np.union1d(fine, [threshold]) for threshold in thresholds]
    totals, patients = histograms(edges)
    for _ in range(ZOOMS):
        finer = [_zoom(old, total, minimum) for old, total in zip(edges, totals, strict=True)]
        if sum(map(len, finer)) == sum(map(len, edges)):
            break
        edges, (totals, patients) = finer, histograms(finer)
    return settle_bins(
        edges, totals, lambda merged: histograms(merged)[0], minimum, patients=patients, spare=thresholds
    )


def _zoom(edges: Edges, totals: Counts, minimum: int) -> Edges:
    """Divide the crowded bins, since a timid or overconfident model does its ranking within a few of them.

    A part gets half the minimum on average: finer parts would show single scores, and be merged again.
    """
    bounds = logit(np.concatenate([[0], edges, [1]]))
    for index in np.flatnonzero(totals >= max(2 * minimum, CROWDED_SHARE * totals.sum())):
        parts = min(2 * int(totals[index]) // minimum, FINE_BINS)
        edges = np.union1d(edges, expit(np.linspace(bounds[index], bounds[index + 1], parts + 1)[1:-1]))
    return edges
