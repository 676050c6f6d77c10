"""Training the U-Net by rounds, and its Dice score."""

from contextlib import suppress
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from thyrofed.blobs import Blob
from thyrofed.federation import Federation, Stage, TooFewPatients
from thyrofed.query import Query, SiteView, Update
from thyrofed.study import Study
from thyrofed.systems.frozen_triage.findings import Examiner, overlap_of
from thyrofed.systems.frozen_triage.heatmap import CELL_PX
from thyrofed.systems.frozen_triage.patches import Sampler, allot, divide, enough, has_known_lesion, is_common
from thyrofed.systems.frozen_triage.settings import resolve

VALIDATION_PATCHES = 8  # of each slide
# A tree sees about 63% of the patients and needs the minimum on each side of a split.
LEAST_FOREST_PATIENTS, LEAST_FOREST_MINIMUMS = 20, 5


def total_of(fed: Federation, query: Query) -> NDArray[np.float64]:
    """A masked sum; or the own answer of a center that is held out alone, which may not answer sums."""
    if len(fed.sites) > 1:
        return fed.sum(query).values
    for answer in fed.each(query).values():
        return answer
    raise TooFewPatients(f"The site has too few {query.group} patients.")


class Census(Query):
    name = "slide_census"
    leaves = "whether the site has enough patients to train the U-Net and the forests, and how many it has"

    group: Literal["train"] = "train"

    def answer(self, site: SiteView) -> NDArray[np.float64]:
        """For the U-Net alone, and then with patients held back for the forests."""
        rows = []
        for share in (0, resolve(site.system.study)[0].forest_share):
            taught, apart = divide(site, share)
            outlined = any(case.labels["malignant"] for case in taught)
            rows.append([bool(taught), outlined, bool(apart), len({case.patient for case in apart})])
        return np.array(rows, np.float64)


def can_hold_back(fed: Federation) -> bool:
    """Whether there are patients to spare for forests. Raises if there are too few even for the U-Net."""
    census = fed.sum(Census())
    alone, divided = census.values.reshape(2, -1)
    # A site without enough patients adds zeros to a sum, which hide nobody else's part.
    most = len(census.sites) // 2 + 1
    if alone[0] < most:
        raise TooFewPatients(
            f"Only {alone[0]:.0f} of {len(census.sites)} sites have {fed.min_patients} training patients "
            "whose slides are NG, or PTC with an annotation. More than half must."
        )
    if not alone[1]:
        raise TooFewPatients("No training slide has an annotated lesion. Fill in the `annotation` column.")
    least = max(LEAST_FOREST_PATIENTS, LEAST_FOREST_MINIMUMS * fed.min_patients)
    return bool(min(divided[0], divided[2]) >= most and divided[1] and divided[3] >= least)


class UnetRound(Query):
    name = "unet_round"
    leaves = (
        "the change in the U-Net's weights from a round of training, the number of slides and their mean loss"
    )
    numbers: ClassVar[Literal["statistics", "weights"]] = "weights"

    group: Literal["train"] = "train"
    unet: Blob
    number: int = Field(ge=0)
    holds_back: bool

    def answer(self, site: SiteView) -> Update:
        from thyrofed.systems.frozen_triage.segmenter import Segmenter
        from thyrofed.training.loop import seed_of

        options, training = resolve(site.system.study)
        cases = divide(site, options.forest_share * self.holds_back)[0]
        if not cases:
            return Update(np.zeros_like(self.unet.array), 0, 0)
        seed = seed_of(site.system.study.seed, site.name, self.number)
        return Segmenter(options, self.unet).train(cases, training, self.number, seed)


class Overlap(Query):
    name = "heatmap_overlap"
    leaves = "the summed areas of found and of annotated lesions, and of their overlap"
    alone = True

    group: Literal["validation", "test", "all"]
    unet: Blob

    def answer(self, site: SiteView) -> NDArray[np.float64]:
        """On the common subtypes. A round is validated on the same few patches; a model, on whole slides."""
        cases = enough(site, [case for case in site.cases if is_common(case) and has_known_lesion(case)])
        if self.group != "validation":
            found = Examiner.at(site, self.unet).findings(cases)
            return sum((finding.overlap_mm2 for finding in found), np.zeros(2))
        options, training = resolve(site.system.study)
        rng, total, segment = np.random.default_rng(0), np.zeros(2), Examiner(options, self.unet).segment
        sampler = Sampler(options.mpp, training.patch_px, CELL_PX)
        malignant = allot(
            np.array([case.labels["malignant"] for case in cases], bool), VALIDATION_PATCHES, rng
        )
        for case, count in zip(cases, malignant, strict=True):
            pixels, truth = zip(*sampler.draw(case, VALIDATION_PATCHES, count, rng), strict=True)
            total += overlap_of(segment(np.stack(pixels), CELL_PX) > 0.5, np.stack(truth))
        return total


def dice_of(fed: Federation, query: Overlap) -> float | None:
    with suppress(TooFewPatients):
        shared, covered = total_of(fed, query)
        return float(shared / covered) if covered else None
    return None


def train_unet(fed: Federation, study: Study, holds_back: bool, start: Blob | None = None) -> Blob:
    from thyrofed.systems.frozen_triage.segmenter import Segmenter

    options, training = resolve(study)
    flat = Segmenter(options, start, study.seed).flat
    stage = Stage(
        name="U-Net",
        rounds=training.rounds,
        start={"unet": Blob(flat.read())},
        averaged=("unet",),
        query=lambda now, number: UnetRound(unet=now["unet"], number=number, holds_back=holds_back),
        validate=lambda now: dice_of(fed, Overlap(group="validation", unet=now["unet"])),
        layout=flat.shapes,
        recipe=repr((options.network, options.mpp, options.forest_share * holds_back, training)),
    )
    return fed.train(stage)["unet"]
