"""Studies that share a site go one at a time, in the order in which they became ready."""

from collections.abc import Collection, Mapping


class StudyQueue:
    def __init__(self) -> None:
        self._ready: dict[int, bool] = {}  # by run, first in line first

    def ahead_of(self, run: int, ready: bool, sites: Mapping[int, Collection[str]]) -> list[int]:
        """`sites` has every run that is going on. One that is held up keeps its place, but blocks nobody."""
        self._ready = {other: was for other, was in self._ready.items() if other in sites}
        if ready or run in self._ready:
            self._ready[run] = ready
        if not ready:
            return []
        line = list(self._ready)
        earlier = line[: line.index(run)]
        return [other for other in earlier if self._ready[other] and set(sites[other]) & set(sites[run])]
