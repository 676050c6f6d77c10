"""The summary with which a plan ends."""

from pathlib import Path

from rich.console import Console

from thyrofed.terminal import printable
from thyrofed_server.plans import findings
from thyrofed_server.plans.exhibits import headlines, place_of, with_sd
from thyrofed_server.plans.results import PlanResults, mean_of
from thyrofed_server.report.terminal import plain_table
from thyrofed_server.report.wording import COHORTS, SYNTHETIC, arm_name, percent

MOST_WARNINGS = 5


def print_plan(results: PlanResults, folder: Path) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    console.print()
    for sentence in findings.choices(results):
        console.print(printable(sentence))
    for cohort, title in reversed(COHORTS.items()):
        table = plain_table(title)
        table.add_column("Model", overflow="fold")
        for header in ("AUC ± SD" if len(results.seeds) > 1 else "AUC", "Sens.", "Spec."):
            table.add_column(header, justify="right", no_wrap=True)
        for row in headlines(results):
            if row.cohort == cohort:
                shares = (percent(mean_of(spread)) for spread in (row.sensitivity, row.specificity))
                name = ", ".join(filter(None, [arm_name(row.arm), place_of(results, row)]))
                table.add_row(printable(name), with_sd(row.auc), *shares)
        if table.rows:
            console.print("", table)
    console.print()
    console.print(printable(findings.headline(results)), style="bold")
    if warning := findings.privacy_warning(results):
        console.print(warning)
    for note in results.notes[:MOST_WARNINGS]:
        console.print(printable(f"Warning: {note}"), style="yellow")
    if len(results.notes) > MOST_WARNINGS:
        console.print(f"The report has {len(results.notes) - MOST_WARNINGS} more warnings.", style="yellow")
    if results.synthetic:
        console.print(SYNTHETIC, style="yellow")
    print(f"Report: {folder / 'report.html'}")
