"""The sites' side of growing trees: counts in the nodes of one level of many trees.

The nodes of a level are numbered across all trees. The children of the level's k-th split are 2k and 2k + 1.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from thyrofed.blobs import Blob
from thyrofed.query import SiteView
from thyrofed.settings import Strict
from thyrofed.systems.llr_rf.encoding import Encoding, Table
from thyrofed.systems.llr_rf.repeats import Repeats, bootstrap_weights, patient_keys, row_keys
from thyrofed.systems.llr_rf.steps import Floats, Indices, Part, slices

NONE = -1  # in place of a characteristic: the node is not split, or this candidate is not asked for
_CELLS = 2**17  # trees times rows in one block of work, which then stays in the processor's cache


class Planting(Strict):
    encoding: Encoding
    repeats: Repeats
    subsets: Blob  # (trees, 2): each tree's repeat, and the fold that it leaves out
    name: str  # tells this planting's bootstrap draws from another's


class Level(Strict):
    characteristics: Blob  # by node
    cuts: Blob  # a row goes right if its bin is above this


@dataclass
class _Bags:
    """For some trees, an entry for each drawn row that has not yet reached a leaf."""

    nodes: NDArray[np.int32]
    rows: NDArray[np.int32]
    weights: NDArray[np.uint8]
    # The same for a patient's entries in one node. The entry with this index is counted for all of them.
    speakers: NDArray[np.int32]

    def descend(self, level: Level, children: NDArray[np.int32], codes: NDArray[np.uint8]) -> "_Bags":
        tested = level.characteristics.array[self.nodes]
        going = np.flatnonzero(tested != NONE)
        nodes, rows = self.nodes[going], self.rows[going]
        right = codes.ravel()[rows * codes.shape[1] + tested[going]] > level.cuts.array[nodes]
        speakers = _last_alike(2 * self.speakers[going] + right)
        return _Bags(children[nodes] + right, rows, self.weights[going], speakers)


def _last_alike(keys: NDArray[np.integer]) -> NDArray[np.int32]:
    last = np.empty(keys.max(initial=0) + 1, np.int32)
    last[keys] = np.arange(len(keys), dtype=np.int32)
    return np.asarray(last[keys])


@dataclass
class _Progress:
    """Where the rows are, so that each level costs one step. A restarted site walks down from the roots."""

    path: list[str] = field(default_factory=list)
    blocks: list[_Bags] = field(default_factory=list)

    def reach(self, site: SiteView, planting: Planting, levels: tuple[Level, ...]) -> list[_Bags]:
        path = [part.model_dump_json() for part in (planting, *levels)]
        known, self.path = self.path, []  # until the blocks agree with it again
        if not known or path[: len(known)] != known:
            known, self.blocks = path[:1], list(_draw(site, planting))
        codes = Table.at(site, planting.encoding).codes
        for level in levels[len(known) - 1 :]:
            children = 2 * np.cumsum(level.characteristics.array != NONE, dtype=np.int32) - 2
            self.blocks = [block.descend(level, children, codes) for block in self.blocks]
        self.path = path
        return self.blocks


def _draw(site: SiteView, planting: Planting) -> Iterator[_Bags]:
    order, keys = np.argsort(row_keys(site)).astype(np.int32), patient_keys(site)
    patients = site.patients[order]
    for block in slices(len(planting.subsets.array), len(order), _CELLS):
        weights = bootstrap_weights(keys, planting.name, np.arange(block.start, block.stop))[:, patients]
        weights *= planting.repeats.fitting(site, *planting.subsets.array[block].T)[:, order]
        trees, places = np.nonzero(weights)
        speakers = _last_alike(trees * len(keys) + patients[places])
        yield _Bags((trees + block.start).astype(np.int32), order[places], weights[trees, places], speakers)


class _InNodes(Part):
    """The answer runs through the nodes, each node's candidates, and each candidate's bins."""

    planting: Planting
    levels: tuple[Level, ...]
    first: int  # the number of the first node that is asked about
    candidates: Blob  # (nodes, mtry): the characteristics drawn for each

    @cached_property
    def widths(self) -> Indices:
        widths: Indices = np.append(self.planting.encoding.bins, 0)[self.candidates.array]
        return widths

    def _cells(self, site: SiteView, speakers_only: bool) -> Iterator[tuple[_Bags, Indices, Indices]]:
        """Blocks of entries, which of them count, and the place in the answer of each one's bin."""
        candidates = self.candidates.array
        offsets = (self.widths.cumsum() - self.widths.ravel()).reshape(candidates.shape)
        codes = Table.at(site, self.planting.encoding).codes
        for block in site.keep("trees", _Progress).reach(site, self.planting, self.levels):
            asked = (block.nodes >= self.first) & (block.nodes < self.first + len(candidates))
            if speakers_only:
                asked &= block.speakers == np.arange(len(asked))
            entries = np.flatnonzero(asked)
            nodes = (block.nodes[entries] - self.first) * np.intp(candidates.shape[1])
            rows = block.rows[entries] * np.intp(codes.shape[1])
            for slot in range(candidates.shape[1]):
                tested = candidates.ravel()[slot:][nodes]
                if len(used := np.flatnonzero(tested != NONE)):
                    bins = codes.ravel()[rows[used] + tested[used]]
                    yield block, entries[used], offsets.ravel()[slot:][nodes[used]] + bins


def _add(total: Floats, cells: NDArray[np.integer], weights: NDArray[np.uint8] | None = None) -> None:
    lowest = cells.min()
    counts = np.bincount(cells - lowest, weights)
    total[lowest : lowest + len(counts)] += counts


class NodePatients(_InNodes):
    """A patient counts once in a node, with one of their nodules, so merging bins never counts one twice."""

    name = "llr_rf_node_patients"
    leaves = "how many patients fall in each bin of the candidate splits of trees, whatever their labels"

    @property
    def shape(self) -> tuple[int, ...]:
        return (int(self.widths.sum()),)

    def answer(self, site: SiteView) -> Floats:
        total = np.zeros(self.shape)
        for _, _, cells in self._cells(site, speakers_only=True):
            _add(total, cells)
        return total


class NodeClasses(_InNodes):
    name = "llr_rf_node_classes"
    leaves = "benign and malignant bootstrap counts in the merged bins of the candidate splits of trees"

    starts: Blob  # for each bin, whether a merged bin begins there

    @property
    def shape(self) -> tuple[int, ...]:
        return int(np.count_nonzero(self.starts.array)), 2

    def answer(self, site: SiteView) -> Floats:
        total = np.zeros(self.shape)
        merged = np.cumsum(self.starts.array, dtype=np.int32) - 1
        for block, entries, cells in self._cells(site, speakers_only=False):
            _add(total.ravel(), 2 * merged[cells] + site.labels[block.rows[entries]], block.weights[entries])
        return total
