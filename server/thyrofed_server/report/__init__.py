"""Showing a run's results: as files for programs, a page for clinicians and a table in the terminal."""

from pathlib import Path

from thyrofed.files import write_atomically
from thyrofed.spreadsheet import write_csv
from thyrofed_server.report.files import flat_row, write_exhibits
from thyrofed_server.report.model_card import as_markdown, card
from thyrofed_server.report.page import Exhibit, render_page
from thyrofed_server.report.terminal import print_results
from thyrofed_server.report.trials import trials
from thyrofed_server.results import Results

__all__ = ["print_results", "publish", "write_report"]


def publish(results: Results, folder: Path) -> None:
    """Write results.json, and all that is made from it."""
    write_atomically(folder / "results.json", results.model_dump_json(indent=1))
    write_report(results, folder)


def write_report(results: Results, folder: Path) -> None:
    """Write report.html, results.csv, figures/, tables/, and a card beside each model that is there."""
    exhibits: list[Exhibit] = []
    write_atomically(folder / "report.html", render_page(results, exhibits))
    extra = {"unit": results.unit, "synthetic": results.synthetic}
    write_csv(folder / "results.csv", (flat_row(row) | extra for row in results.evaluations))
    write_exhibits(results, exhibits, folder)
    tried = trials(results)
    for model in [*folder.glob("model/model.json"), *folder.glob("model/without-*/model.json")]:
        if own := [trial for trial in tried if model.parent.name in ("model", f"without-{trial.held_out}")]:
            write_atomically(
                model.with_name("MODEL_CARD.md"), as_markdown(results.study.name, card(results, own))
            )
