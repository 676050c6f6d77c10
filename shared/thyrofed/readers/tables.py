"""Tables the way people save them. Every cell stays text, so that 007 and 07 remain two patients."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from thyrofed.readers import Unreadable
from thyrofed.readers.cells import IDENTIFIERS, LABEL_COLUMNS, is_missing, plain, word
from thyrofed.readers.grids import Grid, read_grids
from thyrofed.settings import suggest

SUFFIXES = frozenset({".csv", ".tsv", ".txt", ".data", ".xlsx", ".xlsm", ".xls"})

Words = Mapping[str, Mapping[str, str | None]]  # column -> their word -> ours, or None for "missing"

_WITH_COMMA = re.compile(r"[+-]?(\d*|\d{1,3}(\.\d{3})+),\d+([eE][+-]?\d+)?")
_WITH_POINT = re.compile(r"[+-]?(\d*|\d{1,3}(,\d{3})+)\.\d+")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_SPACED_THOUSANDS = re.compile(r"[+-]?\d{1,3}([ '’]\d{3})+([.,]\d+)?")
_SUMMARY = re.compile(r"((grand )?totals?|sum|summe|gesamt|mean|average|合计|总计):?")
_TITLE_ROWS = 30


@dataclass(frozen=True)
class Row:
    number: int  # the line of the file, or the row of the sheet
    cells: Mapping[str, str]  # by column, as written
    problem: str | None = None  # why the row cannot be taken for a case


@dataclass(frozen=True)
class Table:
    path: Path
    columns: tuple[str, ...]  # lower case, trimmed; a repeated name is numbered: "size", "size (2)"
    rows: Sequence[Row]
    decimal_mark: str | None = None  # as the table's own numbers show it; decides what 1,234 means

    def values(self, row: Row, words: Words | None = None) -> dict[str, str]:
        """A row as `Case.values`: its filled cells, in our words, with decimal points."""
        values = {}
        for column, written in row.cells.items():
            text = _cleaned(written, column, self.decimal_mark)
            if words and column in words:
                text = words[column].get(word(written), text) or ""
            if text:
                values[column] = text
        return values

    def require(self, column: str, remedy: str = "") -> None:
        if column not in self.columns:
            advice = f"{suggest(column, list(self.columns))} {remedy}".strip()
            raise Unreadable(self.path, f"There is no column '{column}'.", advice)

    def renamed(self, columns: Mapping[str, str]) -> "Table":
        """`columns` maps our names to the table's own. A column that had one of our names gives way."""
        for theirs in columns.values():
            self.require(theirs)
        kept = {name: name for name in self.columns if name not in columns and name not in columns.values()}
        names = dict(columns) | kept
        for ours, theirs in names.items():
            twin = f"{theirs} (2)"
            decisive = ours not in columns and (ours in IDENTIFIERS or ours in LABEL_COLUMNS)
            if decisive and twin in kept and any(row.cells[theirs] != row.cells[twin] for row in self.rows):
                remedy = (
                    f"Rename one, or choose with `columns: {{{ours}: {theirs}}}` or `{{{ours}: {twin}}}`."
                )
                raise Unreadable(self.path, f"Two columns are called '{theirs}', and they differ.", remedy)
        rows = [
            replace(row, cells={ours: row.cells[theirs] for ours, theirs in names.items()})
            for row in self.rows
        ]
        return replace(self, columns=tuple(names), rows=rows)


@lru_cache(2**16)  # cells repeat
def _cleaned(written: str, column: str, decimal_mark: str | None) -> str:
    # Full-width digits and no-break spaces become plain ones, though not in a file's name.
    text = written if column in ("image", "annotation") else unicodedata.normalize("NFKC", written)
    if is_missing(text):
        return ""
    if column in IDENTIFIERS:
        return text
    number = text.replace("−", "-")
    if _SPACED_THOUSANDS.fullmatch(number):
        return re.sub("[ '’]", "", number).replace(",", ".")
    if _MAYBE_THOUSANDS.fullmatch(number):
        if decimal_mark is None:  # 1,234 stays as it is, and whoever needs a number refuses it
            return number
        return number.replace(",", ".") if decimal_mark in number else re.sub("[.,]", "", number)
    if _WITH_COMMA.fullmatch(number):
        return number.replace(".", "").replace(",", ".")
    return number.replace(",", "") if _WITH_POINT.fullmatch(number) or number[1:].isdigit() else text


