"""The report's own tables, and how any table is laid out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from thyrofed.evaluation.records import Evaluation
from thyrofed.sections import Cell, Section
from thyrofed_server.report import wording as say
from thyrofed_server.report.trials import Center
from thyrofed_server.results import Results

NOTHING = "–"
_FIGURE = re.compile(rf"[\d<>≥(+−-].{{0,27}}|{say.UNDEFINED}|{NOTHING}|")


class Table(Section):
    totals: int = 0  # how many rows at the end sum up the others
    shades: tuple[tuple[float | None, ...], ...] = ()  # from 0 to 1, for the cells of a matrix
    folds_at: int | None = None  # further columns go on in another block, which repeats the first


@dataclass(frozen=True)
class Column:
    index: int
    header: str
    cells: Sequence[Cell]

    @property
    def is_text(self) -> bool:
        words = (cell for cell in self.cells if isinstance(cell, str))
        return self.index == 0 or not all(map(_FIGURE.fullmatch, words))

    @property
    def bar_lengths(self) -> list[float]:
        """For each row, the size of its value as a share of the largest."""
        sizes = [abs(cell) if isinstance(cell, int | float) else 0 for cell in self.cells]
        return [size / (max(sizes) or 1) for size in sizes]


def blocks(section: Section) -> list[list[Column]]:
    by_column = zip_longest(section.columns, *section.rows, fillvalue="")
    first, *rest = (Column(index, str(header), cells) for index, (header, *cells) in enumerate(by_column))
    most = getattr(section, "folds_at", None) or len(rest) or 1
    return [[first, *rest[start : start + most]] for start in range(0, len(rest) or 1, most)]


def calibration(results: Results, centers: Sequence[Center]) -> Table:
    def cells(row: Evaluation) -> tuple[Cell, ...]:
        return (
            say.percent((row.positives or 0) / row.cases),
            say.percent(row.mean_probability),
            say.with_interval(row.calibration_intercept, row.calibration_intercept_ci, digits=2),
            say.with_interval(row.calibration_slope, row.calibration_slope_ci, digits=2),
        )

    rows = [(center.label, *cells(center.row)) for center in centers]
    both = [results.summary(figure) for figure in ("calibration_intercept", "calibration_slope")]
    if any(both):
        means = (say.with_interval(each.estimate, each.ci, digits=2) if each else NOTHING for each in both)
        rows.append(("Held-out centers, random effects", "", "", *means))
    return Table(
        title="Calibration by center",
        columns=("Site", "Observed", "Predicted", "Intercept (95% CI)", "Slope (95% CI)"),
        rows=tuple(rows),
        totals=any(both),
    )
