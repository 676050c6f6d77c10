"""Forest plots: rows of text, each with an estimate and its interval on one axis."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from thyrofed.evaluation.records import ALL, Comparison, Evaluation, Subgroup, Summary
from thyrofed.stats.heterogeneity import cochran, logit_auc
from thyrofed.stats.normal import Interval
from thyrofed.subgroups import level_order, parse
from thyrofed_server.report import wording as say
from thyrofed_server.report.charts import INK, SLATE, Axis, axis
from thyrofed_server.report.findings import constant_answer
from thyrofed_server.report.trials import Trial
from thyrofed_server.results import Results


@dataclass(frozen=True)
class Row:
    cells: Sequence[str]  # before the plot; the first is the row's name
    value: float | None = None
    interval: Interval | None = None  # without a value, it is drawn as a bar
    colour: str = INK
    summary: bool = False  # drawn as a diamond
    more: Sequence[str] = ()  # after the plot and the estimate
    heading: bool = False


@dataclass(frozen=True)
class Forest:
    title: str
    axis: Axis
    columns: Sequence[str]
    rows: Sequence[Row]
    reference: float = 0.5
    more: Sequence[str] = ()
    interval_name: str = "95% CI"

    def estimate(self, row: Row) -> str:
        if row.value is None and row.interval:
            return say.span(row.interval, signs=self.reference == 0)
        return say.with_interval(row.value, row.interval, signs=self.reference == 0)

    def texts(self, row: Row) -> list[str]:
        """A text for every column."""
        before = [*row.cells, *[""] * (len(self.columns) - len(row.cells))]
        more = [*row.more, *[""] * (len(self.more) - len(row.more))]
        return [*before, "" if row.heading else self.estimate(row), *more]

    @property
    def headers(self) -> list[str]:
        return [*self.columns, f"{self.axis.label} ({self.interval_name})", *self.more]


def reach(rows: Sequence[Row]) -> list[float]:
    return [end for row in rows for end in row.interval or [row.value] if end is not None]


def of_aucs(title: str, columns: Sequence[str], rows: Sequence[Row], more: Sequence[str] = ()) -> Forest:
    """From chance, or the lowest interval, to 1."""
    return Forest(title, axis("AUC", [0.5, 1, *reach(rows)]), columns, rows, more=more)


def of_differences(title: str, columns: Sequence[str], rows: Sequence[Row], more: Sequence[str]) -> Forest:
    return Forest(title, axis("Difference", [-0.01, 0.01, *reach(rows)], most=4), columns, rows, 0, more)


def summary_rows(summary: Summary | None) -> list[Row]:
    if summary is None:
        return []
    name = f"Random effects ({summary.centers}\xa0centers, I²\xa0{say.percent(summary.i_squared)})"
    rows = [Row((name,), summary.estimate, summary.ci, summary=True)]
    if summary.prediction:
        rows.append(Row(("A new center (prediction)",), None, summary.prediction, SLATE))
    return rows


def by_site(
    results: Results, trials: Sequence[Trial], colours: Mapping[str, str], summary: Summary | None
) -> Forest:
    rows = []
    for cohort, heading in say.COHORTS.items():
        own = [
            Row(
                (
                    trial.name_of(row),
                    *(map(say.cell, (row.patients, row.cases, row.positives)) if row.cases else ()),
                ),
                row.auc,
                row.auc_ci,
                colours.get(row.site, INK),
                summary=row.site == ALL and bool(trial.sites),
            )
            for trial in trials
            for row in trial.rows
            if trial.cohort == cohort
        ]
        if own:
            rows += [
                Row((heading,), heading=True),
                *own,
                *summary_rows(summary if cohort == "external" else None),
            ]
    return of_aucs("AUC by center", ("Site", "Patients", results.unit.capitalize(), "Positive"), rows)


def rivals(trial: Trial, colours: Mapping[str, str]) -> Forest:
    def row(figures: Evaluation, test: Comparison | None) -> Row:
        name = say.model_name(figures) + (
            " (constant prediction)" if test and constant_answer(figures) else ""
        )
        cells = name, *map(say.percent, (figures.sensitivity, figures.specificity))
        if test is None:
            return Row(cells, figures.auc, figures.auc_ci, summary=True)
        more = say.with_interval(test.difference, test.difference_ci, signs=True), say.p_value(test.p)
        colour = colours.get(figures.arm.removeprefix("local:"), SLATE)
        return Row(cells, figures.auc, figures.auc_ci, colour, more=more)

    rows = [row(trial.pooled, None), *(row(contest.theirs, contest.test) for contest in trial.rivals)]
    columns = ("Model", "Sens.", "Spec.")
    return of_aucs("Against other models, on the same patients", columns, rows, ("Federated minus this", "p"))


def subgroups(results: Results, cohort: str) -> Forest | None:
    rows = []
    for column, _ in map(parse, results.study.subgroups):
        levels = [
            row for row in results.subgroups if (row.cohort, row.site, row.column) == (cohort, ALL, column)
        ]
        remark = _between(levels) if levels else ": no site could give figures"
        rows.append(Row((column + remark,), heading=True))
        for row in sorted(levels, key=lambda row: level_order(row.level)):
            counts = map(say.cell, (row.sites, row.cases, row.positives))
            shares = say.percent(row.sensitivity), say.percent(row.specificity)
            rows.append(Row((row.level, *counts), row.auc, row.auc_ci, more=shares))
    title = f"Subgroups of the {'held-out' if cohort == 'external' else 'test'} patients"
    columns = ("Subgroup", "Sites", results.unit.capitalize(), "Positive")
    return of_aucs(title, columns, rows, ("Sens.", "Spec.")) if not all(row.heading for row in rows) else None


def _between(levels: Sequence[Subgroup]) -> str:
    estimates = [
        logit_auc(row.auc, row.auc_se, row.positives * (row.cases - row.positives))
        for row in levels
        if row.auc is not None and row.auc_se is not None
    ]
    found = cochran(estimates)
    return f" (p {say.p_value(found[1])} for a difference)" if found else ""
