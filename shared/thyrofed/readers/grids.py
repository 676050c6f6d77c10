"""A CSV, TSV or Excel file as rows of text, with nothing guessed about what the cells mean."""

import csv
import datetime
import io
import itertools
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from thyrofed.readers import Unreadable, require_file
from thyrofed.readers.text import read_text
from thyrofed.settings import suggest

MAX_MB = 200
Grid = list[tuple[int, list[str]]]  # the rows that hold something, each with its number in the file

_KEPT_AS_TEXT = re.compile("'[=+@＝＋－＠-]")  # how a CSV writer stops a cell from being run as a formula


def read_grids(path: Path, sheet: str | None, encoding: str | None) -> Iterator[Grid]:
    """One grid for a text file; for a workbook, the named sheet or each visible one."""
    require_file(path, MAX_MB)
    content = path.read_bytes()
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        try:
            sheets = _xlsx(content) if content.startswith(b"PK") else _xls(content)
        except Exception as error:  # the libraries raise whatever their parsers do
            cause = f"This is not an Excel workbook that can be read ({error})."
            raise Unreadable(path, cause, "Save it as .xlsx or CSV, without a password.") from None
        if sheet is not None and sheet not in sheets:
            raise Unreadable(path, f"There is no visible sheet '{sheet}'.", suggest(sheet, list(sheets)))
        grids = list(sheets.values()) if sheet is None else [sheets[sheet]]
    else:
        grids = [_delimited(path, read_text(path, encoding))]
    for grid in grids:
        rows = ((number, [_trimmed(cell) for cell in cells]) for number, cells in grid)
        yield [(number, cells) for number, cells in rows if any(cells)]


def _trimmed(cell: str) -> str:
    cell = cell.strip().strip("\ufeff\u200b")
    if cell.startswith('="') and cell.endswith('"'):  # how exports protect leading zeros from Excel
        return cell[2:-1]
    return cell[1:] if _KEPT_AS_TEXT.match(cell) else cell


def _delimited(path: Path, text: str) -> Grid:
    def agreement(delimiter: str) -> tuple[int, int]:
        lines = itertools.islice(io.StringIO(text, newline=""), 200)
        widths = Counter(len(row) for row in csv.reader(lines, delimiter=delimiter) if len(row) > 1)
        return max(((rows, width) for width, rows in widths.items()), default=(0, 0))

    grid: Grid = []
    line = 1
    try:
        delimiter = max("\t;,|", key=agreement)
        stream = io.StringIO(text, newline="")
        reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True)
        for cells in reader:
            # A cell may hold line breaks, but not whole rows: those were swallowed by a stray quote.
            if reader.line_num > line and any(_holds_rows(cell, delimiter, grid) for cell in cells):
                raise csv.Error("a quotation mark is never closed")
            grid.append((line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise Unreadable(
            path, f"Line {line} cannot be read: {error}.", "Check its quotation marks."
        ) from None
    return grid[1:] if text.lower().startswith("sep=") else grid


def _holds_rows(cell: str, delimiter: str, above: Grid) -> bool:
    delimiters = max(len(above[-1][1]) - 1, 1) if above else 1
    return any(line.count(delimiter) >= delimiters for line in cell.splitlines()[1:])


def _xlsx(content: bytes) -> dict[str, Grid]:
    import openpyxl

    with warnings.catch_warnings(action="ignore"):  # about styles and drop-down lists, which we do not need
        workbook = openpyxl.load_workbook(io.BytesIO(content), data_only=True)
    sheets = {}
    for sheet in workbook.worksheets:
        if sheet.sheet_state != "visible":
            continue
        rows: dict[int, dict[int, str]] = {}
        # iter_rows would create every cell up to the last formatted one, often a million rows down.
        for (row, column), cell in sheet._cells.items():
            if cell.value is not None:
                rows.setdefault(row, {})[column] = _as_text(cell.value, cell.number_format)
        for merged in sheet.merged_cells.ranges:  # one patient beside several nodules
            text = rows.get(merged.min_row, {}).get(merged.min_col, "")
            for row in range(merged.min_row + 1, merged.max_row + 1):
                if row in rows:
                    rows[row][merged.min_col] = text
        columns = sorted({column for cells in rows.values() for column in cells})
        sheets[sheet.title] = [
            (row, [rows[row].get(column, "") for column in columns]) for row in sorted(rows)
        ]
    return sheets


def _xls(content: bytes) -> dict[str, Grid]:
    import xlrd

    book = xlrd.open_workbook(file_contents=content, formatting_info=True, logfile=io.StringIO())

    def text(cell: xlrd.sheet.Cell) -> str:
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return ""
        dated = cell.ctype == xlrd.XL_CELL_DATE
        value = xlrd.xldate_as_datetime(cell.value, book.datemode) if dated else cell.value
        return _as_text(value, book.format_map[book.xf_list[cell.xf_index].format_key].format_str)

    def grid(sheet: xlrd.sheet.Sheet) -> Grid:
        rows = [[text(cell) for cell in sheet.row(row)] for row in range(sheet.nrows)]
        for top, bottom, left, _ in sheet.merged_cells:
            for cells in filter(any, rows[top:bottom]):
                cells[left] = rows[top][left]
        return list(enumerate(rows, 1))

    return {sheet.name: grid(sheet) for sheet in book.sheets() if not sheet.visibility}


def _as_text(value: object, number_format: str) -> str:
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    # Excel keeps 15 digits. A longer id comes out as 1.1e+17, which is refused as an id later on.
    text = f"{value:.15g}"
    return text.zfill(len(number_format)) if set(number_format) == {"0"} else text
