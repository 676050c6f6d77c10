"""Growing random forests from summed counts, all trees a level at a time, and counting their votes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from thyrofed.blobs import Blob
from thyrofed.federation import Weights
from thyrofed.stats.bins import merged_numbers
from thyrofed.systems.llr_rf.encoding import Encoding
from thyrofed.systems.llr_rf.nodes import NONE, Level, NodeClasses, NodePatients, Planting
from thyrofed.systems.llr_rf.repeats import Repeats
from thyrofed.systems.llr_rf.steps import MAX_NUMBERS, Floats, Indices, Mask, Steps, abreast, ask, slices

MAX_CELLS = 80_000_000  # trees times rows that are grown at once, which bounds a site's memory
_CELLS = 2**16


@dataclass(frozen=True)
class Forest:
    """By node, `tensors` has the `characteristics` tested, the `cuts`, the `left` child (the right one is
    next) and the `votes`, in halves so that a tie is 1. By tree, it has the `roots`."""

    tensors: Weights
    importances: Floats  # by characteristic: the decrease in Gini impurity, added over all splits


@dataclass(frozen=True)
class _Splits:
    """By node. The arrays of the children have a second axis, for left and right."""

    characteristics: NDArray[np.int8]
    cuts: NDArray[np.uint8]
    gains: Floats
    classes: Floats  # (nodes, 2, 2): each child's benign and malignant counts
    patients: Floats
    narrow: Mask  # whether the child has just one merged bin of the tested characteristic
    failed: Mask  # (nodes, mtry): the candidates that had no two bins of enough patients


@dataclass(frozen=True)
class Grower:
    encoding: Encoding
    repeats: Repeats
    rows: float
    prevalence: float
    minimum: int
    max_depth: int
    seed: int
    progress: Callable[[str, int, int], None]

    def grow(self, name: str, subsets: Indices, mtry: Indices) -> Steps[Forest]:
        """A tree for each subset, each with its own number of candidates a node."""
        rng = np.random.default_rng([self.seed, *name.encode()])
        importances = np.zeros(len(self.encoding.names))
        parts: dict[str, list[np.ndarray]] = {key: [] for key in ("characteristics", "cuts", "left", "votes")}
        roots, count = [], 0
        waves = slices(len(subsets), self.rows, MAX_CELLS)
        for number, wave in enumerate(waves):
            own = Blob(subsets[wave].astype(np.int16))
            planting = Planting(
                encoding=self.encoding, repeats=self.repeats, subsets=own, name=f"{name} {number}"
            )
            tries = mtry[wave]
            roots.append(count + np.arange(len(tries)))
            levels: tuple[Level, ...] = ()
            # A root that cannot be split has had no label counted, so it votes with the overall majority.
            votes = np.full(len(tries), np.sign(self.prevalence - 0.5) + 1)
            usable = np.ones((len(tries), len(importances)), bool)
            while len(tries):
                self.progress(name, number * self.max_depth + len(levels), len(waves) * self.max_depth)
                usable &= len(levels) < self.max_depth
                candidates = _draw_candidates(usable, tries, rng)
                found = yield from self._split_level(planting, levels, candidates)
                split = np.flatnonzero(found.characteristics != NONE)
                tested = found.characteristics[split]
                count += len(tries)
                left = count + 2 * np.cumsum(found.characteristics != NONE) - 2
                level = (found.characteristics, found.cuts, left.astype(np.int32), votes.astype(np.uint8))
                for part, array in zip(parts.values(), level, strict=True):
                    part.append(array)
                importances += np.bincount(tested, found.gains[split], len(importances))
                levels += (Level(characteristics=Blob(found.characteristics), cuts=Blob(found.cuts)),)

                nodes, slots = np.nonzero(found.failed)
                usable[nodes, candidates[nodes, slots]] = False
                usable, tries = usable[split].repeat(2, axis=0), tries[split].repeat(2)
                usable[np.arange(len(usable)), tested.repeat(2)] = ~found.narrow[split].ravel()
                benign, malignant = found.classes[split].reshape(-1, 2).T
                votes = np.sign(malignant - benign) + 1
                enough = found.patients[split].ravel() >= 2 * self.minimum
                usable &= (enough & (benign > 0) & (malignant > 0))[:, None]
        self.progress(name, 1, 1)
        tensors = {key: Blob(np.concatenate(arrays)) for key, arrays in parts.items()}
        return Forest(tensors | {"roots": Blob(np.concatenate(roots).astype(np.int32))}, importances)

    def _split_level(
        self, planting: Planting, levels: tuple[Level, ...], candidates: NDArray[np.int8]
    ) -> Steps[_Splits]:
        sizes = np.append(self.encoding.bins, 0)[candidates].sum(axis=1).cumsum()
        # Under half, since the class counts can be twice as many.
        ends = np.flatnonzero(np.diff(sizes // (0.45 * MAX_NUMBERS))) + 1
        runs = yield from abreast(
            _split(
                NodePatients(planting=planting, levels=levels, first=first, candidates=Blob(run)),
                self.minimum,
            )
            for first, run in zip([0, *ends.tolist()], np.split(candidates, ends), strict=True)
        )
        return _Splits(*map(np.concatenate, zip(*(vars(run).values() for run in runs), strict=True)))


def _draw_candidates(usable: Mask, tries: Indices, rng: np.random.Generator) -> NDArray[np.int8]:
    """From the characteristics that are not already known to allow no split in the node."""
    width = min(int(tries.max()), usable.shape[1])
    candidates = np.full((len(usable), width), NONE, np.int8)
    nodes = np.flatnonzero(usable.any(axis=1))
    drawn = (rng.random((len(nodes), usable.shape[1]), np.float32) - 2 * usable[nodes]).argsort()[:, :width]
    wanted = np.take_along_axis(usable[nodes], drawn, axis=1) & (np.arange(width) < tries[nodes, None])
    candidates[nodes] = np.where(wanted, drawn, NONE)
    return candidates


def _split(screen: NodePatients, minimum: int) -> Steps[_Splits]:
    """Count patients without their labels, merge the bins, and only then count the classes in them."""
    candidates, widths = screen.candidates.array, screen.widths.ravel()
    nodes, slots = candidates.shape
    patients = (yield from ask(screen)) if widths.any() else np.zeros(0)
    starts, merged_bins = _merge(patients, widths, minimum)
    passed = merged_bins > 1
    found = _Splits(
        characteristics=np.full(nodes, NONE, np.int8),
        cuts=np.zeros(nodes, np.uint8),
        gains=np.zeros(nodes),
        classes=np.zeros((nodes, 2, 2)),
        patients=np.zeros((nodes, 2)),
        narrow=np.zeros((nodes, 2), bool),
        failed=(merged_bins == 1).reshape(nodes, slots),
    )
    if not passed.any():
        return found
    kept = passed.repeat(widths)
    starts, patients, widths, merged_bins = starts[kept], patients[kept], widths[passed], merged_bins[passed]
    classes = yield from ask(
        NodeClasses(
            planting=screen.planting,
            levels=screen.levels,
            first=screen.first,
            candidates=Blob(np.where(passed.reshape(nodes, slots), candidates, np.int8(NONE))),
            starts=Blob(starts),
        )
    )

    # From here on the arrays run over merged bins, and a split falls just below its bin.
    first_bins = np.flatnonzero(starts)
    owners = np.arange(len(widths)).repeat(merged_bins)
    ends = merged_bins.cumsum()
    counts = np.column_stack([classes, np.add.reduceat(patients, first_bins)])
    before = np.vstack([np.zeros(3), counts.cumsum(axis=0)])
    inner = np.flatnonzero(np.diff(owners) == 0) + 1
    owners = owners[inner]
    begin, end = (ends - merged_bins)[owners], ends[owners]
    left, right = before[inner] - before[begin], before[end] - before[inner]
    gains = _impurity(left + right) - _impurity(left) - _impurity(right)

    places = np.flatnonzero(passed)[owners]
    best = _first_highest(gains, places // slots)
    best = best[gains[best] > 1e-9]
    at, chosen = places[best] // slots, inner[best]
    found.characteristics[at] = candidates.ravel()[places[best]]
    found.cuts[at] = first_bins[chosen] - 1 - first_bins[begin[best]]
    found.gains[at] = gains[best]
    sides = np.stack([left[best], right[best]], axis=1)
    found.classes[at], found.patients[at] = sides[..., :2], sides[..., 2]
    found.narrow[at] = np.column_stack([chosen - begin[best], end[best] - chosen]) == 1
    return found


def _merge(patients: Floats, widths: Indices, minimum: int) -> tuple[Mask, Indices]:
    """For histograms laid end to end: where merged bins begin, and how many each histogram has."""
    starts, merged_bins = np.ones(len(patients), bool), np.zeros(len(widths), np.intp)
    offsets = widths.cumsum() - widths
    for width in np.flatnonzero(np.bincount(widths)[1:]) + 1:
        alike = np.flatnonzero(widths == width)
        for block in slices(len(alike), int(width), 4 * _CELLS):
            cells = offsets[alike[block], None] + np.arange(width)
            numbers = merged_numbers(patients[cells], minimum)
            starts[cells[:, 1:]] = np.diff(numbers) > 0
            merged_bins[alike[block]] = numbers[:, -1] + 1
    return starts, merged_bins


def _impurity(counts: Floats) -> Floats:
    return 2 * counts[:, 0] * counts[:, 1] / (counts[:, 0] + counts[:, 1])


def _first_highest(values: Floats, groups: Indices) -> Indices:
    """The index of the highest value of each run of equal `groups`."""
    begins = np.flatnonzero(np.diff(groups, prepend=-1))
    highest = np.maximum.reduceat(values, begins).repeat(np.diff(begins, append=len(values)))
    tops = np.flatnonzero(values == highest)
    return tops[np.diff(groups[tops], prepend=-1) > 0]


def vote_shares(tensors: Mapping[str, Blob], codes: NDArray[np.uint8], forests: int) -> Floats:
    """(forests, rows): the share of each forest's trees that vote malignant."""
    tested, cuts, left, votes, roots = (
        tensors[key].array for key in ("characteristics", "cuts", "left", "votes", "roots")
    )
    distinct, inverse = np.unique(codes, axis=0, return_inverse=True)
    flat, shares = distinct.ravel(), np.zeros((forests, len(distinct)))
    for share, trees in zip(shares, roots.reshape(forests, -1), strict=True):
        for block in slices(len(distinct), len(trees), _CELLS):
            size = block.stop - block.start
            nodes, rows = trees.repeat(size), np.tile(np.arange(size), len(trees))
            while len(nodes):
                column = tested[nodes]
                done, going = np.flatnonzero(column == NONE), np.flatnonzero(column != NONE)
                share[block] += np.bincount(rows[done], votes[nodes[done]], size)
                nodes, rows = nodes[going], rows[going]
                bins = flat[(rows + block.start) * distinct.shape[1] + column[going]]
                nodes = left[nodes] + (bins > cuts[nodes])
    return shares[:, inverse.ravel()] / (2 * len(roots) / forests)
