"""A study's `subgroups`: the columns, and the levels into which each divides a site's cases."""

import math
import re
from collections.abc import Sequence
from itertools import pairwise

from thyrofed.readers.cells import IDENTIFIERS, plain, word

MOST_COLUMNS = 20
MOST_CUTS = 9
NAME_BYTES = 40
_LARGEST = 1e6  # longer numbers are record numbers and dates
_MOST_CODES = 8
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")
# A path, a file's name, an address, a record number, a date, or a sentence.
_TELLING = re.compile(r"[\\@]|^[/~]|/.*/|\.[a-z]{2,4}$|\d{5}|\d+[-./]\d+[-./]\d+|( .*){5}")

Cuts = tuple[float, ...]


def number_in(text: str) -> float | None:
    return float(text) if _NUMBER.fullmatch(text.lower()) and abs(float(text)) < _LARGEST else None


def parse(entry: str) -> tuple[str, Cuts]:
    """`age < 45 < 55` is the column `age`, cut at those numbers."""
    column, *rest = (part.strip() for part in entry.split("<"))
    cuts = [number_in(part) for part in rest]
    if not column or None in cuts:
        raise ValueError(f"write '{entry}' as a column's name, or with cut points as in 'age < 45 < 55'")
    return plain(column), tuple(sorted({cut for cut in cuts if cut is not None}))


def checked_subgroups(entries: tuple[str, ...]) -> tuple[str, ...]:
    if len(entries) > MOST_COLUMNS:
        raise ValueError(f"list at most {MOST_COLUMNS} columns")
    columns = []
    for column, cuts in map(parse, entries):
        if column in IDENTIFIERS:
            raise ValueError(f"'{column}' says who or where a case is, so it never leaves a site")
        if column in columns:
            raise ValueError(f"'{column}' is listed twice")
        if len(cuts) > MOST_CUTS:
            raise ValueError(f"give '{column}' at most {MOST_CUTS} cut points")
        columns.append(column)
    return entries


def holds_measurements(cells: Sequence[str]) -> bool:
    """Not words, and not a few whole numbers that recur, which are codes such as a grade."""
    filled = [cell for cell in cells if cell]
    numbers = [number for number in map(number_in, filled) if number is not None]
    distinct = set(numbers)
    codes = len(distinct) <= min(_MOST_CODES, len(numbers) / 2) and all(n.is_integer() for n in distinct)
    return len(numbers) > 0.8 * len(filled) and not codes


def category_of(cell: str) -> str | None:
    """The name under which a cell may leave the site, if enough patients share it."""
    name = word(cell)
    fits = name.isprintable() and 0 < len(name.encode()) <= NAME_BYTES
    return name if fits and not _TELLING.search(name) else None


def range_names(cuts: Cuts) -> list[str]:
    between = [f"{low:g} to under {high:g}" for low, high in pairwise(cuts)]
    return [f"under {cuts[0]:g}", *between, f"{cuts[-1]:g} or more"]


def level_order(name: str) -> tuple[bool, float, str]:
    """Ranges and codes go by their first number, and words by the alphabet."""
    number = number_in(name.partition(" ")[0])
    return not name.startswith("under "), math.inf if number is None else number, name


def rounded(value: float, spread: float) -> float:
    """To a power of ten under a third of the spread: an age in years, a size in tenths of a centimetre."""
    return round(value, -math.floor(math.log10(spread / 3))) if spread > 1e-9 else value
