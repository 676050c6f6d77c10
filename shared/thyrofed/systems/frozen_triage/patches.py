"""Which slides teach what, and the patches that are drawn from them."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from thyrofed.cases import Case
from thyrofed.query import SiteView
from thyrofed.readers.slides.cells import COMMON, subtype_of
from thyrofed.readers.slides.slide import Reader
from thyrofed.readers.slides.specimen import Specimen, paint

MALIGNANT_SHARE = 1 / 4


def specimen_of(case: Case) -> Specimen:
    assert case.slide
    return case.slide


def is_common(case: Case) -> bool:
    return subtype_of(case.values) in (None, *COMMON)


def has_known_lesion(case: Case) -> bool:
    """A benign slide has none. A positive one that nobody outlined cannot teach or test a heatmap."""
    return not case.labels["malignant"] or specimen_of(case).lesion is not None


def enough(site: SiteView, cases: Sequence[Case]) -> Sequence[Case]:
    return cases if site.has_enough(cases) else []


def held_back(patients: Collection[str], share: float, minimum: int) -> set[str]:
    """Whom the U-Net does not see, by their ids alone. Nobody, at a site too small for two parts."""
    if not share or len(patients) < 2 * minimum:
        return set()
    count = min(max(round(share * len(patients)), minimum), len(patients) - minimum)
    return set(
        sorted(patients, key=lambda name: hashlib.sha256(f"forest {name!a}".encode()).digest())[:count]
    )


def divide(site: SiteView, share: float) -> tuple[Sequence[Case], Sequence[Case]]:
    """A site's training slides for the U-Net and for the forests. Rare subtypes teach neither."""
    common = [case for case in site.cases if is_common(case)]
    apart = held_back({case.patient for case in common}, share, site.min_patients)
    taught = [case for case in common if case.patient not in apart and has_known_lesion(case)]
    return enough(site, taught), [case for case in common if case.patient in apart]


def allot(positive: NDArray[np.bool_], patches: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """How many of each slide's patches are malignant, so that a quarter of all are, if that can be."""
    wanted = min(round(MALIGNANT_SHARE * patches * len(positive)), patches * positive.sum())
    return np.bincount(np.resize(rng.permutation(np.flatnonzero(positive)), wanted), minlength=len(positive))


@dataclass(frozen=True)
class Sampler:
    mpp: float
    patch_px: int
    cell_px: int  # of the patch, across one of the network's outputs

    def draw(
        self, case: Case, count: int, malignant: int, rng: np.random.Generator
    ) -> list[tuple[NDArray[np.uint8], NDArray[np.bool_]]]:
        """Patches and their truth. The first `malignant` are centred in the lesion, the rest outside it."""
        specimen = specimen_of(case)
        lesion, tissue = specimen.lesion if case.labels["malignant"] else None, specimen.tissue
        inside = paint(lesion, tissue.shape, specimen.step)
        cells = []
        for mask, number in ((tissue & inside, malignant), (tissue & ~inside, count - malignant)):
            cells += rng.choice(np.flatnonzero(mask if mask.any() else tissue), number).tolist()
        step, side = self.mpp / specimen.slide.mpp, self.patch_px
        centres = (
            np.transpose(np.unravel_index(cells, tissue.shape)) + rng.random((count, 2))
        ) * specimen.step
        cell = self.cell_px
        with Reader(specimen.slide) as reader:
            return [
                (
                    reader.read(left, top, side, side, step)[..., :3],
                    paint(lesion, (side // cell,) * 2, step * cell, left / cell, top / cell),
                )
                for top, left in (centres / step - side / 2).astype(int).tolist()
            ]
