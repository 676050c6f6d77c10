"""Sensitivity and its kin, with intervals that allow for several cases of one patient."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from thyrofed.stats.normal import Interval, Z

# Which of (true positive, false negative, false positive, true negative) make each numerator and denominator.
PROPORTIONS = {
    "sensitivity": ((1, 0, 0, 0), (1, 1, 0, 0)),
    "specificity": ((0, 0, 0, 1), (0, 0, 1, 1)),
    "ppv": ((1, 0, 0, 0), (1, 0, 1, 0)),
    "npv": ((0, 0, 0, 1), (0, 1, 0, 1)),
    "accuracy": ((1, 0, 0, 1), (1, 1, 1, 1)),
}


def wilson(proportion: float, size: float) -> Interval:
    """Wilson's score interval with continuity correction. `size` need not be a whole number."""

    def lower(share: float) -> float:
        share -= 0.5 / size
        if share <= 0:
            return 0.0
        spread = Z * math.sqrt(share * (1 - share) / size + (Z / (2 * size)) ** 2)
        return (share + Z**2 / (2 * size) - spread) / (1 + Z**2 / size)

    return lower(proportion), 1 - lower(1 - proportion)


def confusion_sums(
    predictions: NDArray[np.bool_], labels: NDArray[np.bool_], patients: NDArray[np.intp]
) -> NDArray[np.float64]:
    """Shape (5, 4): the four counts, then the cross-products of each patient's own four counts."""
    cell = 2 * ~labels + ~predictions
    by_patient = np.bincount(4 * patients + cell, minlength=4 * (patients.max() + 1)).reshape(-1, 4)
    return np.vstack([by_patient.sum(axis=0), by_patient.T @ by_patient]).astype(np.float64)


@dataclass(frozen=True)
class Confusion:
    counts: NDArray[np.float64]  # true positives, false negatives, false positives, true negatives
    effective_sizes: NDArray[np.float64]  # one for each of PROPORTIONS

    @classmethod
    def from_sums(cls, sums: NDArray[np.float64]) -> "Confusion":
        sizes = [_effective_size(sums, *map(np.array, cells)) for cells in PROPORTIONS.values()]
        return cls(sums[0], np.array(sizes))

    def proportions(self) -> dict[str, tuple[float, Interval]]:
        """Those that are defined, each with its interval."""
        found = {}
        for (name, (above, below)), size in zip(PROPORTIONS.items(), self.effective_sizes, strict=True):
            if size:
                share = float(self.counts @ above / (self.counts @ below))
                found[name] = share, wilson(share, float(size))
        return found

    @property
    def f1(self) -> float | None:
        hits, misses, false_alarms, _ = self.counts.tolist()
        return 2 * hits / (2 * hits + misses + false_alarms) if hits + misses else None


def _effective_size(sums: NDArray[np.float64], above: NDArray[np.int_], below: NDArray[np.int_]) -> float:
    """The number of independent cases that would give the variance seen between patients.

    It is at most the number of cases, and at least what it would be if each patient's cases always agreed.
    """
    counts, products = sums[0], sums[1:]
    cases = float(counts @ below)
    if not cases:
        return 0.0
    least = cases**2 / float(below @ products @ below)
    share = float(counts @ above) / cases
    if share in (0, 1) or least <= 1:
        return least
    residual = above - share * below
    variance = float(residual @ products @ residual) / cases**2 * least / (least - 1)
    return max(share * (1 - share) / max(variance, share * (1 - share) / cases), least)
