"""Merging bins, on totals that know no label, until each holds enough patients for labels to be counted.

`edges` are sorted, and make one bin more than there are edges. A value on an edge belongs to the bin above.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Edges = NDArray[np.float64]
Counts = NDArray[Any]

ROUNDING = 1e-4  # totals may be sums of shares of a patient, which travel as fixed-point numbers


def bin_of(values: ArrayLike, edges: Edges) -> NDArray[np.intp]:
    return np.searchsorted(edges, np.atleast_1d(values), side="right")


def patients_in_bins(values: ArrayLike, patients: NDArray[np.intp], edges: Edges) -> NDArray[np.intp]:
    """How many distinct patients have a value in each bin."""
    size = len(edges) + 1
    return np.bincount(np.unique(patients * size + bin_of(values, edges)) % size, minlength=size)


def merged_numbers(totals: Counts, minimum: float) -> NDArray[np.int32]:
    """For each bin, the number of the merged bin that it joins: 0, 0, 1, and so on.

    Every merged bin adds up to `minimum` or more, unless the whole histogram does not. The bins run along
    the last axis, and any other axes hold further histograms.
    """
    by_bin = np.ascontiguousarray(np.moveaxis(totals, -1, 0), dtype=np.float64)
    numbers = np.zeros(by_bin.shape, np.int32)
    held, left, enough = np.zeros(by_bin.shape[1:])[()], by_bin.sum(axis=0), minimum - ROUNDING
    for index, total in enumerate(by_bin[:-1]):
        held, left = held + total, left - total
        full = (held >= enough) & (left >= enough)
        numbers[index + 1] = numbers[index] + full
        held = held * ~full
    return np.moveaxis(numbers, 0, -1)


def merge_bins(totals: Counts, minimum: float, spare: int | None = None) -> NDArray[np.intp]:
    """`merged_numbers` of one histogram, as the indices of the edges to keep.

    Where empty bins lie between two merged ones, the edge in the middle of the gap is kept. The edge with
    the index `spare` is kept if there is enough on both sides of it.
    """
    if spare is not None and min(totals[: spare + 1].sum(), totals[spare + 1 :].sum()) >= minimum:
        below, above = merge_bins(totals[: spare + 1], minimum), merge_bins(totals[spare + 1 :], minimum)
        return np.concatenate([below, [spare], above + spare + 1])
    filled = np.flatnonzero(totals)
    last = np.flatnonzero(np.diff(merged_numbers(totals[filled], minimum)))
    return (filled[last] + filled[last + 1] - 1) // 2


def regroup(counts: Counts, kept: NDArray[np.intp]) -> Counts:
    """Add up the last axis of `counts` between the edges that `merge_bins` kept."""
    return np.add.reduceat(counts, np.concatenate([[0], kept + 1]), axis=-1)


def settle_bins(
    edges: Sequence[Edges],
    totals: Sequence[Counts],
    recount: Callable[[list[Edges]], Sequence[Counts]],
    minimum: int,
    *,
    patients: int | None = None,
    spare: Sequence[float] | None = None,
) -> list[Edges]:
    """Merge several histograms of distinct patients until every bin is known to hold `minimum` of them.

    A patient with cases in two bins counts once when they merge, so a merged bin can hold fewer than the sum
    of its parts: `recount` gives the totals for new edges. It is not called for a histogram that adds up to
    `patients`, in which nobody counts twice. `spare` has, for each histogram, an edge to keep if possible.
    """
    while True:
        merged, certain = [], True
        for index, (old, total) in enumerate(zip(edges, totals, strict=True)):
            spared = np.flatnonzero(old == spare[index]).tolist() if spare else []
            kept = merge_bins(total, minimum, *spared[:1])
            merged.append(old[kept])
            has_a_full_part = regroup(total >= minimum, kept).all()
            certain &= bool(len(kept) == 0 or total.sum() == patients or has_a_full_part)
        if certain:
            return merged
        edges, totals = merged, recount(merged)
