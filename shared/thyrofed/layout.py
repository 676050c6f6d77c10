"""What the places of a flat vector of weights hold, told from the names that torch gives its tensors."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

Layout = Mapping[str, Sequence[int]]  # each tensor's shape, in the vector's order

_STATISTICS = ("running_mean", "running_var")


def lengths_of(layout: Layout) -> list[int]:
    return [math.prod(shape) for shape in layout.values()]


def in_statistics(layout: Layout) -> NDArray[np.bool_]:
    """BatchNorm's running means and variances, which are measured and not learned."""
    return _where(layout, lambda _, own: own in _STATISTICS)


def in_batch_norm(layout: Layout) -> NDArray[np.bool_]:
    """Every tensor of a layer that has such statistics."""
    return _where(layout, lambda layer, _: f"{layer}.{_STATISTICS[0]}".lstrip(".") in layout)


def _where(layout: Layout, test: Callable[[str, str], bool]) -> NDArray[np.bool_]:
    found = [test(*name.rpartition(".")[::2]) for name in layout]
    return np.repeat(np.array(found, bool), lengths_of(layout))
