"""One figure over several centers, whose true values may differ."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from thyrofed.stats.heterogeneity import cochran
from thyrofed.stats.normal import TAIL, Interval


@dataclass(frozen=True)
class RandomEffects:
    centers: int
    mean: float
    interval: Interval
    prediction: Interval | None  # for the true value at a new center; None with two centers
    tau: float  # the standard deviation between centers
    i_squared: float
    p: float  # of Cochran's Q


def random_effects(estimates: Sequence[tuple[float, float]]) -> RandomEffects | None:
    """From values with their standard errors. None unless two have an error above 0.

    The variance between centers is REML's. The interval is Hartung and Knapp's, never narrower than with
    the usual standard error. The prediction interval is Higgins, Thompson and Spiegelhalter's, on k - 2
    degrees of freedom.
    """
    spread = cochran(estimates)
    if spread is None:
        return None
    from scipy.special import stdtrit

    values, variances = np.array([(value, error**2) for value, error in estimates if error > 0]).T
    count = len(values)

    # The likelihood can have two peaks, so a grid is searched, and then a finer one about its best point.
    taus = np.linspace(0, 2 * np.ptp(values), 401)
    for _ in range(4):
        weights = 1 / (variances + taus[:, None] ** 2)
        means = weights @ values / weights.sum(axis=1)
        misfit = (weights * (values - means[:, None]) ** 2).sum(axis=1)
        best = int((misfit - np.log(weights).sum(axis=1) + np.log(weights.sum(axis=1))).argmin())
        tau = float(taus[best])
        taus = np.linspace(taus[max(best - 1, 0)], taus[min(best + 1, 400)], 401)

    mean, variance = float(means[best]), float(max(1, misfit[best] / (count - 1)) / weights[best].sum())

    def about(freedom: int, variance: float) -> Interval:
        half = float(stdtrit(freedom, 1 - TAIL)) * math.sqrt(variance)
        return mean - half, mean + half

    prediction = about(count - 2, variance + tau**2) if count > 2 else None
    return RandomEffects(count, mean, about(count - 1, variance), prediction, tau, *spread)
