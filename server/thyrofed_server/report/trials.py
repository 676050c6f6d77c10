"""The flat records of a run, sorted into the cohorts on which its model was tried."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter

from thyrofed.evaluation.records import (
    ALL,
    CohortName,
    Comparison,
    Curves,
    Evaluation,
    Heterogeneity,
    Subject,
)
from thyrofed_server.results import Results

_judged = attrgetter("arm", "model", "held_out", "cohort")


@dataclass(frozen=True)
class Contest:
    """The study's model and another, on the same patients."""

    ours: Evaluation
    theirs: Evaluation
    test: Comparison


@dataclass(frozen=True)
class Trial:
    """The study's model on one cohort. With `held_out: each`, every rotation has a model of its own."""

    held_out: str | None
    cohort: CohortName
    pooled: Evaluation
    sites: list[Evaluation]
    omitted: list[str]
    curves: dict[str, Curves]  # by site, the pool included
    heterogeneity: Heterogeneity | None
    rivals: list[Contest]  # its own members, and the other arms' final models, on the whole cohort
    at_home: list[Contest]  # each site's own model, on that site's patients

    @property
    def rows(self) -> list[Evaluation]:
        """The sites and then their pool, which is left out where it would repeat the only site."""
        return self.sites if len(self.sites) == 1 else [*self.sites, self.pooled]

    def name_of(self, row: Evaluation) -> str:
        if row.site != ALL:
            return row.site
        return "All sites" if self.sites else ", ".join(self.omitted)


def trials(results: Results) -> list[Trial]:
    """External cohorts come first: they are the harder test."""
    cohorts = defaultdict(list)
    for row in results.evaluations:
        cohorts[row.held_out, row.cohort].append(row)
    found = [_trial(results, rows) for rows in cohorts.values()]
    return sorted(
        found, key=lambda trial: (trial.cohort != "external", numbers_in_order(trial.held_out or ""))
    )


@dataclass(frozen=True)
class Center:
    """One site's own figures for the study's model."""

    label: str
    row: Evaluation
    curves: Curves


def centers(tried: Sequence[Trial]) -> list[Center]:
    """Each site once: as held out if it ever was, and else on its test patients."""
    rotating = len({trial.held_out for trial in tried}) > 1
    shown = [trial for trial in tried if trial.cohort == "external" or not rotating]
    mixed = len({trial.cohort for trial in shown}) > 1
    return [
        Center(row.site + " (held out)" * (mixed and trial.cohort == "external"), row, trial.curves[row.site])
        for trial in shown
        for row in trial.sites
    ]


def numbers_in_order(name: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(9), name)


def _trial(results: Results, rows: list[Evaluation]) -> Trial:
    first, subject = rows[0], _judged(rows[0])

    def ours(record: Subject) -> bool:
        return _judged(record) == subject

    by_key = {(row.arm, row.model, row.site): row for row in rows}
    contests = [
        Contest(
            by_key[test.arm, test.model, test.site], by_key[test.other_arm, test.other_model, test.site], test
        )
        for test in filter(ours, results.comparisons)
    ]
    return Trial(
        held_out=first.held_out,
        cohort=first.cohort,
        pooled=by_key[first.arm, first.model, ALL],
        sites=sorted(
            (row for row in rows if ours(row) and row.site != ALL), key=lambda row: numbers_in_order(row.site)
        ),
        omitted=[
            each.site
            for each in results.omissions
            if (each.held_out, each.cohort) == (first.held_out, first.cohort)
        ],
        curves={curves.site: curves for curves in results.curves if ours(curves)},
        heterogeneity=next(filter(ours, results.heterogeneity), None),
        rivals=[
            contest
            for contest in contests
            if contest.theirs.site == ALL
            and (contest.theirs.arm == first.arm or contest.theirs.model == first.model)
        ],
        at_home=[
            contest
            for contest in contests
            if (contest.theirs.arm, contest.theirs.model) == (f"local:{contest.theirs.site}", first.model)
        ],
    )
