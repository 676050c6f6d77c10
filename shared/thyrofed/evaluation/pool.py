"""Figures over all sites together, from masked sums."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from thyrofed.blobs import Blob
from thyrofed.evaluation.figures import CURVE_BINS, Figures, coarsen
from thyrofed.evaluation.grid import score_bins
from thyrofed.evaluation.queries import ClassCounts, ErrorSums, Evaluated, ScoreHistogram
from thyrofed.federation import Federation, TooFewPatients
from thyrofed.model import Model
from thyrofed.query import Query
from thyrofed.stats.auc import Floats, areas
from thyrofed.stats.bins import Counts, Edges
from thyrofed.stats.proportions import Confusion

Found = TypeVar("Found")


class Pool:
    """A series of sums that build on each other, which the federation takes from the same sites."""

    def __init__(self, fed: Federation, group: Evaluated, models: Sequence[Model]) -> None:
        self._fed, self._group, self._models = fed, group, tuple(models)
        self._patients = 0

    def _sum(self, query: Query) -> Floats:
        return self._fed.sum(query).values

    def _histograms(self, edges: list[Edges]) -> tuple[Sequence[Counts], int]:
        total = self._sum(ScoreHistogram(group=self._group, models=self._models, edges=_blobs(edges)))
        self._patients = int(total[-1])
        return _by_model(total[:-1], edges), self._patients

    def bins(self) -> tuple[list[Edges], list[Floats]]:
        """For each model, the edges of its merged bins and the `bin_sums` in them."""
        thresholds = [model.threshold for model in self._models]
        edges = score_bins(self._histograms, thresholds, self._fed.min_patients)
        total = self._sum(ClassCounts(group=self._group, models=self._models, edges=_blobs(edges)))
        return edges, _by_model(total.reshape(3, -1), edges)

    def figures(self) -> list[Figures]:
        edges, sums = self.bins()
        counts = [each[:2] for each in sums]
        total = self._sum(
            ErrorSums(group=self._group, models=self._models, edges=_blobs(edges), counts=_blobs(counts))
        )
        errors, products = np.split(total, [-3 * (2 * len(counts) + 1)])
        errors, products = errors.reshape(len(counts), -1), products.reshape(-1, 3)
        return [
            Figures(
                self._patients,
                area,
                Confusion.from_sums(error[:-1].reshape(-1, 4)),
                float(error[-1]),
                coarsen(bins, CURVE_BINS),
            )
            for area, error, bins in zip(areas(counts, products), errors, sums, strict=True)
        ]


def pooled(
    find: Callable[[Pool], Found], fed: Federation, group: Evaluated, models: Sequence[Model]
) -> Found | None:
    """None if too few sites have enough patients."""
    try:
        return find(Pool(fed, group, models))
    except TooFewPatients:
        return None


def _blobs(arrays: Sequence[Floats]) -> tuple[Blob, ...]:
    return tuple(map(Blob, arrays))


def _by_model(joined: Floats, edges: Sequence[Edges]) -> list[Floats]:
    return np.split(joined, np.cumsum([len(each) + 1 for each in edges])[:-1], axis=-1)
