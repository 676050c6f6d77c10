"""The area under the ROC curve, its variance and the paired test, from counts in ordered bins.

The variance is DeLong's (1988), clustered by patient after Obuchowski (1997); with one case a patient the two
are the same. With a bin for every distinct score the figures are exact. Cases in one bin count as tied.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from thyrofed.stats.normal import TAIL, Interval, wald

Floats = NDArray[np.float64]


def class_counts(bins: NDArray[np.intp], labels: NDArray[np.bool_], size: int) -> Floats:
    """Shape (2, size): the negative cases in each bin, then the positive ones."""
    return np.bincount(labels * size + bins, minlength=2 * size).reshape(2, size).astype(np.float64)


def placements(counts: Floats) -> Floats:
    """Shaped like `counts`: the share of the other class against which a case is ranked rightly."""
    below = (counts.cumsum(axis=1) - counts / 2) / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    return np.stack([1 - below[1], below[0]])


def auc(counts: Floats) -> float | None:
    """None unless both classes are there."""
    if not counts.sum(axis=1).all():
        return None
    return min(float(counts[1] @ placements(counts)[1] / counts[1].sum()), 1.0)


def youden_edge(counts: Floats) -> int | None:
    """The index of the edge with the greatest sensitivity + specificity - 1; None if none is above 0."""
    negatives, positives = counts.cumsum(axis=1)
    # In whole numbers, so that equally good edges tie exactly. The lowest of them misses the fewest cases.
    index = negatives * positives[-1] - positives * negatives[-1]
    return int(index.argmax()) if index.max() > 0 else None


def placement_products(
    bins: Sequence[NDArray[np.intp]],
    counts: Sequence[Floats],
    labels: NDArray[np.bool_],
    patients: NDArray[np.intp],
) -> Floats:
    """Cross-products of each patient's summed, centred placements, for K models at once.

    `bins` are these cases' own, and `counts` those of the whole cohort, which may span sites. The shape is
    (2K + 1, 3). With x for a patient's negative cases and y for the positive ones, the columns hold the sums
    of xx, yy and xy. The rows are each model, then each minus the first, then the patients who have such
    cases. The products of all pairs of models are not needed, and could be enough to single out a patient.
    """
    centred = [
        placements(count)[labels.astype(np.intp), bin_] - (auc(count) or 0.0)
        for bin_, count in zip(bins, counts, strict=True)
    ]
    rows = [*centred, *(values - centred[0] for values in centred)]
    x, y = (
        np.array([*(np.bincount(patients, row * side) for row in rows), np.bincount(patients, side) > 0])
        for side in (~labels, labels)
    )
    return np.column_stack([(x * x).sum(axis=1), (y * y).sum(axis=1), (x * y).sum(axis=1)])


@dataclass(frozen=True)
class Area:
    """One model's AUC, and how it stands against the first of the models that it was computed with."""

    auc: float | None
    standard_error: float | None  # None with under two patients in either class
    difference_error: float | None  # the standard error of the first model's AUC minus this one
    pairs: int  # how many pairs of a negative and a positive patient can be formed without using one twice

    @property
    def interval(self) -> Interval | None:
        if self.auc is None or self.standard_error is None:
            return None
        if self.auc in (0, 1):
            # DeLong's variance is zero here, however few the patients. This is the exact binomial limit.
            limit = TAIL ** (1 / self.pairs)
            return (limit, 1.0) if self.auc else (0.0, 1 - limit)
        return wald(self.auc, self.standard_error, 0.0, 1.0)


def areas(counts: Sequence[Floats], products: Floats) -> list[Area]:
    """From each model's class counts and the total of `placement_products`."""
    negative_patients, positive_patients, both = products[-1]
    patients = negative_patients + positive_patients - both
    pairs = int(min(negative_patients, positive_patients, patients // 2))
    if min(negative_patients, positive_patients) < 2:
        return [Area(auc(count), None, None, pairs) for count in counts]
    negatives, positives = counts[0].sum(axis=1)
    clusters = np.array([negative_patients, positive_patients, patients])
    weights = clusters / (clusters - 1) / [negatives**2, positives**2, negatives * positives / 2]
    errors = np.sqrt(np.maximum(products[:-1] @ weights, 0)).reshape(2, -1).T.tolist()
    return [Area(auc(count), own, paired, pairs) for count, (own, paired) in zip(counts, errors, strict=True)]


def exact_areas(scores: Floats, labels: NDArray[np.bool_], patients: NDArray[np.intp]) -> list[Area]:
    """For `scores` of shape (models, cases), where all the cases are at hand."""
    bins = [np.unique(row, return_inverse=True)[1] for row in scores]
    counts = [class_counts(bin_, labels, int(bin_.max()) + 1) for bin_ in bins]
    return areas(counts, placement_products(bins, counts, labels, patients))
