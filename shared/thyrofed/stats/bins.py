"""Merging bins, on totals that know no label, until each holds enough patients for labels to be counted.

`edges` are sorted, and make one bin more than there are edges. A value on an edge belongs to the bin above.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Edges = NDArray[np.float64]
Counts = NDArray[Any]


def bin_of(values: ArrayLike, edges: Edges) -> NDArray[np.intp]:
    return np.searchsorted(edges, np.atleast_1d(values), side="right")


def patients_in_bins(values: ArrayLike, patients: NDArray[np.intp], edges: Edges) -> NDArray[np.intp]:
    """How many distinct patients have a value in each bin."""
    size = len(edges) + 1
    return np.bincount(np.unique(patients * size + bin_of(values, edges)) % size, minlength=size)


def merge_bins(totals: Counts, minimum: float, spare: int | None = None) -> NDArray[np.intp]:
    """The indices of the edges to keep, so that the totals between them add up to `minimum` or more.

    Where empty bins lie between two merged ones, the edge in the middle of the gap is kept. The edge with
    the index `spare` is kept if there is enough on both sides of it.
    """
    if spare is not None and min(totals[: spare + 1].sum(), totals[spare + 1 :].sum()) >= minimum:
        below, above = merge_bins(totals[: spare + 1], minimum), merge_bins(totals[spare + 1 :], minimum)
        return np.concatenate([below, [spare], above + spare + 1])
    filled = np.flatnonzero(totals).tolist()
    kept, held, left = [], 0.0, float(totals.sum())
    for here, following in zip(filled, filled[1:], strict=False):
        held += float(totals[here])
        if held >= minimum and left - held >= minimum:
            kept.append((here + following - 1) // 2)
            held, left = 0.0, left - held
    return np.array(kept, dtype=np.intp)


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
