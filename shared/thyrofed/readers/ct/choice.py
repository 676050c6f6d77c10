"""Sorts a folder's CT frames into stacks of parallel slices, and chooses one by a fixed rule."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from thyrofed.readers.ct.headers import Frame, Series
from thyrofed.readers.ct.volume import AXIAL, Floats, normal_of

SAME_PLACE_MM = 0.05
RULE = (
    "Among the axial stacks at least half as long as the longest: original before derived, with contrast "
    "before without, a soft kernel before a sharp one, then the most slices, then the lowest series number."
)


@dataclass(frozen=True)
class Stack:
    """Frames of one series, size and orientation."""

    frames: Sequence[Frame]

    @property
    def series(self) -> Series:
        return self.frames[0].series

    @property
    def steps_mm(self) -> Floats:
        return np.reshape(self.frames[0].steps_mm, (2, 3))

    @cached_property
    def z_mm(self) -> Floats:
        return np.asarray(np.dot([frame.origin_mm for frame in self.frames], normal_of(self.steps_mm)))

    @cached_property
    def places(self) -> list[list[Frame]]:
        """From the lowest up, the frames that lie at each position."""
        order = np.argsort(self.z_mm, kind="stable")
        ends = np.flatnonzero(np.diff(self.z_mm[order]) > SAME_PLACE_MM) + 1
        return [[self.frames[index] for index in place] for place in np.split(order, ends)]

    @property
    def axial(self) -> bool:
        return bool(normal_of(self.steps_mm)[2] >= AXIAL)

    @property
    def length_mm(self) -> float:
        return float(np.ptp(self.z_mm))

    @property
    def facts(self) -> dict[str, Any]:
        series = self.series
        named = {"number": series.number, "description": series.description, "uid": series.uid}
        return named | {"slices": len(self.places), "axial": self.axial}

    def __str__(self) -> str:
        name = " ".join(filter(None, ["series", self.series.number, self.series.description]))
        return f"{name} ({len(self.places)} {'axial slices' if self.axial else 'not axial'})"


def stacks_of(frames: Sequence[Frame]) -> list[Stack]:
    """ImageType is not asked what is a localiser, since it often does not say: its geometry differs."""
    by_series: dict[object, list[list[Frame]]] = defaultdict(list)
    for frame in frames:
        groups = by_series[frame.series.study_uid, frame.series.uid, frame.shape]
        # Within a tolerance, since scanners round the cosines anew in each slice.
        for group in reversed(groups):
            if max(abs(a - b) for a, b in zip(group[0].steps_mm, frame.steps_mm, strict=True)) < 2e-3:
                group.append(frame)
                break
        else:
            groups.append([frame])
    return [stack for groups in by_series.values() for group in groups for stack in _passes(Stack(group))]


def _passes(stack: Stack) -> Iterator[Stack]:
    """Splits by acquisition only where positions repeat: some scanners count each rotation as one."""
    if len(stack.places) == len(stack.frames):
        yield stack
        return
    passes: list[list[tuple[Frame, float]]] = []
    placed = sorted(zip(stack.frames, stack.z_mm.tolist(), strict=True), key=lambda pair: pair[0].acquisition)
    for _, group in groupby(placed, key=lambda pair: pair[0].acquisition):
        block = list(group)
        for earlier in passes:
            heights = [z for _, z in earlier]
            low, high = min(heights) - SAME_PLACE_MM, max(heights) + SAME_PLACE_MM
            beyond = [(frame, z) for frame, z in block if not low <= z <= high]
            if 2 * len(beyond) > len(block):  # it continues that pass, perhaps with an overlap
                earlier += beyond
                break
        else:
            passes.append(block)
    yield from (Stack([frame for frame, _ in each]) for each in passes)


def choose(stacks: Sequence[Stack]) -> Stack | None:
    """By `RULE`. None if no stack is axial."""
    axial = [stack for stack in stacks if stack.axial]
    longest_mm = max((stack.length_mm for stack in axial), default=0)

    def rank(stack: Stack) -> tuple[object, ...]:
        series = stack.series
        kind = (2 * stack.length_mm < longest_mm, series.derived, not series.contrast, series.sharp)
        return (*kind, -len(stack.places), series.number.zfill(12), series.uid)

    return min(axial, key=rank, default=None)
