"""Randomness for differential privacy. Its keys come from the operating system, so no seed reproduces it."""

import math
import os
from collections.abc import Callable

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray
from scipy.special import ndtri

# One floating-point normal draw leaves gaps among the values that it can take, by which it can be told from
# the sum that it hides. Adding several closes them (Holohan and Braghin 2021), as in Opacus's secure mode.
DRAWS = 4
_PIECE = 2**13  # values at a time, so that their draws stay in the processor's cache

Floats = NDArray[np.float64]


def _uniform(count: int) -> Floats:
    """The midpoints of 2**52 equal parts of (0, 1), so never 0 or 1."""
    # The operating system stretches its own randomness in this way too, but ten times more slowly.
    stream = Cipher(algorithms.AES(os.urandom(32)), modes.CTR(bytes(16))).encryptor()
    parts = np.frombuffer(stream.update(bytes(8 * count)), np.uint64) >> np.uint64(12)
    return (parts.view(np.int64) + 0.5) * 2.0**-52


def gaussian(
    shape: int | tuple[int, ...], std: float, quantile: Callable[[Floats], Floats] = ndtri
) -> Floats:
    """Independent normal noise with mean 0. `quantile` is that of the standard normal distribution."""
    total = np.empty(shape)
    for start in range(0, total.size, _PIECE):
        piece = total.reshape(-1)[start : start + _PIECE]
        quantile(_uniform(DRAWS * len(piece))).reshape(DRAWS, -1).sum(axis=0, out=piece)
    total *= std / math.sqrt(DRAWS)
    return total


def poisson_sample(count: int, rate: float) -> NDArray[np.intp]:
    """Those of the indices 0 to `count` - 1 that are drawn, each on its own with probability `rate`."""
    return np.flatnonzero(_uniform(count) < rate)
