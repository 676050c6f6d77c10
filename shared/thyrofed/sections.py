"""A system's own part of a report, as plain data that `results.json` can hold."""

from thyrofed.settings import Strict

Cell = str | int | float | None


class Section(Strict):
    """A titled table. None shows as "undefined"."""

    title: str
    text: str = ""
    columns: tuple[str, ...] = ()
    rows: tuple[tuple[Cell, ...], ...] = ()
    bars: str | None = None  # a numeric column to draw as bars too
