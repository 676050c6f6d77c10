"""One model's figures on one cohort, whether a site computed them exactly or they came from sums."""

from dataclasses import astuple, dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from thyrofed.stats.auc import Area, Floats, class_counts
from thyrofed.stats.bins import Edges, bin_of, merge_bins, regroup
from thyrofed.stats.calibration import Estimate
from thyrofed.stats.proportions import Confusion

CURVE_BINS = 100
UNDEFINED = -1.0  # an answer holds finite numbers only, and no AUC or standard error is negative


def bin_sums(scores: Floats, labels: NDArray[np.bool_], edges: Edges) -> Floats:
    """Shape (3, bins): negative cases, positive cases, and the sum of all their scores."""
    bins, size = bin_of(scores, edges), len(edges) + 1
    return np.vstack([class_counts(bins, labels, size), np.bincount(bins, scores, size)])


def coarsen(sums: Floats, most: int) -> Floats:
    """`bin_sums` in at most `most` bins, of about equal numbers of cases."""
    cases = sums[0] + sums[1]
    return regroup(sums, merge_bins(cases, cases.sum() // (most + 1) + 1))


@dataclass(frozen=True)
class Figures:
    patients: int
    area: Area
    confusion: Confusion
    squared_error: float  # summed over the cases
    bins: Floats  # `bin_sums`, in at most CURVE_BINS merged bins
    intercept: Estimate | None = None  # of calibration, which only a site can fit
    slope: Estimate | None = None

    def to_array(self) -> Floats:
        area = [UNDEFINED if value is None else value for value in astuple(self.area)]
        bins = np.pad(self.bins, ((0, 0), (0, CURVE_BINS - self.bins.shape[1])))
        confusion = [*self.confusion.counts, *self.confusion.effective_sizes]
        fits = [*(self.intercept or (0, UNDEFINED)), *(self.slope or (0, UNDEFINED))]
        return np.array([self.patients, self.squared_error, *area, *confusion, *fits, *bins.ravel()], float)

    @classmethod
    def from_array(cls, array: Floats) -> Self:
        patients, squared_error, *estimates, pairs = array[:6].tolist()
        auc, error, difference_error = (None if value == UNDEFINED else value for value in estimates)
        intercept, slope = (
            None if e == UNDEFINED else (v, e) for v, e in array[15:19].reshape(2, 2).tolist()
        )
        bins = array[19:].reshape(3, CURVE_BINS)
        return cls(
            int(patients),
            Area(auc, error, difference_error, int(pairs)),
            Confusion(array[6:10], array[10:15]),
            squared_error,
            bins[:, bins[0] + bins[1] > 0],
            intercept,
            slope,
        )
