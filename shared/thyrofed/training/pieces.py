"""A batch that does not fit in memory, tried again in smaller pieces."""

import logging
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from thyrofed.failures import is_out_of_memory

Result = TypeVar("Result")


class Pieces:
    """Remembers how finely it had to cut, so that later batches do not fail first."""

    def __init__(self) -> None:
        self._count = 1

    def attempt(self, batch: Any, work: Callable[[Sequence[tuple[Any, float]]], Result]) -> Result:
        """`work` gets the pieces, each with its share of the batch. Only an array can be cut."""
        size = len(batch) if isinstance(batch, np.ndarray) else 1
        while True:
            count = min(self._count, size)
            pieces = (
                [(p, len(p) / size) for p in np.array_split(batch, count)] if count > 1 else [(batch, 1.0)]
            )
            try:
                return work(pieces)
            except (MemoryError, RuntimeError) as error:
                if count >= size or not is_out_of_memory(error):
                    raise
            # Outside the handler, where the traceback no longer holds the failed attempt's tensors.
            self._count = 2 * count
            logging.getLogger("thyrofed").warning(
                "A batch of %d did not fit in memory. Going on in %d pieces.", size, min(self._count, size)
            )
