"""Showing a run's results: as files for programs, a page for clinicians and a table in the terminal."""

from pathlib import Path

from thyrofed.evaluation.records import Evaluation
from thyrofed.files import write_atomically
from thyrofed.spreadsheet import write_csv
from thyrofed_server.report.page import render_page
from thyrofed_server.report.terminal import print_results
from thyrofed_server.results import Results

__all__ = ["print_results", "publish", "write_report"]


def publish(results: Results, folder: Path) -> None:
    """Write results.json, results.csv and report.html."""
    write_atomically(folder / "results.json", results.model_dump_json(indent=1))
    write_report(results, folder)


def write_report(results: Results, folder: Path) -> None:
    """Write the files that are made from results.json."""
    write_atomically(folder / "report.html", render_page(results))
    rows = [
        _flat(row) | {"unit": results.unit, "synthetic": results.synthetic} for row in results.evaluations
    ]
    write_csv(folder / "results.csv", rows)


def _flat(evaluation: Evaluation) -> dict[str, object]:
    row = {}
    for key, value in evaluation:
        if key.endswith("_ci"):
            row[f"{key}_low"], row[f"{key}_high"] = value or (None, None)
        else:
            row[key] = value
    return row
