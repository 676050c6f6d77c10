"""A plan's files: results.json, and the page, figures and tables that are made from it."""

from collections.abc import Iterable
from pathlib import Path

from thyrofed.files import write_atomically
from thyrofed.plan import shown
from thyrofed.settings import Strict
from thyrofed.spreadsheet import write_csv
from thyrofed_server.plans import exhibits, findings
from thyrofed_server.plans.results import PlanResults, Spread
from thyrofed_server.report.files import flat_row, write_figure
from thyrofed_server.report.page import environment

TABLES = {"validation": "scores", "over-seeds": "over_seeds", "over-centers": "over_centers", "runs": "runs"}


def publish_plan(results: PlanResults, folder: Path) -> None:
    write_atomically(folder / "results.json", results.model_dump_json(indent=1))
    write_plan_report(results, folder)


def write_plan_report(results: PlanResults, folder: Path) -> None:
    figures = {
        "arms": exhibits.chosen(results),
        "validation": exhibits.validation(results),
        "validation-pooled": exhibits.validation(results, "pooled"),
        "search": exhibits.progress(results),
        "privacy": exhibits.privacy(results),
    }
    # An earlier plan in this folder may have left some that no longer hold.
    for name, figure in figures.items():
        path = folder / "figures" / f"{name}.svg"
        write_figure(path, figure, synthetic=results.synthetic) if figure else path.unlink(missing_ok=True)
    paths = {folder / "tables" / f"{name}.csv": field for name, field in TABLES.items()}
    for path, field in (paths | {folder / "results.csv": "evaluations"}).items():
        extra = {"unit": results.unit, "synthetic": results.synthetic}
        rows = [row | extra for row in plan_rows(results, getattr(results, field))]
        write_csv(path, rows) if rows or field == "evaluations" else path.unlink(missing_ok=True)
    page = environment("thyrofed_server.plans").get_template("plan.html")
    write_atomically(
        folder / "report.html",
        page.render(results=results, figures=figures, exhibits=exhibits, told=findings),
    )


def plan_rows(results: PlanResults, records: Iterable[Strict]) -> list[dict[str, object]]:
    """Flat, with a column for each swept key and for each part of a spread."""
    rows = []
    for record in records:
        fields = flat_row(record)
        setting = results.by_id.get(str(fields.get("setting") or fields.get("id")))
        row: dict[str, object] = {
            # A swept `model` or `held_out` must not hide the record's own.
            f"sweep.{key}" if key in fields else key: shown(value)
            if isinstance(value, list | dict)
            else value
            for key, value in (setting.values if setting else {}).items()
        }
        spreads = [
            key for key, field in type(record).model_fields.items() if field.annotation == Spread | None
        ]
        for key, value in fields.items():
            if key in spreads:
                row |= {f"{key}_{part}": getattr(value, part, None) for part in Spread.model_fields}
            elif not isinstance(value, dict):
                row[key] = value
        rows.append(row)
    return rows
