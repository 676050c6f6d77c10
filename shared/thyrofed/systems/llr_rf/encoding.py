"""How cells become the numbers that models read. Fitted from totals, and stored in every model."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from thyrofed.query import SiteView
from thyrofed.settings import Strict
from thyrofed.systems.llr_rf.schema import Cell, Feature
from thyrofed.systems.llr_rf.steps import Floats, Indices


class Characteristic(Strict):
    """A number, a number cut in two, or a category. Each has bins: ranges of the number, or levels."""

    feature: Feature
    edges: tuple[float, ...] = ()  # a value on an edge is in the bin below
    # The categories in each level, rare ones together. The first level is the reference.
    levels: tuple[tuple[str, ...], ...] = ()
    is_cut: bool = False
    fill: float = 0.0  # for a missing cell: the median, or the number of the commonest level
    unlisted: int | None = None  # the level of categories that were too rare to be named

    @property
    def name(self) -> str:
        return self.feature.name

    @property
    def bins(self) -> int:
        return len(self.levels) or len(self.edges) + 1

    @property
    def is_continuous(self) -> bool:
        return not (self.levels or self.is_cut)

    @property
    def bin_names(self) -> list[str]:
        if self.levels:
            return [
                " or ".join([*level, "other"] if index == self.unlisted else level)
                for index, level in enumerate(self.levels)
            ]
        inner = [f"> {low:g} and ≤ {high:g}" for low, high in pairwise(self.edges)]
        return [f"≤ {self.edges[0]:g}", *inner, f"> {self.edges[-1]:g}"]

    @property
    def column_names(self) -> list[str]:
        return [self.name] if self.is_continuous else [f"{self.name}: {name}" for name in self.bin_names[1:]]

    def values(self, cells: Sequence[Cell]) -> Floats:
        """Numbers as they are and categories as their level's number, with NaN where missing."""
        if not self.levels:
            return np.array(cells, dtype=np.float64)
        level_of: dict[Cell, float] = {word: n for n, level in enumerate(self.levels) for word in level}
        level_of[None] = np.nan
        unlisted = np.nan if self.unlisted is None else self.unlisted
        return np.array([level_of.get(cell, unlisted) for cell in cells], dtype=np.float64)

    def bin_of(self, values: Floats) -> Indices:
        return values.astype(np.intp) if self.levels else np.searchsorted(self.edges, values)


class Encoding(Strict):
    """`centres` and `scales` standardise the columns: one for a number, one for each level but the first."""

    characteristics: tuple[Characteristic, ...]
    centres: tuple[float, ...]
    scales: tuple[float, ...]

    @property
    def names(self) -> list[str]:
        return [characteristic.name for characteristic in self.characteristics]

    @property
    def column_names(self) -> list[str]:
        return [name for characteristic in self.characteristics for name in characteristic.column_names]

    @property
    def owners(self) -> Indices:
        """For each column, the index of its characteristic."""
        widths = [len(characteristic.column_names) for characteristic in self.characteristics]
        return np.repeat(np.arange(len(widths)), widths)

    @property
    def bins(self) -> Indices:
        return np.array([characteristic.bins for characteristic in self.characteristics])

    def only(self, names: Collection[str]) -> "Encoding":
        kept = np.isin(self.names, list(names))[self.owners]
        return Encoding(
            characteristics=tuple(c for c in self.characteristics if c.name in names),
            centres=np.array(self.centres)[kept].tolist(),
            scales=np.array(self.scales)[kept].tolist(),
        )

    def in_own_units(self, coefficients: Floats) -> Floats:
        """An intercept and slopes for standardised columns, as they are for the columns in the table."""
        slopes = coefficients[1:] / self.scales
        return np.concatenate([[coefficients[0] - slopes @ self.centres], slopes])


def read_column(feature: Feature, rows: Sequence[Mapping[str, str]]) -> list[Cell]:
    texts = [row.get(feature.name, "") for row in rows]
    cells = {text: feature.read(text) for text in set(texts)}
    return [cells[text] for text in texts]


@dataclass(frozen=True)
class Table:
    """Rows under an encoding."""

    encoding: Encoding
    values: Floats  # (characteristics, rows), missing ones filled

    @classmethod
    def read(cls, encoding: Encoding, rows: Sequence[Mapping[str, str]]) -> "Table":
        values = np.array([c.values(read_column(c.feature, rows)) for c in encoding.characteristics])
        fills = np.array([[c.fill] for c in encoding.characteristics])
        return cls(encoding, np.where(np.isnan(values), fills, values))

    @classmethod
    def at(cls, site: SiteView, encoding: Encoding) -> "Table":
        rows = (case.values for case in site.cases)
        return site.keep(("table", encoding.model_dump_json()), lambda: cls.read(encoding, list(rows)))

    def __len__(self) -> int:
        return int(self.values.shape[1])

    @cached_property
    def codes(self) -> NDArray[np.uint8]:
        """(rows, characteristics): the bin of each value."""
        pairs = zip(self.encoding.characteristics, self.values, strict=True)
        return np.stack([c.bin_of(values) for c, values in pairs], axis=1).astype(np.uint8)

    @cached_property
    def design(self) -> Floats:
        """(rows, columns), standardised."""
        columns = [
            values[:, None] if c.is_continuous else c.bin_of(values)[:, None] == np.arange(1, c.bins)
            for c, values in zip(self.encoding.characteristics, self.values, strict=True)
        ]
        design: Floats = (np.hstack(columns) - np.array(self.encoding.centres)) / np.array(
            self.encoding.scales
        )
        return design
