"""From a slide to its verdict, in evaluation and in `predict` alike."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from shapely.geometry import Polygon

from thyrofed.blobs import Blob
from thyrofed.cases import Case
from thyrofed.model import Model
from thyrofed.query import SiteView
from thyrofed.readers.slides.specimen import Specimen, paint
from thyrofed.readers.slides.tissue import Mask
from thyrofed.settings import Strict
from thyrofed.systems.frozen_triage.features import features_of, lesions_of
from thyrofed.systems.frozen_triage.heatmap import OVERLAPPING, Heatmap, Tiling, heatmap_of
from thyrofed.systems.frozen_triage.patches import specimen_of
from thyrofed.systems.frozen_triage.settings import Options, resolve
from thyrofed.systems.frozen_triage.tree import Fork, Verdict, follow
from thyrofed.systems.llr_rf.encoding import Encoding, Table
from thyrofed.systems.llr_rf.forest import vote_shares

if TYPE_CHECKING:
    from thyrofed.systems.frozen_triage.segmenter import Segmenter

# Still larger windows are slower on a CPU: they follow the tissue less closely, and their maps are too large
# for the allocator to reuse. The classic network sees further, so it needs a wider halo.
LARGE = {"narrow": Tiling(512, 48, skips_glass=True), "classic": Tiling(768, 96, skips_glass=True)}


def overlap_of(found: Mask, truth: Mask) -> NDArray[np.float64]:
    """Twice what both cover, and what each covers, added: Dice's numerator and denominator."""
    return np.array([2 * (found & truth).sum(), found.sum() + truth.sum()], np.float64)


@dataclass(frozen=True)
class Finding:
    """All that is kept of a heatmap."""

    features: dict[str, float]
    lost_tiles: int
    overlap_mm2: NDArray[np.float64]

    @property
    def row(self) -> dict[str, str]:
        return {name: repr(value) for name, value in self.features.items()}


@dataclass
class Examiner:
    """One U-Net, and what it has found."""

    options: Options
    unet: Blob
    _found: dict[str, Finding] = field(default_factory=dict)

    @classmethod
    def at(cls, site: SiteView, unet: Blob) -> "Examiner":
        return site.keep(("examiner", unet.digest), lambda: cls(resolve(site.system.study)[0], unet))

    @cached_property
    def segment(self) -> "Segmenter":
        from thyrofed.systems.frozen_triage.segmenter import Segmenter  # brings torch

        return Segmenter(self.options, self.unet)

    def examine(self, specimen: Specimen) -> tuple[Finding, Heatmap, list[Polygon]]:
        tiling = LARGE[self.options.network] if self.options.windows == "large" else OVERLAPPING
        heatmap = heatmap_of(specimen, self.segment, self.options.mpp, tiling)
        lesions = lesions_of(heatmap)
        truth = paint(specimen.lesion, heatmap.heat.shape, heatmap.step) & heatmap.tissue
        overlap = overlap_of(heatmap.heat > 127, truth) * heatmap.cell_mm**2
        return Finding(features_of(heatmap, lesions), heatmap.lost_tiles, overlap), heatmap, lesions

    def findings(self, cases: Sequence[Case]) -> list[Finding]:
        for case in cases:
            if case.digest not in self._found:
                self._found[case.digest] = self.examine(specimen_of(case))[0]
        return [self._found[case.digest] for case in cases]


class Fitted(Strict):
    """A model's settings."""

    triage: Fork
    encoding: Encoding | None = None  # None where there were too few patients for a forest


def probabilities(model: Model, findings: Sequence[Finding]) -> NDArray[np.float64]:
    """The heatmap's peak has one vote beside the trees, to rank the slides on which they all agree."""
    encoding = Fitted.model_validate(model.settings).encoding
    peaks = np.array([finding.features["peak"] for finding in findings], np.float64)
    if encoding is None or not findings:
        return peaks
    codes, trees = (
        Table.read(encoding, [finding.row for finding in findings]).codes,
        len(model.tensors["roots"].array),
    )
    return np.asarray((trees * vote_shares(model.tensors, codes, 1)[0] + peaks) / (trees + 1))


def triage(tree: Fork, probability: float, finding: Finding) -> tuple[Verdict, str]:
    verdict, reason = follow(tree, finding.features | {"probability": probability})
    if verdict == "benign" and finding.lost_tiles:
        return "review", "part of the slide is damaged, and could hold a lesion"
    return verdict, reason
