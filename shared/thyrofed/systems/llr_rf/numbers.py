"""Where a column's numbers lie, from histograms that are refined only where many patients are."""

import math

import numpy as np

from thyrofed.query import Group, SiteView
from thyrofed.systems.llr_rf.encoding import read_column
from thyrofed.systems.llr_rf.schema import MAX_MAGNITUDE, Feature, number_of
from thyrofed.systems.llr_rf.steps import Floats, Part, Steps, ask, shares

REFINEMENTS = 3
MOST_PARTS = 100

_POSITIVE = [float(f"{digit}e{power}") for power in range(-9, 12) for digit in (1, 2, 5)] + [MAX_MAGNITUDE]
COARSE_EDGES = (*(-edge for edge in reversed(_POSITIVE)), 0.0, *_POSITIVE)


class NumberCounts(Part):
    name = "llr_rf_number_counts"
    leaves = "how many patients have a column's number in each range, whatever their labels"

    feature: Feature
    edges: tuple[float, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        """A bin up to each edge, and a last one for the cells that hold words."""
        return (len(self.edges) + 1,)

    def answer(self, site: SiteView) -> Floats:
        cells = read_column(self.feature, [case.values for case in site.cases])
        filled = np.array([cell is not None for cell in cells])
        numbers = np.array([number_of(c) if isinstance(c, str) else c for c in cells], dtype=np.float64)
        bins = np.searchsorted(self.edges, numbers[filled])  # NaN sorts past the last edge
        return np.bincount(bins, shares(site)[filled], self.shape[0]).astype(np.float64)


def refine(feature: Feature, totals: Floats, group: Group, minimum: int) -> Steps[tuple[Floats, Floats]]:
    """From the totals of the coarse bins to the upper edges and the totals of fine bins that are not empty.

    A bin is cut into no more parts than hold `minimum` patients on average, so the values in a sparse tail
    stay in the coarse bins.
    """
    edges = COARSE_EDGES
    for _ in range(REFINEMENTS):
        finer = set(edges)
        for index in np.flatnonzero(totals >= 2 * minimum):
            parts = min(MOST_PARTS, int(totals[index] // minimum))
            finer.update(_round_numbers_between(edges[index - 1], edges[index], parts))
        edges = tuple(sorted(finer))
        totals = (yield from ask(NumberCounts(group=group, feature=feature, edges=edges)))[:-1]
    return np.array(edges)[totals > 0], totals[totals > 0]


def _round_numbers_between(low: float, high: float, parts: int) -> list[float]:
    """Round, so that a value that many patients share, such as 1.3, is itself an edge."""
    width = float(f"{(high - low) / parts:.6g}")
    power = math.floor(math.log10(width))
    digit = next(digit for digit in (1, 2, 5, 10) if float(f"{digit}e{power}") >= width)
    step = digit * 10.0**power
    multiples = range(math.floor(low / step), math.ceil(high / step) + 1)
    return [edge for multiple in multiples if low < (edge := float(f"{multiple * digit}e{power}")) < high]
