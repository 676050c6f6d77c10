"""How well one characteristic tells malignant from benign, from counts of shape (2, bins)."""

import math
from dataclasses import dataclass

import numpy as np

from thyrofed.stats.auc import auc
from thyrofed.stats.normal import two_sided_p
from thyrofed.systems.llr_rf.steps import Floats


@dataclass(frozen=True)
class Sign:
    """One level against all the others, as a test for malignancy."""

    npv: float
    ppv: float
    sensitivity: float
    specificity: float
    auc: float
    p: float

    @classmethod
    def of(cls, counts: Floats, level: int) -> "Sign":
        false_alarms, hits = counts[:, level].astype(int).tolist()
        rejections, misses = (counts.sum(axis=1) - counts[:, level]).astype(int).tolist()
        sensitivity, specificity = hits / (hits + misses), rejections / (rejections + false_alarms)
        return cls(
            npv=rejections / (rejections + misses),
            ppv=hits / (hits + false_alarms),
            sensitivity=sensitivity,
            specificity=specificity,
            auc=(sensitivity + specificity) / 2,
            p=fisher_p(hits, misses, false_alarms, rejections),
        )


def fisher_p(a: int, b: int, c: int, d: int) -> float:
    """Fisher's exact test of [[a, b], [c, d]], two-sided: all tables that are no likelier than this one."""
    shifts = np.arange(-min(a, d), min(b, c))
    steps = np.log((b - shifts) * (c - shifts)) - np.log((a + shifts + 1) * (d + shifts + 1))
    logs = np.concatenate([[0], steps.cumsum()])
    chances = np.exp(logs - logs.max())
    return float(chances[logs <= logs[min(a, d)] + 1e-7].sum() / chances.sum())


def mann_whitney_p(counts: Floats) -> float | None:
    """By the normal approximation, with corrections for continuity and for ties. A bin's values are tied."""
    area, ties = auc(counts), counts.sum(axis=0)
    if area is None:
        return None
    pairs, total = float(counts.sum(axis=1).prod()), float(ties.sum())
    variance = pairs / 12 * (total + 1 - float((ties**3 - ties).sum()) / (total * (total - 1)))
    return two_sided_p(max(abs(area - 0.5) * pairs - 0.5, 0) / math.sqrt(variance))
