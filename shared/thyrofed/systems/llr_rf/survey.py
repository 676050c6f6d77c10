"""Fitting the encoding: each column's kind, bins, fill and scale, and the echogenicity ratio's cut-off."""

from dataclasses import dataclass

import numpy as np

from thyrofed.errors import InputError
from thyrofed.federation import TooFewPatients
from thyrofed.query import Group, SiteView
from thyrofed.stats.auc import class_counts
from thyrofed.stats.bins import merge_bins, regroup
from thyrofed.systems.llr_rf.encoding import Characteristic, Encoding, Table, read_column
from thyrofed.systems.llr_rf.numbers import COARSE_EDGES, NumberCounts, refine
from thyrofed.systems.llr_rf.schema import Feature
from thyrofed.systems.llr_rf.steps import Floats, Part, Steps, abreast, ask, shares
from thyrofed.systems.llr_rf.words import common_words

MAX_BINS = 32  # of a number, for trees
MAX_COLUMNS = 200


class BinCounts(Part):
    name = "llr_rf_bin_counts"
    leaves = "how many patients each category has; then benign and malignant counts in merged bins"

    characteristic: Characteristic
    labelled: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return (2, self.characteristic.bins) if self.labelled else (self.characteristic.bins,)

    def answer(self, site: SiteView) -> Floats:
        column = self.characteristic
        values = column.values(read_column(column.feature, [case.values for case in site.cases]))
        known = ~np.isnan(values)
        bins = column.bin_of(values[known])
        if self.labelled:
            return class_counts(bins, site.labels[known], column.bins)
        return np.bincount(bins, shares(site)[known], column.bins).astype(np.float64)


class Moments(Part):
    name = "llr_rf_moments"
    leaves = "each column's sum and sum of squares, and the numbers of nodules and of malignant ones"

    encoding: Encoding

    @property
    def shape(self) -> tuple[int, ...]:
        return 2, len(self.encoding.centres) + 1

    def answer(self, site: SiteView) -> Floats:
        design = Table.at(site, self.encoding).design
        sums = [len(design), *design.sum(axis=0)], [site.labels.sum(), *np.square(design).sum(axis=0)]
        return np.array(sums, dtype=np.float64)


@dataclass(frozen=True)
class Surveyed:
    characteristic: Characteristic
    finest: Characteristic  # with as many bins as `min_patients` allows, for the report's tests
    spread: float = 1.0  # roughly, so that the sums of squares suit the fixed-point format


@dataclass(frozen=True)
class Survey:
    encoding: Encoding
    finest: tuple[Characteristic, ...]
    dropped: tuple[str, ...]  # too few patients differ from the rest in these
    rows: float
    prevalence: float


def survey(features: tuple[Feature, ...], group: Group, minimum: int) -> Steps[Survey]:
    columns = yield from abreast(_column(feature, group, minimum) for feature in features)
    kept = [column for column in columns if column]
    if not kept:
        raise TooFewPatients(f"No characteristic has two values with {minimum} patients each.")
    centres: list[float] = []
    scales: list[float] = []
    for column in kept:
        width = len(column.characteristic.column_names)
        continuous = column.characteristic.is_continuous
        centres += [column.characteristic.fill if continuous else 0.0] * width
        scales += [column.spread if continuous else 1.0] * width
    if len(centres) > MAX_COLUMNS:
        raise InputError(
            f"options.features: the numbers and categories make {len(centres)} columns, and the limit is "
            f"{MAX_COLUMNS}. List fewer."
        )
    characteristics = tuple(column.characteristic for column in kept)
    rough = Encoding(characteristics=characteristics, centres=tuple(centres), scales=tuple(scales))
    sums = yield from ask(Moments(group=group, encoding=rough))
    rows, positives = sums[:, 0].tolist()
    if positives in (0, rows):
        raise TooFewPatients(f"The {group} patients all have the same label, so there is nothing to learn.")
    means, squares = sums[:, 1:] / rows
    encoding = Encoding(
        characteristics=characteristics,
        centres=(means * scales + centres).tolist(),
        scales=(np.sqrt(np.maximum(squares - means**2, 1e-12)) * scales).tolist(),
    )
    dropped = tuple(feature.name for feature, column in zip(features, columns, strict=True) if not column)
    return Survey(encoding, tuple(column.finest for column in kept), dropped, rows, positives / rows)


