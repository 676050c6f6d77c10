"""AdaBoost on stumps. Their weighted votes add up to one table, with an entry for each bin of each column."""

import numpy as np
from numpy.typing import NDArray

from thyrofed.blobs import Blob
from thyrofed.federation import Weights
from thyrofed.query import SiteView
from thyrofed.stats.bins import merged_numbers
from thyrofed.systems.llr_rf.encoding import Encoding, Table
from thyrofed.systems.llr_rf.repeats import Repeats
from thyrofed.systems.llr_rf.steps import Floats, Part, Steps, ask, shares


def margins(table: Floats, codes: NDArray[np.uint8]) -> Floats:
    """(repeats, rows), from a table of shape (repeats, characteristics, bins)."""
    return sum((table[:, index, bins] for index, bins in enumerate(codes.T)), np.zeros(()))


class StumpCounts(Part):
    name = "llr_rf_stump_counts"
    leaves = "how many patients each repeat has in each bin; then AdaBoost's class weights in merged bins"

    encoding: Encoding
    repeats: Repeats
    merged: Blob | None = None  # (repeats, characteristics, bins); without it, the count is label-blind
    table: Blob | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        classes = 1 if self.merged is None else 2
        return self.repeats.count, len(self.encoding.names), classes, int(self.encoding.bins.max())

    def answer(self, site: SiteView) -> Floats:
        codes = Table.at(site, self.encoding).codes
        count, _, classes, width = self.shape
        inside = self.repeats.fitting(site, np.arange(1, count + 1))
        if self.merged is None or self.table is None:
            labels = np.zeros(len(codes), bool)
            weights: Floats = inside * shares(site)
        else:
            labels = site.labels
            weights = np.exp(np.where(labels, -0.5, 0.5) * margins(self.table.array, codes)) * inside
        total = np.empty(self.shape)
        rows = (np.arange(count)[:, None] * classes + labels) * width
        for index, bins in enumerate(codes.T):
            cells = rows + (bins if self.merged is None else self.merged.array[:, index, bins])
            total[:, index] = np.bincount(cells.ravel(), weights.ravel(), total[:, index].size).reshape(
                count, classes, width
            )
        return total


def adaboost(encoding: Encoding, repeats: Repeats, rounds: int, minimum: int) -> Steps[Weights]:
    """With Breiman's coefficient, half the log odds of a stump's being right."""
    patients = yield from ask(StumpCounts(encoding=encoding, repeats=repeats))
    merged = Blob(merged_numbers(patients[:, :, 0], minimum).astype(np.uint8))
    each = np.arange(repeats.count)
    table, voice = np.zeros(merged.array.shape), np.full(repeats.count, 1e-12)
    for _ in range(rounds):
        query = StumpCounts(encoding=encoding, repeats=repeats, merged=merged, table=Blob(table.copy()))
        weights = yield from ask(query)
        below = (weights[:, :, 1] - weights[:, :, 0]).cumsum(axis=-1)
        above = below[..., -1:] - below
        # Rounded, so that equally good stumps tie however the sites' sums were rounded.
        leads = ((np.abs(below) + np.abs(above)) / weights.sum(axis=(2, 3))[..., None]).round(5)
        column, cut = np.divmod(leads.reshape(len(each), -1).argmax(axis=1), encoding.bins.max())
        say = np.arctanh(leads[each, column, cut].clip(max=0.98))
        is_above = merged.array[each, column] > cut[:, None]
        sides = np.where(is_above, above[each, column, cut, None], below[each, column, cut, None])
        table[each, column] += say[:, None] * np.sign(sides)
        voice += say
    return {"table": Blob(table / voice[:, None, None])}
