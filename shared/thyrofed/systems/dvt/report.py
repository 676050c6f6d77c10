"""DVT's own table in the report: how well the thyroid's slices are found."""

import numpy as np
from numpy.typing import NDArray

from thyrofed.query import OwnAnswers
from thyrofed.sections import Cell, Section, worded
from thyrofed.stats.proportions import Confusion

_TEXT = (
    "The slices that the model chooses, against those that the site marked. The interval allows for slices "
    "of one patient being alike. A scan in which no thyroid is found counts as the lowest risk in every AUC."
)
_COLUMNS = (
    *("Site", "Scans", "No thyroid found", "Marked scans", "Slices"),
    *("Slice accuracy", "95% interval", "Sensitivity", "Specificity"),
)


def slice_section(title: str, answers: OwnAnswers) -> list[Section]:
    """From the sites' answers to `SliceCounts`."""
    counts = {site: answers[site].reshape(6, 4) for site in sorted(answers)}
    if len(counts) > 1:
        counts["all"] = np.sum(list(counts.values()), axis=0)
    rows = tuple(_row(site, own) for site, own in counts.items())
    return [Section(title=title, text=_TEXT, columns=_COLUMNS, rows=rows)] if rows else []


def _row(site: str, counts: NDArray[np.float64]) -> tuple[Cell, ...]:
    found = Confusion.from_sums(counts[:5]).proportions()
    accuracy, sensitivity, specificity = (
        found[name][0] if name in found else None for name in ("accuracy", "sensitivity", "specificity")
    )
    interval = worded(found["accuracy"][1]) if found else None
    return site, *map(int, counts[5, :3]), int(counts[0].sum()), accuracy, interval, sensitivity, specificity