def _column(feature: Feature, group: Group, minimum: int) -> Steps[Surveyed | None]:
    if feature.categories:
        return (yield from _category(feature, list(feature.categories), group, minimum))
    numbers = 0.0
    if feature.kind != "category":
        totals = yield from ask(NumberCounts(group=group, feature=feature, edges=COARSE_EDGES))
        numbers, words = totals[:-1].sum(), totals[-1]
        if not words:
            number = feature.model_copy(update={"kind": "number"})
            return (yield from _number(number, totals[:-1], group, minimum))
        if words < min(numbers, minimum):
            raise _mixed(feature)
        numbers *= numbers > words
    found = yield from common_words(feature, group, minimum)
    return (yield from _category(feature, found, group, minimum, mostly_numbers=bool(numbers)))


def _mixed(feature: Feature) -> InputError:
    """Too few have the words for them to be categories. In a local arm, that skips the arm alone."""
    return TooFewPatients(
        f"column '{feature.name}' holds numbers, but some of its cells do not. Declare it in "
        f"options.features as {{name: {feature.name}, kind: number}}, and each site is told which of its "
        "cells to correct; or with kind: category, if the numbers are codes."
    )


def _number(feature: Feature, coarse: Floats, group: Group, minimum: int) -> Steps[Surveyed | None]:
    uppers, totals = yield from refine(feature, coarse, group, minimum)
    kept = merge_bins(totals, minimum)
    if not len(kept):
        return None
    median = float(uppers[np.searchsorted(totals.cumsum(), totals.sum() / 2 - 1e-4)])
    finest = Characteristic(feature=feature, edges=uppers[kept].tolist(), fill=median)
    if feature.cut:
        below = (yield from ask(BinCounts(group=group, characteristic=finest, labelled=True))).cumsum(axis=1)
        # The AUC of a test with two results is the mean of its sensitivity and its specificity.
        apart = np.abs(below[0] * below[1, -1] - below[1] * below[0, -1])[:-1]
        cut = {"edges": (finest.edges[apart.argmax()],), "is_cut": True}
        return Surveyed(finest.model_copy(update=cut), finest)
    least = float(minimum)
    while len(kept) >= MAX_BINS:
        least = least * 1.1 + 0.0123  # never a whole number, on which rounded totals could fall either way
        kept = merge_bins(totals, least)
    spread = max(uppers[kept[-1] + 1] - uppers[kept[0]], (uppers[-1] - uppers[0]) / 300)
    return Surveyed(finest.model_copy(update={"edges": tuple(uppers[kept].tolist())}), finest, float(spread))


def _category(
    feature: Feature, words: list[str], group: Group, minimum: int, mostly_numbers: bool = False
) -> Steps[Surveyed | None]:
    apart = Characteristic(feature=feature, levels=(*((word,) for word in words), ()), unlisted=len(words))
    totals = yield from ask(BinCounts(group=group, characteristic=apart, labelled=False))
    if mostly_numbers and totals[-1] > totals.sum() / 10:
        raise _mixed(feature)
    # Rare categories come first, and then the commonest, which takes them in if they are too few together.
    order = np.lexsort((-totals.round(3), totals.round(3) >= minimum))
    kept = merge_bins(totals[order], minimum)
    if not len(kept):
        return None
    groups = [
        sorted(part.tolist(), key=lambda at: -round(float(totals[at]), 3))
        for part in np.split(order, kept + 1)
    ]
    commonest = groups[regroup(totals[order], kept).round(3).argmax()]

    def arranged(groups: list[list[int]]) -> Characteristic:
        others = next(level for level, members in enumerate(groups) if len(words) in members)
        return Characteristic(
            feature=feature,
            levels=tuple(tuple(words[at] for at in members if at < len(words)) for members in groups),
            unlisted=others if totals[-1] else None,
            fill=groups.index(commonest),
        )

    counts = yield from ask(BinCounts(group=group, characteristic=arranged(groups), labelled=True))
    # In order of malignancy: the first is the paper's reference, and a tree can split the rest like a number.
    ranked = arranged([groups[at] for at in np.argsort(counts[1] / counts.sum(axis=0), kind="stable")])
    return Surveyed(ranked, ranked)
