"""Fits that advance side by side, so that their questions share round trips.

A fit is a generator: it yields the queries that it needs next and is sent their totals.
"""

from abc import abstractmethod
from collections.abc import Generator, Iterable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from thyrofed.query import Group, Query, SiteView

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
Result = TypeVar("Result")

MAX_NUMBERS = 16_000_000  # in one answer


class Part(Query):
    """A query that can travel with others, since the coordinator knows how large its answer is."""

    group: Group = "train"

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]: ...

    @abstractmethod
    def answer(self, site: SiteView) -> NDArray[Any]: ...


Steps = Generator[list[Part], list[Floats], Result]


def ask(part: Part) -> Steps[Floats]:
    return (yield [part])[0]


def abreast(fits: Iterable[Steps[Result]]) -> Steps[list[Result]]:
    """Takes as many steps as the longest of the fits."""
    running = dict(enumerate(fits))
    results: dict[int, Result] = {}
    totals: dict[int, Any] = dict.fromkeys(running)
    while True:
        asked = {}
        for index, total in totals.items():
            try:
                asked[index] = running[index].send(total)
            except StopIteration as stop:
                results[index] = stop.value
        if not asked:
            return [results[index] for index in running]
        answers = iter((yield [part for parts in asked.values() for part in parts]))
        totals = {index: [next(answers) for _ in parts] for index, parts in asked.items()}


def slices(count: int, cost: float, budget: float) -> list[slice]:
    """Cuts `count` items of that cost each into runs that stay within the budget."""
    size = max(1, int(budget // max(cost, 1)))
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def shares(site: SiteView) -> Floats:
    """Each row's share of its patient. However rows are grouped, their shares never exceed their patients."""
    return 1 / np.bincount(site.patients)[site.patients]
