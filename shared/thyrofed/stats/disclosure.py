"""Which sets of a site's cases may have figures of their own, given the sets that already have some.

Nothing here reads a label.
"""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Name = TypeVar("Name")


class Disclosure:
    def __init__(self, patients: NDArray[np.intp], minimum: int, known: Sequence[Mask]) -> None:
        """Where patients must be picked, it goes by their numbers: number them by lot."""
        self._patients, self._minimum, self._known = patients, minimum, list(known)
        self._turn = 0

    def count(self, cases: Mask) -> int:
        return int(np.count_nonzero(np.bincount(self._patients[cases])))

    def is_few(self, cases: Mask) -> bool:
        return 0 < self.count(cases) < self._minimum

    def release(self, levels: Mapping[Name, Mask], whole: Mask) -> dict[Name, Mask]:
        """Those of the disjoint parts of `whole` that may leave, the largest perhaps a few patients short.

        Each holds the minimum, and so does what they leave of the whole. None may leave if subtracting an
        earlier set from one, or any sum of sets from another, would come down to a few patients.
        """
        self._turn += 1
        enough = {name: cases for name, cases in levels.items() if self.count(cases) >= self._minimum}
        # Two columns that lack the same few patients need more padding, for their rests to differ enough.
        for padding in range(self._minimum):
            if not (kept := self._padded(dict(enough), whole, padding)):
                break
            sets = _implied(list(kept.values()), whole)
            if not self._nearly_known(sets) and not self._isolates(sets):
                self._known += sets
                return kept
            if not self.is_few(whole & ~np.any(list(enough.values()), axis=0)):
                break
        return {}

    def _padded(self, kept: dict[Name, Mask], whole: Mask, padding: int) -> dict[Name, Mask]:
        """A rest of a few patients is filled up from the largest level, or else by the smallest."""
        while kept and self.is_few(rest := whole & ~np.any(list(kept.values()), axis=0)):
            by_size = sorted(kept, key=lambda name: self.count(kept[name]))
            others = np.setdiff1d(self._patients[kept[by_size[-1]]], self._patients[rest])
            wanted = self._minimum - self.count(rest) + padding
            lent = np.isin(self._patients, np.roll(others, self._turn * 2 * self._minimum)[:wanted])
            if lent.any() and self.count(kept[by_size[-1]] & ~lent) >= self._minimum:
                kept[by_size[-1]] = kept[by_size[-1]] & ~lent
            else:
                del kept[by_size[0]]
        return kept

    def note(self, levels: Mapping[Name, Mask], whole: Mask) -> None:
        """Of parts that leave in another answer."""
        self._known += _implied(list(levels.values()), whole) if levels else []

    def _nearly_known(self, sets: Sequence[Mask]) -> bool:
        """Only pairs that differ in few cases can differ in few patients, and a product finds those."""
        if not self._known:
            return False
        new, old = np.array(sets, np.float32), np.array(self._known, np.float32)
        differing = new.sum(axis=1)[:, None] + old.sum(axis=1) - 2 * new @ old.T
        near = np.argwhere(differing < self._minimum * np.bincount(self._patients).max())
        return any(self.is_few(sets[a] ^ self._known[b]) for a, b in near)

    def _isolates(self, sets: Sequence[Mask]) -> bool:
        """Whether a linear combination of all the sets is one small cell of their cross-table."""
        member = np.array([*self._known, *sets]).T
        rows = np.ascontiguousarray(np.packbits(member, axis=1))
        _, first, cell = np.unique(rows.view(f"V{rows.shape[1]}").ravel(), True, True)
        table = member[first].astype(np.float64)
        sizes, directions = np.linalg.eigh(table.T @ table)
        spanned = sizes > 1e-6
        leverage = np.square(table @ directions[:, spanned]) @ (1 / sizes[spanned])
        return any(self.is_few(cell == index) for index in np.flatnonzero(leverage > 1 - 1e-6))


def _implied(levels: list[Mask], whole: Mask) -> list[Mask]:
    """The levels, the rest, and what each of them leaves of the whole."""
    parts = [*levels, whole & ~np.any(levels, axis=0)]
    return [*parts, *(whole & ~cases for cases in parts)]
