"""The area under the ROC curve, its variance and the paired test, from counts in ordered bins.

The variance is DeLong's (1988), clustered by patient after Obuchowski (1997); with one case a patient the two
are the same. With a bin for every distinct score the figures are exact. Cases in one bin count as tied.
"""

import math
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
    (2K + 2, 2K + 2): K columns for negative cases, K for positive ones, and two that say whether the patient
    has a case of each class.
    """
    centred = [
        placements(count)[labels.astype(np.intp), bin_] - (auc(count) or 0.0)
        for bin_, count in zip(bins, counts, strict=True)
    ]
    columns = [np.bincount(patients, values * side) for side in (~labels, labels) for values in centred]
    has_class = [np.bincount(patients, side) > 0 for side in (~labels, labels)]
    by_patient = np.array([*columns, *has_class], dtype=np.float64)
    products = by_patient @ by_patient.T
    # Only the numbers of patients are needed of the last two columns.
    products[:-2, -2:] = products[-2:, :-2] = 0
    return products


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
    models = len(counts)
    negative_patients, both, positive_patients = products[-2, -2], products[-2, -1], products[-1, -1]
    patients = negative_patients + positive_patients - both
    pairs = int(min(negative_patients, positive_patients, patients // 2))
    if min(negative_patients, positive_patients) < 2:
        return [Area(auc(count), None, None, pairs) for count in counts]
    negatives, positives = counts[0].sum(axis=1)
    low, high = slice(0, models), slice(models, 2 * models)
    covariance = (
        products[low, low] / negatives**2 * negative_patients / (negative_patients - 1)
        + products[high, high] / positives**2 * positive_patients / (positive_patients - 1)
        + (products[low, high] + products[high, low]) / (negatives * positives) * patients / (patients - 1)
    )
    own = covariance.diagonal()
    differences = own[0] + own - 2 * covariance[0]
    return [
        Area(auc(count), math.sqrt(max(variance, 0)), math.sqrt(max(difference, 0)), pairs)
        for count, variance, difference in zip(counts, own, differences, strict=True)
    ]


def exact_areas(scores: Floats, labels: NDArray[np.bool_], patients: NDArray[np.intp]) -> list[Area]:
    """For `scores` of shape (models, cases), where all the cases are at hand."""
    bins = [np.unique(row, return_inverse=True)[1] for row in scores]
    counts = [class_counts(bin_, labels, int(bin_.max()) + 1) for bin_ in bins]
    return areas(counts, placement_products(bins, counts, labels, patients))
