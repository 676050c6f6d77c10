"""The one CSV writer, for files that people open in a spreadsheet."""

import csv
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from thyrofed.files import write_atomically

_STARTS_A_FORMULA = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def _cell(value: object) -> object:
    if isinstance(value, float) and math.isnan(value):
        return None
    if isinstance(value, str | Path) and str(value).lstrip().startswith(_STARTS_A_FORMULA):
        return f"'{value}"
    return value


def write_csv(path: Path, rows: Iterable[Mapping[str, object]], columns: Sequence[str] = ()) -> None:
    """Write `columns`, then any further keys in the order in which they appear. None is an empty cell.

    Text that a spreadsheet would run as a formula gets an apostrophe in front.
    """
    rows = list(rows)
    header = list(dict.fromkeys([*columns, *(key for row in rows for key in row)]))
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, header))
    writer.writerows([_cell(row.get(key)) for key in header] for row in rows)
    # Excel reads UTF-8 only after a byte order mark, over which plain readers trip: ASCII goes without.
    content = text.getvalue()
    write_atomically(path, content.encode("ascii" if content.isascii() else "utf-8-sig", "backslashreplace"))