def read_table(
    path: Path,
    *,
    expect: Collection[str] = ("patient", "image"),
    names: Sequence[str] = (),
    skip_rows: int = 0,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Table:
    """The header is the first row with most of the `expect`ed names; failing that, the first wide row.

    `names` are for a file with no header. `skip_rows` are further header rows below the first.
    """
    grids = [grid for grid in read_grids(path, sheet, encoding) if grid]
    if not grids:
        raise Unreadable(path, "The table is empty.", "Check that it is the right file.")
    if names:
        header, body = list(names), grids[0]
        if (width := Counter(len(cells) for _, cells in body).most_common(1)[0][0]) != len(names):
            raise Unreadable(
                path, f"The table has {width} columns.", f"`names` lists {len(names)}; name each."
            )
    else:
        found = [(*_find_header(grid, expect), grid) for grid in grids]
        matches, place, grid = max(found, key=lambda candidate: (candidate[0], len(candidate[2])))
        if matches and sum(other[0] == matches for other in found) > 1:
            raise Unreadable(
                path, "Several sheets have these columns.", "Name one with `sheet:`, or save it alone."
            )
        header, body = grid[place][1], grid[place + 1 :]
    return _under_header(path, header, body[skip_rows:])


def _under_header(path: Path, header: list[str], body: Grid) -> Table:
    width = max(place for place, name in enumerate(header) if name) + 1
    body = [(number, cells) for number, cells in body if cells[:width] != header[:width]]  # pasted exports
    # A remark typed beside the table has an empty header. A cell with no header at all was pushed there.
    whole = [cells for _, cells in body if len(cells) == len(header)]
    places = [place for place, name in enumerate(header) if name or any(cells[place] for cells in whole)]
    columns = _unique([plain(header[place]) or f"column {place + 1}" for place in places])
    rows = []
    for number, cells in body:
        problem = None
        if len(cells) > len(header) and any(cells[width:]):
            problem = f"The row has more cells than the {width} columns. Quote cells that hold the separator."
        elif number >= body[-3:][0][0] and _SUMMARY.fullmatch(plain(next(filter(None, cells)))):
            problem = "The row sums up the others, and is no case."
        padded = cells + [""] * len(header)
        rows.append(
            Row(number, dict(zip(columns, (padded[place] for place in places), strict=True)), problem)
        )
    return Table(path, columns, rows, _decimal_mark(rows))


def _find_header(grid: Grid, expect: Collection[str]) -> tuple[int, int]:
    top = [cells for _, cells in grid[:_TITLE_ROWS]]
    matches = [len(set(expect) & set(map(plain, cells))) for cells in top]
    filled = [sum(map(bool, cells)) for cells in top]
    if max(matches):
        return max(matches), max(range(len(top)), key=lambda place: (matches[place], filled[place]))
    return 0, next(place for place, count in enumerate(filled) if count > 0.6 * max(filled))


def _unique(names: list[str]) -> tuple[str, ...]:
    unique: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for name in names:
        numbered = name
        while numbered in unique:
            repeats[name] += 1
            numbered = f"{name} ({repeats[name] + 1})"
        unique[numbered] = None
    return tuple(unique)


def _decimal_mark(rows: Sequence[Row]) -> str | None:
    texts = {text for row in rows for text in row.cells.values()}
    texts = {text for text in texts if not _MAYBE_THOUSANDS.fullmatch(text)}
    marks = [
        mark for mark, form in ((",", _WITH_COMMA), (".", _WITH_POINT)) if any(map(form.fullmatch, texts))
    ]
    return marks[0] if len(marks) == 1 else None
