"""The study's model within each level of the columns under `subgroups`."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from thyrofed.evaluation.columns import columns_of, divide, named_row, named_rows
from thyrofed.evaluation.figures import UNDEFINED
from thyrofed.evaluation.queries import Evaluated, OnScores
from thyrofed.evaluation.records import ALL, Subgroup, Subject
from thyrofed.federation import Federation
from thyrofed.model import Model
from thyrofed.query import SiteView
from thyrofed.stats.auc import Area, Floats, exact_areas
from thyrofed.stats.proportions import Confusion, confusion_sums, wilson
from thyrofed.subgroups import MOST_CUTS, Cuts


class SiteSubgroups(OnScores):
    """The number of rows, then one for each level. Only the first model is judged: the others are named
    because the site keeps the scores of all together."""

    name: ClassVar[str] = "site-subgroups"
    leaves: ClassVar[str] = (
        "this site's own results in each subgroup of the minimum number of patients: its name, the numbers "
        "of patients and of right and wrong predictions, and the AUC"
    )
    alone: ClassVar[bool] = True

    cuts: dict[str, Annotated[Cuts, Field(min_length=1, max_length=MOST_CUTS)]]

    def answer(self, site: SiteView) -> Floats:
        scores, found, rows = self.scores(site)[0], divide(site, self.cuts), []
        for index, column in enumerate(columns_of(site.system.study)):
            for level, cases in found[column].items():
                labels, patients = site.labels[cases], np.unique(site.patients[cases], return_inverse=True)[1]
                area = exact_areas(scores[None, cases], labels, patients)[0]
                flagged = scores[cases] >= self.models[0].threshold
                confusion = Confusion.from_sums(confusion_sums(flagged, labels, patients))
                estimate = [UNDEFINED if each is None else each for each in (area.auc, area.standard_error)]
                figures = [patients.max() + 1, *estimate, area.pairs, *confusion.counts]
                rows.append(named_row(index, level, [*figures, *confusion.effective_sizes[:2]]))
        return np.array([len(rows), *np.ravel(rows)], np.float64)


def subgroups_of(
    fed: Federation,
    group: Evaluated,
    models: tuple[Model, ...],
    cuts: Mapping[str, Cuts | None],
    subject: Mapping[str, Any],
) -> Iterator[Subgroup]:
    """Each site's own."""
    numbers = {column: own for column, own in cuts.items() if own}
    answers = fed.each(SiteSubgroups(group=group, models=models, cuts=numbers))
    for site in sorted(answers):
        for column, level, figures in named_rows(answers[site][1:], list(cuts), 10):
            patients, auc, error, pairs, *counts, positives, negatives = figures
            area = Area(
                None if auc == UNDEFINED else auc, None if error == UNDEFINED else error, None, int(pairs)
            )
            key = {**subject, "site": site, "column": column, "level": level, "patients": int(patients)}
            yield _record(key, area, [int(count) for count in counts], positives, negatives)


def _record(
    key: Mapping[str, Any], area: Area, counts: Sequence[int], positives: float, negatives: float
) -> Subgroup:
    hits, misses, false_alarms, rejections = counts
    shares: dict[str, Any] = {}
    for name, right, wrong, size in (
        ("sensitivity", hits, misses, positives),
        ("specificity", rejections, false_alarms, negatives),
    ):
        if size:
            shares |= {name: right / (right + wrong), f"{name}_ci": wilson(right / (right + wrong), size)}
    return Subgroup(
        **key,
        **shares,
        cases=sum(counts),
        positives=hits + misses,
        auc=area.auc,
        auc_ci=area.interval,
        auc_se=area.standard_error,
        true_positives=hits,
        true_negatives=rejections,
        effective_positives=positives,
        effective_negatives=negatives,
    )


def over_sites(rows: Sequence[Subgroup]) -> Subgroup:
    """One level of one cohort, from its rows at single sites, which may have judged different models."""
    positives, negatives = np.array([(row.positives, row.cases - row.positives) for row in rows]).T
    hits, rejections = sum(row.true_positives for row in rows), sum(row.true_negatives for row in rows)
    counts = [hits, int(positives.sum()) - hits, int(negatives.sum()) - rejections, rejections]
    key = {name: getattr(rows[0], name) for name in (*Subject.model_fields, "column", "level")}
    key |= {"site": ALL, "sites": len(rows), "patients": sum(row.patients for row in rows)}
    return _record(
        key,
        _within_sites([row for row in rows if row.auc is not None]),
        counts,
        _effective(positives, [row.effective_positives for row in rows]),
        _effective(negatives, [row.effective_negatives for row in rows]),
    )


def _effective(cases: Floats, sizes: Sequence[float]) -> float:
    variance = sum(float(count) ** 2 / size for count, size in zip(cases, sizes, strict=True) if size)
    return float(cases.sum()) ** 2 / variance if variance else 0.0


def _within_sites(rows: Sequence[Subgroup]) -> Area:
    """Van Elteren's stratified estimate: a site weighs as the product of its classes over their sum."""
    if not rows:
        return Area(None, None, None, 0)
    weights = np.array([row.positives * (row.cases - row.positives) / row.cases for row in rows])
    aucs = np.array([row.auc for row in rows], np.float64)
    auc = float(np.clip(np.average(aucs, weights=weights), aucs.min(), aucs.max()))
    pairs = [min(row.effective_positives, row.effective_negatives) for row in rows]
    # Where a small site's own error is 0 or undefined, the largest that an AUC can have stands in.
    variances = [(row.auc_se or 0) ** 2 or auc * (1 - auc) / n for row, n in zip(rows, pairs, strict=True)]
    error = math.sqrt(weights**2 @ variances) / float(weights.sum())
    return Area(auc, error if sum(pairs) >= 2 else None, None, int(sum(pairs)))
