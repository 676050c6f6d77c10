"""The table with which a run ends."""

from rich import box
from rich.console import Console
from rich.table import Table

from thyrofed.evaluation.records import Evaluation
from thyrofed.terminal import printable
from thyrofed_server.report import findings
from thyrofed_server.report.trials import Trial, trials
from thyrofed_server.report.wording import (
    SYNTHETIC,
    epsilon,
    model_name,
    p_value,
    percent,
    with_interval,
)
from thyrofed_server.results import Results


def print_results(results: Results) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    tried = trials(results)
    external = [trial for trial in tried if trial.cohort == "external"]
    if len(external) > 1:
        table = _table("Each site, held out in turn", results.unit)
        for trial in external:
            _add(table, str(trial.held_out), trial.pooled)
        console.print("", table)
    else:
        for trial in reversed(tried):
            console.print("", _trial_table(trial, results.unit))
    console.print()
    console.print(printable(findings.headline(results, tried)[0]), style="bold")
    for sentence in findings.over_centers(results):
        console.print(sentence)
    if results.privacy:
        most = max(record.epsilon for record in results.privacy)
        console.print(f"Differential privacy: epsilon at most {epsilon(most)}, for training patients only.")
    for alarm in findings.alarms(results, tried):
        console.print(printable(f"Warning: {alarm}"), style="yellow")
    if results.synthetic:
        console.print(SYNTHETIC, style="yellow")


def plain_table(title: str) -> Table:
    return Table(
        title=title,
        title_justify="left",
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
    )


def _table(title: str, unit: str) -> Table:
    table = plain_table(title)
    table.add_column("Site", overflow="fold")
    for header in (printable(unit.capitalize()), "AUC (95% CI)", "Sens.", "Spec."):
        table.add_column(header, justify="right", no_wrap=True)
    return table


def _trial_table(trial: Trial, unit: str) -> Table:
    table = _table(
        "External: held out of training" if trial.cohort == "external" else "Internal: test patients", unit
    )
    if trial.rivals:
        table.add_column("Paired p", justify="right", no_wrap=True)
    for row in trial.rows:
        _add(table, trial.name_of(row), row, style="bold" if row is trial.rows[-1] else "")
    for contest in trial.rivals:
        _add(table, f"vs {model_name(contest.theirs)}", contest.theirs, p_value(contest.test.p), style="dim")
    return table


def _add(table: Table, name: str, row: Evaluation, *more: str, style: str = "") -> None:
    figures = with_interval(row.auc, row.auc_ci), percent(row.sensitivity), percent(row.specificity)
    table.add_row(printable(name), f"{row.cases:,}", *figures, *more, style=style)
