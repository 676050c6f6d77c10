"""A site's data as queries see it. Nothing here ever leaves the site."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from thyrofed.readers.slides.specimen import Specimen

Modality = Literal["ultrasound", "ct", "slides", "features"]
Split = Literal["train", "validation", "test"]
# Why a listed case is in no study, and then why it is not in this one.
Cause = Literal["listing", "unreadable", "duplicate", "unlabelled", "unsuitable"]
Exclusion = tuple[str, Cause]  # of one case, with its patient


@dataclass(frozen=True)
class Nodule:
    """In the pixels of its scan. `box` is (x0, y0, x1, y1), with the far edges exclusive."""

    box: tuple[float, float, float, float]
    outline: NDArray[np.float32] | None = None  # (points, 2) as x, y; None where only a box was drawn


@dataclass(frozen=True)
class Scan:
    """The scan area of one ultrasound frame or pane, cut out of the screen."""

    pixels: NDArray[np.uint8]  # (height, width), grey
    mm_per_px: float | None = None
    nodules: tuple[Nodule, ...] = ()


@dataclass(frozen=True)
class CtScan:
    """One CT series from the feet up, as `readers.ct.neck` cuts and windows it."""

    pixels: NDArray[np.uint8]  # (slices, 224, 224), a millimetre each
    z_mm: NDArray[np.float64]  # each slice's height above the lowest
    thyroid: range | None = None  # as the site marked it: empty if it shows none, and None if unmarked


@dataclass(frozen=True)
class Case:
    """One image file, one CT examination, one slide or one row of a feature table."""

    digest: str  # changes when, and only when, anything else here changes
    patient: str
    split: Split
    labels: Mapping[str, bool] = field(default_factory=dict)  # the cells that say yes or no, by column
    values: Mapping[str, str] = field(default_factory=dict)  # every filled cell as text, by column
    scans: tuple[Scan, ...] = ()  # several for a cine loop or a dual view
    ct: CtScan | None = None
    slide: "Specimen | None" = None
    columns: frozenset[str] = frozenset()  # all of a feature table's, filled or not; no part of the digest


@dataclass(frozen=True)
class Cohort:
    """One modality of one site."""

    cases: Sequence[Case]
    # Everyone whom the site lists, also those whose cases are all excluded: the declared cohort size must
    # not depend on anybody's pixels or labels.
    patients: Mapping[str, Split]
    excluded: Sequence[Exclusion] = ()


def patient_indices(cases: Sequence[Case]) -> NDArray[np.intp]:
    """For each case, a number from 0 up that is the same for all cases of one patient."""
    return np.unique([case.patient for case in cases], return_inverse=True)[1]
