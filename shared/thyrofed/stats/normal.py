"""The normal approximation behind every interval and test here. All intervals are two-sided, at 95%."""

import math
from statistics import NormalDist

Interval = tuple[float, float]

TAIL = 0.025
Z = NormalDist().inv_cdf(1 - TAIL)


def two_sided_p(z: float) -> float:
    return math.erfc(abs(z) / math.sqrt(2))


def wald(estimate: float, standard_error: float, lowest: float, highest: float) -> Interval:
    """Cut off at the lowest and highest values that the figure can take."""
    return max(estimate - Z * standard_error, lowest), min(estimate + Z * standard_error, highest)
