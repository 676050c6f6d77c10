"""Randomness for differential privacy. It comes from the operating system, so no seed can reproduce it."""

import math
import os

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

# One floating-point normal draw leaves gaps among the values that it can take, by which it can be told from
# the sum that it hides. Adding several closes them (Holohan and Braghin 2021), as in Opacus's secure mode.
DRAWS = 4


def _uniform(count: int) -> NDArray[np.float64]:
    """The midpoints of 2**52 equal parts of (0, 1), so never 0 or 1."""
    parts = np.frombuffer(os.urandom(8 * count), np.uint64) >> np.uint64(12)
    return (parts + 0.5) / 2**52


def gaussian(shape: int | tuple[int, ...], std: float) -> NDArray[np.float64]:
    """Independent normal noise with mean 0."""
    total = np.zeros(shape)
    for _ in range(DRAWS):
        total += ndtri(_uniform(total.size)).reshape(total.shape)
    total *= std / math.sqrt(DRAWS)
    return total


def poisson_sample(count: int, rate: float) -> NDArray[np.intp]:
    """Those of the indices 0 to `count` - 1 that are drawn, each on its own with probability `rate`."""
    return np.flatnonzero(_uniform(count) < rate)
