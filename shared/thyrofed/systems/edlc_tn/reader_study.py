"""The reader study: `reader_*` columns of a case table against the label, the model and each other."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, compress
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from thyrofed.cases import Case
from thyrofed.errors import InputError
from thyrofed.model import Model
from thyrofed.query import Query, SiteView
from thyrofed.stats.auc import Floats
from thyrofed.stats.proportions import confusion_sums
from thyrofed.systems.edlc_tn.agreement import pair_values, panel_values
from thyrofed.systems.edlc_tn.moments import moments

PREFIX = "reader_"
MAX_READERS = 32
PANEL_ROWS = ("Majority of the readers", "Readers with the model", "The model")


@dataclass(frozen=True)
class Readings:
    """Sums of one site or of several. A part that rests on too few patients is all zeros."""

    numbers: tuple[int, ...]  # of the readers
    unreadable: int  # columns that are left out, since they hold more than yes and no
    confusions: Floats  # (readers + PANEL_ROWS, 5, 4): `confusion_sums`
    gains: Floats  # (the same, 3, 3): moments of 1 and of being right less the model's being right
    pairs: Floats  # (pairs of readers, 5, 5): moments of `pair_values`
    panel: Floats  # moments of `panel_values`

    def to_array(self) -> Floats:
        sums = (self.confusions, self.gains, self.pairs, self.panel)
        return np.concatenate([[len(self.numbers), self.unreadable], self.numbers, *map(np.ravel, sums)])

    @classmethod
    def from_array(cls, array: Floats) -> Self:
        count = int(array[0])
        rows = count + len(PANEL_ROWS)
        shapes = [(rows, 5, 4), (rows, 3, 3), (count * (count - 1) // 2, 5, 5), (count + 3, count + 3)]
        parts = np.split(array[2 + count :], np.cumsum([np.prod(shape) for shape in shapes])[:-1])
        numbers = tuple(map(int, array[2 : 2 + count]))
        return cls(
            numbers, int(array[1]), *(part.reshape(shape) for part, shape in zip(parts, shapes, strict=True))
        )

    def __add__(self, other: Self) -> Self:
        start = 2 + len(self.numbers)
        total = self.to_array()
        total[start:] += other.to_array()[start:]
        return self.from_array(total)


class ReaderSums(Query):
    name = "reader_sums"
    leaves = (
        "if the case table has reader_* columns: how often each reader is right and agrees with each other "
        "one, under a number and never the column's name"
    )
    alone = True

    group: Literal["test", "all"]
    model: Model

    def answer(self, site: SiteView) -> Floats:
        return readings(site, site.scores(self.model) >= self.model.threshold).to_array()


def check_readers(case: Case) -> None:
    if sum(column.startswith(PREFIX) for column in case.values) > MAX_READERS:
        raise InputError(
            f"The case table has more than {MAX_READERS} {PREFIX}* columns. Rename some of them."
        )


def reader_columns(cases: Sequence[Case]) -> tuple[dict[int, str], int]:
    """The columns by their readers' numbers, and how many others there are.

    A column of TI-RADS levels must not be read in part: its 1 would pass for a yes.
    """
    cells = {(name, name in case.labels) for case in cases for name in case.values if name.startswith(PREFIX)}
    unreadable = {name for name, is_label in cells if not is_label}
    names = sorted({name for name, _ in cells} - unreadable)[:MAX_READERS]
    if all(re.fullmatch(r"0|[1-9][0-9]?", name.removeprefix(PREFIX)) for name in names):
        return dict(sorted((int(name.removeprefix(PREFIX)), name) for name in names)), len(unreadable)
    return dict(enumerate(names, 1)), len(unreadable)


def readings(site: SiteView, model_says: NDArray[np.bool_]) -> Readings:
    """A reader counts on the cases that they read, a pair on those of both, and the panel on those of all."""
    columns, unreadable = reader_columns(site.cases)
    cells = np.array([[case.labels.get(name, -1) for name in columns.values()] for case in site.cases])
    read, votes, truth, count = cells >= 0, cells > 0, site.labels, len(columns)

    def enough(chosen: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return chosen if site.has_enough(compress(site.cases, chosen)) else np.zeros_like(chosen)

    def summed(values: Floats, chosen: NDArray[np.bool_]) -> Floats:
        return moments(values[chosen], site.patients[chosen])

    by_all, lead = enough(read.sum(axis=1) == max(count, 2)), 2 * votes.sum(axis=1) - count
    # The model is one more voter, and decides a tie. Among readers alone a tie is a yes.
    rows = [(votes[:, at], enough(read[:, at])) for at in range(count)]
    rows += [(lead >= 0, by_all), (lead + np.where(model_says, 1.5, -1.5) > 0, by_all), (model_says, by_all)]
    confusions, gains = np.zeros((len(rows), 5, 4)), np.zeros((len(rows), 3, 3))
    for at, (says, chosen) in enumerate(rows):
        if chosen.any():
            confusions[at] = confusion_sums(says[chosen], truth[chosen], site.patients[chosen])
            gain = (says == truth).astype(float) - (model_says == truth)
            gains[at] = summed(np.column_stack([np.ones(len(gain)), gain]), chosen)
    pairs = [
        summed(pair_values(votes[:, a], votes[:, b]), enough(read[:, a] & read[:, b]))
        for a, b in combinations(range(count), 2)
    ]
    panel = summed(panel_values(votes), by_all)
    return Readings(tuple(columns), unreadable, confusions, gains, np.reshape(pairs, (-1, 5, 5)), panel)
