"""Figures and names as people read them, the same on the page and in the terminal."""

import math
from collections.abc import Sequence

from thyrofed.evaluation.records import Subject
from thyrofed.sections import Cell
from thyrofed.stats.normal import Interval

UNDEFINED = "undefined"
COHORTS = {"external": "Held out of training", "internal": "Test patients of the training sites"}
SYNTHETIC = "Synthetic data. These figures show that the software works, and say nothing about patients."


def decimal(value: float | None, *, digits: int = 3, signs: bool = False) -> str:
    if value is None:
        return UNDEFINED
    return f"{value:{'+' if signs and round(value, digits) else ''}z.{digits}f}".replace("-", "−")


def signed(value: float | None) -> str:
    return decimal(value, signs=True)


def percent(value: float | None) -> str:
    if value is None:
        return UNDEFINED
    # Rounding must not claim that there was no error, or no hit.
    return ">99%" if 0.99 < value < 1 else "<1%" if 0 < value < 0.01 else f"{value:.0%}"


def p_value(value: float | None) -> str:
    return UNDEFINED if value is None else "<0.001" if value < 0.001 else f"{value:.3f}"


def epsilon(value: float) -> str:
    """Rounded up, since it is a bound."""
    return f"{math.ceil(round(value * 100, 6)) / 100:.2f}"


def span(interval: Interval, *, digits: int = 3, signs: bool = False) -> str:
    return " to ".join(decimal(end, digits=digits, signs=signs) for end in interval)


def with_interval(
    value: float | None, interval: Interval | None, prefix: str = "", *, digits: int = 3, signs: bool = False
) -> str:
    around = f" ({prefix}{span(interval, digits=digits, signs=signs)})" if interval else ""
    return decimal(value, digits=digits, signs=signs) + around


def cell(value: Cell, column: Sequence[Cell] = ()) -> str:
    """Fractions get as many decimals as show three digits of the largest in their `column`, so they align."""
    if isinstance(value, float):
        largest = max(abs(each) for each in (value, *column) if isinstance(each, float))
        decimals = min(max(2 - math.floor(math.log10(largest or 1)), 0), 6)
        too_small = 0 < abs(value) < 10**-decimals / 2
        return f"{value:.2g}" if too_small else f"{value:z,.{decimals}f}"
    return UNDEFINED if value is None else f"{value:,}" if isinstance(value, int) else value


def counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"


def extent(numbers: Sequence[int]) -> str:
    return " to ".join(map(str, sorted({min(numbers), max(numbers)})))


def listed(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


def arm_name(arm: str) -> str:
    kind, _, site = arm.partition(":")
    return {"federated": "Federated", "pooled": "Pooled data", "local": f"{site} alone"}.get(kind, arm)


def model_name(row: Subject) -> str:
    return {"final": arm_name(row.arm), "start": "Starting model"}.get(row.model, row.model)
