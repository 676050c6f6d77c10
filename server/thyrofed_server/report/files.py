"""Figures as SVG and tables as CSV, for a paper."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from thyrofed.files import write_atomically
from thyrofed.sections import Cell, Section
from thyrofed.settings import Strict
from thyrofed.spreadsheet import write_csv
from thyrofed_server.report.charts import Chart
from thyrofed_server.report.cohorts import Diagram
from thyrofed_server.report.forests import Forest
from thyrofed_server.report.page import Exhibit, environment
from thyrofed_server.results import Results

_INTERVALS = ("_ci", "prediction")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f]")


def write_figure(path: Path, figure: Chart | Forest | Diagram, *, synthetic: bool = False) -> None:
    kind = type(figure).__name__.lower()
    drawn = environment().get_template("figure.svg").render(kind=kind, figure=figure, synthetic=synthetic)
    write_atomically(path, _NOT_XML.sub(" ", drawn))


def write_table(path: Path, table: Section | Forest) -> None:
    rows: Sequence[Sequence[Cell]]
    if isinstance(table, Forest):
        headers, rows = table.headers, [table.texts(row) for row in table.rows]
    else:
        headers, rows = list(table.columns), table.rows
    keys = [name + " " * headers[:index].count(name) for index, name in enumerate(headers)]
    write_csv(path, (dict(zip(keys, row, strict=False)) for row in rows), keys)


def flat_row(record: Strict) -> dict[str, object]:
    """Each interval becomes two columns."""
    row = {}
    for key, value in record:
        if f"_{key}".endswith(_INTERVALS):
            row[f"{key}_low"], row[f"{key}_high"] = value or (None, None)
        else:
            row[key] = value
    return row


def write_exhibits(results: Results, exhibits: Iterable[Exhibit], folder: Path) -> None:
    """All that the page shows, as it shows it, and the records behind it in full precision."""
    for name, exhibit in _named(exhibits):
        shown = exhibit.shown
        if not isinstance(shown, Section):
            titled = replace(shown, title=", ".join(filter(None, (exhibit.name, exhibit.folder))))
            write_figure(folder / "figures" / f"{name}.svg", titled, synthetic=results.synthetic)
        if isinstance(shown, Section | Forest):
            write_table(folder / "tables" / f"{name}.csv", shown)
    for name in ("comparisons", "summaries", "subgroups", "models", "traits", "privacy"):
        if records := getattr(results, name):
            rows = (flat_row(record) | {"synthetic": results.synthetic} for record in records)
            write_csv(folder / "tables" / "records" / f"{name}.csv", rows)


def _named(exhibits: Iterable[Exhibit]) -> Iterator[tuple[str, Exhibit]]:
    taken: set[str] = set()
    for exhibit in exhibits:
        stem = name = "/".join(map(_slug, filter(None, (exhibit.folder, exhibit.name))))
        while name in taken:
            name = f"{stem}-{len(taken)}"
        taken.add(name)
        yield name, exhibit


def _slug(title: str) -> str:
    words = re.sub(r"\W+", "-", title.lower().replace("'", ""))
    return words.encode()[:120].decode(errors="ignore").strip("-") or "table"
