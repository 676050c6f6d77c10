"""The detector's precision, recall and average precision at an IoU of 0.5: by site, and pooled from sums."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import NDArray

from thyrofed.blobs import Blob
from thyrofed.evaluation.grid import score_bins
from thyrofed.evaluation.queries import Evaluated
from thyrofed.federation import Federation, TooFewPatients, Weights
from thyrofed.query import Query, SiteView
from thyrofed.stats.bins import Edges, bin_of, patients_in_bins
from thyrofed.systems.nodules.system import nodule_system
from thyrofed.systems.ptc_mas.anchors import shares_of

if TYPE_CHECKING:
    from thyrofed.stats.bins import Counts

HIT_IOU = 0.5

Floats = NDArray[np.float64]


def overlaps(box: NDArray[np.float32], others: NDArray[np.float32]) -> Floats:
    """The IoU of one box with each of (n, 4)."""
    shared = (np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])).clip(0).prod(1)
    areas = (box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(1)
    return np.asarray(shared / np.maximum(areas - shared, 1e-12), np.float64)


def hits_of(boxes: NDArray[np.float32], truth: NDArray[np.float32]) -> list[bool]:
    """For boxes from the surest down: whether each is the first to cover a true one."""
    hits = []
    for box in boxes:
        shared = overlaps(box, truth)
        hits.append(bool(shared.max(initial=0) >= HIT_IOU))
        if hits[-1]:
            truth = np.delete(truth, shared.argmax(), axis=0)
    return hits


def average_precision(counts: Floats, nodules: float) -> float:
    """From false and true boxes, (2, bins) by rising confidence: the area under the precision envelope."""
    false, true = counts[:, ::-1]
    precision = true.cumsum() / np.maximum((false + true).cumsum(), 1)
    return float(np.maximum.accumulate(precision[::-1])[::-1] @ true / nodules)


@dataclass(frozen=True)
class _Boxes:
    """Every box that the detector gives on a site's annotated scans."""

    confidences: Floats
    hits: NDArray[np.bool_]
    used: NDArray[np.bool_]  # whether it becomes a finding
    patients: NDArray[np.intp]
    scans: int
    nodules: int

    def counts(self, edges: Edges) -> Floats:
        bins = bin_of(self.confidences, edges)
        return np.array(
            [np.bincount(bins[self.hits == hit], minlength=len(edges) + 1) for hit in (0, 1)], float
        )


class _OnBoxes(Query):
    annotated = True

    group: Evaluated
    weights: dict[str, Blob]

    def boxes(self, site: SiteView) -> _Boxes:
        from thyrofed.systems.ptc_mas.finder import NoduleDetector  # brings torch

        system = nodule_system(site)
        detector = system.finder
        assert isinstance(detector, NoduleDetector)
        rows, truths = [], []
        detected = detector.detect(self.weights, site.cases, system.memory)
        for patient, case, own in zip(site.patients, site.cases, detected, strict=True):
            # Only the first frame of a loop is annotated, and often only one pane of two.
            for scan, (boxes, confidences) in zip(case.scans, own, strict=True):
                if scan.nodules:
                    truths.append(shares_of(scan))
                    facts = zip(
                        confidences, hits_of(boxes, truths[-1]), detector.used(confidences), strict=True
                    )
                    rows += [(*each, patient) for each in facts]
        sure, hits, used, patients = np.reshape(rows, (-1, 4)).astype(np.float64).T
        return _Boxes(sure, hits > 0, used > 0, patients.astype(np.intp), len(truths), sum(map(len, truths)))


class SiteDetection(_OnBoxes):
    """Scans, nodules, findings, true findings, and average precision."""

    name = "site_detection"
    leaves = (
        "this site's numbers of annotated scans, nodules and right and wrong boxes, and its average precision"
    )
    alone = True

    def answer(self, site: SiteView) -> Floats:
        own = self.boxes(site)
        exact = average_precision(own.counts(np.unique(own.confidences)), own.nodules)
        return np.array([own.scans, own.nodules, own.used.sum(), (own.used & own.hits).sum(), exact])


class ConfidenceHistogram(_OnBoxes):
    name = "confidence_histogram"
    leaves = "how many patients have a box in each narrow range of confidence, whether it is right or wrong"

    edges: Blob

    def answer(self, site: SiteView) -> Floats:
        own = self.boxes(site)
        return patients_in_bins(own.confidences, own.patients, self.edges.array).astype(np.float64)


class HitCounts(_OnBoxes):
    """False boxes by bin, true boxes by bin, and the number of nodules."""

    name = "hit_counts"
    leaves = (
        "the number of nodules, and of right and wrong boxes in ranges of confidence that are wide enough to "
        "hold the minimum number of patients over all sites"
    )

    edges: Blob

    def answer(self, site: SiteView) -> Floats:
        own = self.boxes(site)
        return np.append(own.counts(self.edges.array), own.nodules)


QUERIES = (SiteDetection, ConfidenceHistogram, HitCounts)


def pooled_precision(
    fed: Federation, weights: Weights, group: Literal["validation", "test", "all"]
) -> float | None:
    """The average precision over all sites that have enough annotated patients. None if none has."""

    def histograms(edges: list[Edges]) -> tuple[list["Counts"], int]:
        total = fed.sum(ConfidenceHistogram(group=group, weights=weights, edges=Blob(edges[0])))
        return [total.values], -1  # a patient may have no box or several, so merged bins are counted again

    # With one site a sum would be its own fine histogram.
    if len(fed.sites) > 1:
        try:
            (edges,) = score_bins(histograms, [0.5], fed.min_patients)
            total = fed.sum(HitCounts(group=group, weights=weights, edges=Blob(edges))).values
            return average_precision(total[:-1].reshape(2, -1), total[-1])
        except TooFewPatients:
            pass
    answers = fed.each(SiteDetection(group=group, weights=weights))
    return next((float(own[-1]) for own in answers.values()), None)
