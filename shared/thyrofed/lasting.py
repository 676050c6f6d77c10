"""Work on a site's cases, such as a frozen network's features, that the runs of one plan do only once."""

import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from thyrofed.cases import Case

Built = TypeVar("Built")


class Shelf:
    """Holds what the present run and the one before it have used, and no more."""

    def __init__(self) -> None:
        self._used: dict[Hashable, Any] = {}
        self._earlier: dict[Hashable, Any] = {}
        self.building_s = 0.0

    @contextmanager
    def lent(self) -> Iterator[None]:
        """Around one run."""
        self._earlier, self._used = self._used, {}
        token = _shelf.set(self)
        try:
            yield
        finally:
            _shelf.reset(token)
            self._earlier = {}

    def take(self, key: Hashable, build: Callable[[], Built]) -> Built:
        if key in self._earlier:
            self._used[key] = self._earlier.pop(key)
        elif key not in self._used:
            before_s, began = self.building_s, time.perf_counter()
            self._used[key] = build()
            self.building_s = before_s + time.perf_counter() - began  # builds may be nested
        found: Built = self._used[key]
        return found


_shelf: ContextVar[Shelf | None] = ContextVar("shelf", default=None)


def lasting(cases: Sequence[Case], key: Hashable, build: Callable[[], Built]) -> Built:
    """`build()`, or its result in an earlier run of a simulated plan.

    The result must follow from `cases` and `key` alone, whatever the study, and must never be changed.
    """
    shelf = _shelf.get()
    return shelf.take((tuple(case.digest for case in cases), key), build) if shelf else build()
