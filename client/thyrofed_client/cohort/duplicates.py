"""Finds one frame stored twice, also after it was compressed again, resized or given calipers."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

_SIDE = 32
FINGERPRINT_BYTES = _SIDE**2
_ALIKE = 0.68  # correlation of fingerprints; separate views of one nodule reach about 0.6
_BLOCK = 2048  # frames compared at a time, which bounds memory

Item = TypeVar("Item", bound=Hashable)


def fingerprint(pixels: NDArray[np.uint8]) -> NDArray[np.int8]:
    """The scan's texture on a coarse grid. Its smooth part goes, since all necks have much the same."""
    from PIL import Image
    from scipy import ndimage

    coarse = Image.fromarray(pixels).convert("F").resize((_SIDE, _SIDE), Image.Resampling.BOX)
    small = np.asarray(coarse)
    detail = small - ndimage.uniform_filter(small, 3)
    # Neither the edge of a fan nor the layers that run across every neck tell two scans apart.
    inside = ndimage.minimum_filter(small, 5) > small.min() + 0.5
    detail = (detail - np.median(detail, axis=1, keepdims=True)) * inside
    if np.count_nonzero(detail) < _SIDE**2 / 8:  # too little to go by: only an exact copy will match
        return np.zeros(FINGERPRINT_BYTES, np.int8)
    # Little more than the sign is kept, so that no caliper or sharp edge outweighs the speckle.
    limit = max(0.3 * float(np.median(abs(detail[inside]))), 0.1)
    return np.asarray((127 * (detail / limit).clip(-1, 1)).round(), np.int8).ravel()


def alike(prints: Mapping[str, NDArray[np.int8]], new: Collection[str]) -> list[tuple[str, str]]:
    """The pairs that look the same and have at least one of the `new` frames in them."""
    frames = sorted(prints, key=lambda frame: (frame not in new, frame))

    def block(start: int) -> NDArray[np.float32]:
        rows = np.array([prints[frame] for frame in frames[start : start + _BLOCK]], np.float32)
        return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1))

    pairs = []
    for start in range(0, len(new), _BLOCK):
        ours = block(start)[: len(new) - start]
        for other in range(start, len(frames), _BLOCK):
            for a, b in np.argwhere(ours @ block(other).T >= _ALIKE) + np.array([start, other]):
                if a < b:
                    pairs.append((min(frames[a], frames[b]), max(frames[a], frames[b])))
    return pairs


def connected(links: Iterable[Sequence[Item]]) -> list[list[Item]]:
    """The groups that form when each link ties its items together, in order of first appearance."""
    parent: dict[Item, Item] = {}

    def root(item: Item) -> Item:
        while (above := parent.setdefault(item, item)) != item:
            parent[item] = item = parent[above]
        return item

    for link in links:
        for item in link:
            parent[root(item)] = root(link[0])
    groups = defaultdict(list)
    for item in list(parent):
        groups[root(item)].append(item)
    return list(groups.values())


def sharing_a_frame(frames: Sequence[Sequence[str]], pairs: Iterable[tuple[str, str]]) -> list[list[int]]:
    """Groups of two or more cases, by position, given each case's frames and the pairs that look alike."""
    same = {frame: group[0] for group in connected(pairs) for frame in group}
    cases: dict[str, dict[int, None]] = defaultdict(dict)
    for case, own in enumerate(frames):
        for frame in own:
            cases[same.get(frame, frame)][case] = None
    return [
        list(group) for group in dict.fromkeys(tuple(group) for group in cases.values() if len(group) > 1)
    ]
