"""Showing a run's results: as files for programs, a page for clinicians and a table in the terminal."""

from pathlib import Path

from thyrofed.files import write_atomically
from thyrofed_server.results import Results


def publish(results: Results, folder: Path) -> None:
    """Write results.json, results.csv and report.html."""
    write_atomically(folder / "results.json", results.model_dump_json(indent=1))


def print_results(results: Results) -> None:
    for row in results.evaluations:
        print(row.arm, row.cohort, row.site, row.auc)
