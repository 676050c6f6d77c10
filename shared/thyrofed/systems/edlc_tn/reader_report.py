"""The reader study's tables in the report."""

from collections.abc import Iterator
from functools import reduce
from itertools import combinations
from operator import add

import numpy as np

from thyrofed.evaluation.records import ALL
from thyrofed.query import OwnAnswers
from thyrofed.sections import Cell, Section, worded
from thyrofed.stats.proportions import Confusion
from thyrofed.systems.edlc_tn.agreement import icc, kappa
from thyrofed.systems.edlc_tn.moments import estimate
from thyrofed.systems.edlc_tn.reader_study import PANEL_ROWS, PREFIX, Readings

_FIGURES = ("accuracy", "sensitivity", "specificity")
_COLUMNS = (
    *("Site", "Who", "Images", "Accuracy", "95% interval", "Sensitivity", "Specificity"),
    *("Accuracy less the model's", "Its 95% interval"),
)
_TEXT = (
    "A reader is judged on the images that they read, and the panel on those that all of them read. A tie "
    "among the readers is a yes; with the model as one more voter, the model decides a tie. The difference "
    "in accuracy is paired, on the same images. Sites are added up if their readers have the same numbers."
)
_AGREEMENT = (
    "Cohen's kappa of each pair, and the intraclass correlation ICC(2,1) of all. Intervals allow for several "
    "images of one patient."
)


def reader_sections(cohort: str, answers: OwnAnswers) -> list[Section]:
    """From the sites' answers to `ReaderSums`. None if no site has readers."""
    every = {site: Readings.from_array(answers[site]) for site in sorted(answers)}
    sites = {site: own for site, own in every.items() if own.numbers}
    notes = [
        f"{site} has {own.unreadable} {PREFIX}* column(s) with more than yes and no in them, which are left "
        "out."
        for site, own in every.items()
        if own.unreadable
    ]
    notes += [
        f"Some reader at {site} read fewer patients than its min_patients, and is left out."
        for site, own in sites.items()
        if not own.confusions[: len(own.numbers), 0].any(axis=1).all()
    ]
    if len(sites) > 1 and len({own.numbers for own in sites.values()}) == 1:
        sites[ALL] = reduce(add, sites.values())
    figures = tuple((site, *row) for site, own in sites.items() for row in _figures(own))
    agreement = tuple((site, *row) for site, own in sites.items() for row in _agreement(own))
    text = " ".join([_TEXT] * bool(figures) + notes)
    sections = [Section(title=f"Readers and the model: {cohort}", text=text, columns=_COLUMNS, rows=figures)]
    if agreement:
        columns = ("Site", "Figure", "Images", "Value", "95% interval")
        title = f"Agreement between readers: {cohort}"
        sections.append(Section(title=title, text=_AGREEMENT, columns=columns, rows=agreement))
    return sections if text else []


def _figures(own: Readings) -> Iterator[tuple[Cell, ...]]:
    names = [*(f"Reader {number}" for number in own.numbers), *PANEL_ROWS]
    shares: list[list[float | None]] = []
    for name, sums, gains in zip(names, own.confusions, own.gains, strict=True):
        if name == PANEL_ROWS[0] and len(shares) > 1:
            means = [None if None in each else float(np.mean(each)) for each in zip(*shares, strict=True)]
            yield "Mean of the readers", "", means[0], "", *means[1:], "", ""
        if found := Confusion.from_sums(sums).proportions():
            shares.append([found[figure][0] if figure in found else None for figure in _FIGURES])
            gain, interval = estimate(lambda totals: totals[1] / totals[0], gains, lowest=-1)
            accuracy, *others = shares[-1]
            against = (gain, "" if name == PANEL_ROWS[-1] else worded(interval))
            yield name, int(sums[0].sum()), accuracy, worded(found["accuracy"][1]), *others, *against


def _agreement(own: Readings) -> Iterator[tuple[Cell, ...]]:
    names = [f"Kappa of readers {a} and {b}" for a, b in combinations(own.numbers, 2)]
    parts = [(name, kappa, sums) for name, sums in zip(names, own.pairs, strict=True)]
    for name, statistic, sums in [*parts, ("ICC of all readers", icc, own.panel)]:
        if sums.any():
            value, interval = estimate(statistic, sums, lowest=-1)
            yield name, int(sums[0, 1]), value, worded(interval)
