"""Whether sites' AUCs differ by more than chance."""

import math
from collections.abc import Sequence

import numpy as np


def logit_auc(auc: float, standard_error: float, case_pairs: int) -> tuple[float, float]:
    """The AUC and its standard error on the logit scale. A perfect ranking counts as having one tied pair."""
    if auc in (0, 1):
        return math.copysign(math.log(2 * case_pairs - 1), auc - 0.5), math.sqrt(2)
    return math.log(auc / (1 - auc)), standard_error / (auc * (1 - auc))


def cochran(estimates: Sequence[tuple[float, float]]) -> tuple[float, float] | None:
    """I² and the p-value of Cochran's Q, from values with their standard errors. None for under two."""
    usable = [(value, error**-2) for value, error in estimates if error > 0]
    if len(usable) < 2:
        return None
    from scipy.special import chdtrc

    values, weights = np.array(usable).T
    q = float(weights @ (values - np.average(values, weights=weights)) ** 2)
    freedom = len(usable) - 1
    return (1 - freedom / q if q > freedom else 0.0), float(chdtrc(freedom, q))
