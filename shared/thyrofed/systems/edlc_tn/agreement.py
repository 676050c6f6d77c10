"""Agreement between readers who say yes or no, from the totals of a few values for each case."""

import numpy as np
from numpy.typing import NDArray

from thyrofed.stats.auc import Floats


def pair_values(first: NDArray[np.bool_], second: NDArray[np.bool_]) -> Floats:
    return np.column_stack([np.ones(len(first)), first, second, first == second])


def kappa(totals: Floats) -> float:
    """Cohen's (1960), from the totals of `pair_values`."""
    first, second, agreed = totals[1:] / totals[0]
    by_chance = first * second + (1 - first) * (1 - second)
    return (agreed - by_chance) / (1 - by_chance)  # type: ignore[no-any-return]


def panel_values(votes: NDArray[np.bool_]) -> Floats:
    """`votes` is (cases, readers)."""
    return np.column_stack([np.ones(len(votes)), votes.sum(axis=1) ** 2, votes])


def icc(totals: Floats) -> float:
    """Shrout and Fleiss's ICC(2,1), single readers' absolute agreement, from totals of `panel_values`."""
    cases, squared_rows, by_reader = totals[0], totals[1], totals[2:]
    readers, yes = len(by_reader), by_reader.sum()
    grand = yes**2 / (cases * readers)
    of_cases, of_readers = squared_rows / readers - grand, by_reader @ by_reader / cases - grand
    error = (yes - grand - of_cases - of_readers) / ((cases - 1) * (readers - 1))  # a vote is its own square
    between, bias = of_cases / (cases - 1), of_readers / (readers - 1)
    return (between - error) / (between + (readers - 1) * error + readers * (bias - error) / cases)  # type: ignore[no-any-return]
