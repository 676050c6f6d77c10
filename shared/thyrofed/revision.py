"""New weights as a 16-bit change to the last ones, which halves what a site that holds those is sent.

The coordinator rounds its own step and goes on from the result. So it and every site have the same bits,
whether a site is sent the change or, after a restart, the whole.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from thyrofed.blobs import Blob

SMALLEST = 2**16  # values; with fewer, the masking's own messages outweigh what could be saved
_MOST_STEPS = 2**15 - 1


@dataclass(frozen=True)
class Change:
    """A whole number of `steps` for each value. Those up to each of `ends` have one of `sizes`."""

    ends: NDArray[np.int64]
    sizes: NDArray[np.float32]
    steps: NDArray[np.int16]

    def added_to(self, base: NDArray[Any]) -> NDArray[np.float32]:
        kinds = [part.dtype for part in (self.ends, self.sizes, self.steps, base)]
        if (
            kinds != [np.int64, np.float32, np.int16, np.float32]
            or self.steps.shape != (base.size,)
            or self.ends.ndim != 1
            or self.sizes.shape != self.ends.shape
            or self.ends[-1:].tolist() != [base.size]
            or (np.diff(self.ends, prepend=0) <= 0).any()
        ):
            raise ValueError("the change does not fit the weights")
        before, after = base.reshape(-1), np.empty(base.size, np.float32)
        for run, size in zip(_runs(self.ends), self.sizes, strict=True):
            np.multiply(self.steps[run], size, out=after[run])
            after[run] += before[run]
        return after.reshape(base.shape)


class Revision(Blob):
    def __init__(self, base: Blob, change: Change) -> None:
        super().__init__(change.added_to(base.array))
        self.base, self.change = base.digest, change


def revised(
    old: Mapping[str, Blob], wanted: Mapping[str, NDArray[Any]], lengths: Sequence[int]
) -> dict[str, Blob]:
    """`wanted`, to within 1/65,534 of the largest change in each tensor.

    `lengths` are those of the network's tensors, as they lie in the arrays of `old`, one after the other.
    """
    new: dict[str, Blob] = {}
    ends = np.cumsum(lengths, dtype=np.int64)
    for name, blob in old.items():
        size = blob.array.size
        if size < SMALLEST or blob.array.dtype != np.float32:
            new[name] = Blob(wanted[name])
        else:
            own_ends = np.union1d(ends[(ends > 0) & (ends < size)], [size])
            new[name] = Revision(blob, _rounded(blob.array.reshape(-1), wanted[name].reshape(-1), own_ends))
        ends -= size
    return new


def _rounded(before: NDArray[np.float32], after: NDArray[np.float32], ends: NDArray[np.int64]) -> Change:
    sizes, steps = np.empty(len(ends), np.float32), np.empty(len(before), np.int16)
    for number, run in enumerate(_runs(ends)):
        moved = after[run] - before[run]
        sizes[number] = max(max(moved.max(), -moved.min()) / _MOST_STEPS, np.finfo(np.float32).tiny)
        moved /= sizes[number]
        steps[run] = np.rint(moved, out=moved)
    return Change(ends, sizes, steps)


def _runs(ends: NDArray[np.int64]) -> list[slice]:
    return list(map(slice, [0, *ends[:-1].tolist()], ends.tolist()))
