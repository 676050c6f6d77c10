"""Estimates with intervals from sums that add up across sites, for any smooth function of totals."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from thyrofed.stats.auc import Floats
from thyrofed.stats.normal import Interval, wald

Estimate = tuple[float | None, Interval | None]


def moments(values: Floats, patients: NDArray[np.intp]) -> Floats:
    """From (cases, k) values, the (k + 1, k + 1) cross-products of each patient's 1 and summed values.

    So the first row is the number of patients and then the totals.
    """
    distinct, own = np.unique(patients, return_inverse=True)
    by_patient = np.zeros((len(distinct), values.shape[1] + 1))
    by_patient[:, 0] = 1
    np.add.at(by_patient[:, 1:], own, values)
    return by_patient.T @ by_patient


def estimate(statistic: Callable[[Floats], float], sums: Floats, lowest: float = 0.0) -> Estimate:
    """A statistic of the totals that is at most 1, with the delta method's interval, clustered by patient.

    There is no interval where all patients agree: its width would be 0, however few they are.
    """
    patients, totals = sums[0, 0], sums[0, 1:]
    step = 1e-6 * max(patients, 1)
    with np.errstate(all="ignore"):
        value = float(statistic(totals))
        slopes = np.array([statistic(totals + x) - statistic(totals - x) for x in step * np.eye(len(totals))])
        spread = (sums[1:, 1:] - np.outer(totals, totals) / patients) * patients / (patients - 1)
        variance = float(slopes @ spread @ slopes) / (2 * step) ** 2
    if not math.isfinite(value):
        return None, None
    return value, wald(value, math.sqrt(variance), lowest, 1.0) if 1e-12 < variance < math.inf else None
