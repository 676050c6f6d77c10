"""The paper's three ways to make one classifier of several. Each takes (members, cases) probabilities."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from thyrofed.stats.auc import Floats

Combination = Literal["average", "competition", "vote"]


def average(probabilities: Floats, thresholds: Floats) -> Floats:
    return np.asarray(probabilities.mean(axis=0))


def competition(probabilities: Floats, thresholds: Floats) -> Floats:
    """The answer of the member that is surest, which is the one farthest from a half."""
    surest = np.abs(probabilities - 0.5).argmax(axis=0)
    return np.take_along_axis(probabilities, surest[None], axis=0).ravel()


def vote(probabilities: Floats, thresholds: Floats) -> Floats:
    """A half or more exactly when half or more of the members say yes, each at its own threshold.

    A count of votes would rank cases in four steps. So each member's odds are divided by those of its
    threshold, and the score is that of the member who casts the deciding vote.
    """
    yes, no = probabilities * (1 - thresholds[:, None]), (1 - probabilities) * thresholds[:, None]
    return np.asarray(np.sort(yes / (yes + no), axis=0)[len(probabilities) // 2])


COMBINATIONS: dict[Combination, Callable[[Floats, Floats], Floats]] = {
    "average": average,
    "competition": competition,
    "vote": vote,
}
