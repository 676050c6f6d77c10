"""What a network is trained on and scores: square pictures, each belonging to a case."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Pictures:
    """In the order of their cases, each of which has one or more."""

    pixels: NDArray[np.uint8]  # (n, side, side), with a border beyond the network's size to move about in
    radii: NDArray[np.float32]  # (n, 2): the nodule's width and height as shares of the network's size
    cases: NDArray[np.intp]  # (n,), counted from 0
    size: int

    def __len__(self) -> int:
        return len(self.cases)

    def mean_by_case(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.bincount(self.cases, values) / np.bincount(self.cases)
