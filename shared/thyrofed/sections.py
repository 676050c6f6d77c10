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


def worded(interval: tuple[float, float] | None) -> str | None:
    return None if interval is None else "{:.3f} to {:.3f}".format(*interval)
