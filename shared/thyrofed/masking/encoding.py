"""Real numbers as unsigned words that add up modulo a power of two, which is what masks need."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import PositiveFloat, PositiveInt

from thyrofed.settings import Strict

Words = list[NDArray[Any]]

STATISTIC_STEP = 2.0**-24
PIECE = 2**15  # values that are worked on at a time, so that they stay in the processor's cache
WIDENING = 4096  # of the 16 further bits of a repeated sum, 12 go to range and 4 to precision


def encode_statistics(values: ArrayLike, sites: int) -> NDArray[np.uint64]:
    steps = np.rint(np.asarray(values, dtype=np.float64) / STATISTIC_STEP)
    if not np.abs(steps).max(initial=0) < 2.0**63 / sites:
        raise OverflowError
    return np.asarray(steps, dtype=np.int64, order="C").view(np.uint64)


def decode_statistics(total: NDArray[np.uint64]) -> NDArray[np.float64]:
    return np.asarray(total.view(np.int64) * STATISTIC_STEP)


class Scale(Strict):
    """The public format of a sum of weight changes: runs of `lengths` values, each total within ±`limits`."""

    bits: Literal[16, 32, 64]
    lengths: tuple[PositiveInt, ...]
    limits: tuple[PositiveFloat, ...]

    @classmethod
    def around(cls, expected: NDArray[np.float32], lengths: Sequence[int], sites: int) -> Self:
        """For a total of about the size of `expected`, with room for one site to give most of it."""
        starts = np.cumsum([0, *lengths[:-1]])
        highs, lows = np.maximum.reduceat(expected, starts), np.minimum.reduceat(expected, starts)
        peaks = np.maximum(highs, -lows).astype(float)
        # A short run, such as one bias, can be near zero by chance and large in the next round.
        peaks = np.maximum(peaks, max(np.median(peaks), 1e-12))
        limits = peaks * max(16, 4 * sites)
        return cls(bits=16 if sites <= 32 else 32, lengths=tuple(lengths), limits=tuple(limits))

    def widened(self) -> Self:
        limits = tuple(limit * WIDENING for limit in self.limits)
        return self.model_copy(update={"bits": 2 * self.bits, "limits": limits})

    def _runs(self) -> Iterator[tuple[slice, float]]:
        for end, length, limit in zip(np.cumsum(self.lengths), self.lengths, self.limits, strict=True):
            for start in range(end - length, end, PIECE):
                yield slice(start, min(start + PIECE, end)), limit / 2 ** (self.bits - 1)

    def encode(self, change: NDArray[np.float32], weight: float, loss: float, sites: int) -> Words:
        """The weighted change, then a tally of weight, weighted loss and an overflow flag.

        Values past the limit wrap and are not clipped: a total that has to be repeated then tells nothing
        that the repeated one does not, whereas the difference from a clipped one would be one site's.
        """
        if change.shape != (sum(self.lengths),):
            raise ValueError("the update has the wrong length")
        words, peak = np.empty(len(change), f"int{self.bits}"), 0.0
        for run, step in self._runs():
            steps = change[run] * np.float64(weight / step)
            np.rint(steps, out=steps)
            peak = np.maximum(peak, np.maximum(steps.max(), -steps.min()))
            if not peak < 2.0**63:  # also if it is not a number
                raise OverflowError
            words[run] = steps.astype(np.int32 if peak < 2**31 else np.int64)  # the narrower is faster
        overflowed = peak >= 2 ** (self.bits - 1) // sites
        return [words.view(f"uint{self.bits}"), encode_statistics([weight, weight * loss, overflowed], sites)]

    def decode(self, total: Words) -> tuple[NDArray[np.float32], float, float] | None:
        """The total weighted change, the total weight and the mean loss, or None if a site overflowed."""
        if [(part.itemsize * 8, part.shape) for part in total] != [
            (self.bits, (sum(self.lengths),)),
            (64, (3,)),
        ]:
            raise ValueError("it has the wrong length")
        weight, weighted_loss, overflows = decode_statistics(total[1])
        if weight <= 0:
            raise ValueError("its weight is not positive")
        if overflows:
            return None
        words, change = total[0].view(f"int{self.bits}"), np.empty(len(total[0]), np.float32)
        for run, step in self._runs():
            change[run] = words[run]
            change[run] *= step
        return change, float(weight), float(weighted_loss / weight)
