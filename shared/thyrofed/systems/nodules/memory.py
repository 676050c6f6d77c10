"""What a site has worked out for single cases, such as a frozen network's maps, up to a limit in bytes."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any, TypeVar

from thyrofed.blobs import Blob
from thyrofed.cases import Case
from thyrofed.lasting import lasting

Kept = TypeVar("Kept")
Named = TypeVar("Named", Case, Blob)  # by its digest

LIMIT_BYTES = 2 * 2**30  # and as much again `across_runs`
_ENTRY_BYTES = 500


class Memory:
    """Forgets what has gone unused for longest. Kept by case, so every group and stage finds it."""

    def __init__(self, limit_bytes: int = LIMIT_BYTES) -> None:
        self._free_bytes = limit_bytes
        self._kept: OrderedDict[tuple[Hashable, str], Any] = OrderedDict()

    @cached_property
    def across_runs(self) -> "Memory":
        """For what follows from its key and case alone. In a simulated plan, the next run finds it too."""
        return lasting((), Memory, Memory)

    def each(
        self, key: Hashable, cases: Sequence[Named], compute: Callable[[Sequence[Named]], Sequence[Kept]]
    ) -> list[Kept]:
        """A value for each case. `compute` gets the cases that are new under `key`, and must not mix them.

        A value's size is its `nbytes`, if it has that.
        """
        known = {x.digest: self._kept[key, x.digest] for x in cases if (key, x.digest) in self._kept}
        if new := {case.digest: case for case in cases if case.digest not in known}:
            known.update(zip(new, compute(list(new.values())), strict=True))
        for digest, value in known.items():
            if (key, digest) not in self._kept:
                self._kept[key, digest] = value
                self._free_bytes -= _bytes(value)
            self._kept.move_to_end((key, digest))
        while self._free_bytes < 0:
            self._free_bytes += _bytes(self._kept.popitem(last=False)[1])
        return [known[case.digest] for case in cases]


def _bytes(value: object) -> int:
    return _ENTRY_BYTES + getattr(value, "nbytes", 0)
