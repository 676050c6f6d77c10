"""How well the segmenter's masks match the annotations: Dice and IoU, from sums."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from thyrofed.cases import Nodule, Scan
from thyrofed.evaluation.records import ALL
from thyrofed.federation import Federation, TooFewPatients, Weights
from thyrofed.query import Query, SiteView
from thyrofed.sections import Cell, Section, worded
from thyrofed.stats.auc import Floats
from thyrofed.systems.edlc_tn.moments import estimate, moments
from thyrofed.systems.edlc_tn.region import Region, drawn, mask_of
from thyrofed.systems.nodules.system import nodule_system

KINDS = ("outlines", "boxes")
ON_NODULE_IOU = 0.5

_COLUMNS = ("Site", "Against", "Scans", "Dice", "95% interval", "IoU", "Its 95% interval", "Region on nodule")
_TEXT = (
    "The mean over annotated scans; one in which nothing is found counts as 0. Against boxes, the truth is "
    "the ellipse in each box, so only the rows for outlines measure a contour. The region is on the nodule "
    f"if it overlaps a nodule's box with an IoU of {ON_NODULE_IOU} or more. A site's outlines or boxes are "
    "left out if they come from fewer than its min_patients."
)


class _OfMasks(Query):
    annotated = True

    weights: Weights

    def overlaps(self, site: SiteView) -> list[tuple[int, Scan, list[float]]]:
        """For each annotated scan: the place of its case, the scan, and its `overlap`."""
        found = nodule_system(site).found(self.weights, site.cases)
        return [
            (place, scan, overlap(scan, judged.nodules))
            for place, case in enumerate(site.cases)
            for scan, judged in zip(case.scans, found[place].scans, strict=True)
            if scan.nodules
        ]


class DiceSum(_OfMasks):
    name = "dice_sum"
    leaves = "the number of annotated scans, and the sum of their Dice scores"

    group: Literal["validation"] = "validation"

    def answer(self, site: SiteView) -> Floats:
        dice = [values[1] for *_, values in self.overlaps(site)]
        return np.array([len(dice), sum(dice)])


class SiteOverlap(_OfMasks):
    """The `moments` of `overlap` for each of KINDS."""

    name = "site_overlap"
    leaves = "this site's number of annotated scans, and the sums behind their mean Dice and IoU"
    alone = True

    group: Literal["test", "all"]

    def answer(self, site: SiteView) -> Floats:
        scans, sums = self.overlaps(site), np.zeros((len(KINDS), 5, 5))
        for kind, outlined in enumerate((True, False)):
            own = [(place, values) for place, scan, values in scans if is_outlined(scan) == outlined]
            if site.has_enough(site.cases[place] for place, _ in own):
                sums[kind] = moments(np.array([x for _, x in own]), site.patients[[at for at, _ in own]])
        return sums


def is_outlined(scan: Scan) -> bool:
    return bool(scan.nodules) and all(nodule.outline is not None for nodule in scan.nodules)


def overlap(scan: Scan, findings: Sequence[Nodule]) -> list[float]:
    """1, Dice, IoU, and whether the region is on a nodule. In the scan's own pixels."""
    if not findings:
        return [1, 0, 0, 0]
    (region,) = findings
    assert isinstance(region, Region)
    mask, truth = mask_of(region.levels, scan.pixels.shape), drawn(scan.nodules, scan.pixels.shape)
    both, either = int(np.count_nonzero(mask & truth)), int(np.count_nonzero(mask | truth)) or 1
    on_nodule = any(_box_iou(region, nodule) >= ON_NODULE_IOU for nodule in scan.nodules)
    return [1, 2 * both / (both + either), both / either, on_nodule]


def _box_iou(first: Nodule, second: Nodule) -> float:
    boxes = np.array([first.box, second.box])
    both = (boxes[:, 2:].min(axis=0) - boxes[:, :2].max(axis=0)).clip(0).prod()
    return float(both / ((boxes[:, 2:] - boxes[:, :2]).prod(axis=1).sum() - both))


def validation_dice(fed: Federation, weights: Weights) -> float | None:
    try:
        scans, total = fed.sum(DiceSum(weights=weights)).values
    except TooFewPatients:
        return None
    return float(total / scans)


def overlap_sections(fed: Federation, weights: Weights, group: Literal["test", "all"]) -> list[Section]:
    answers = fed.each(SiteOverlap(group=group, weights=weights))
    rows = []
    for place, kind in enumerate(KINDS):
        every = {site: answers[site].reshape(-1, 5, 5)[place] for site in sorted(answers)}
        sums = {site: own for site, own in every.items() if own.any()}
        if len(sums) > 1:
            sums[ALL] = np.sum(list(sums.values()), axis=0)
        rows += [(site, kind, *_figures(own)) for site, own in sums.items()]
    title = f"Segmentation: {'test patients' if group == 'test' else 'held out'}"
    return [Section(title=title, text=_TEXT, columns=_COLUMNS, rows=tuple(rows))] if rows else []


def _figures(sums: Floats) -> tuple[Cell, ...]:
    dice, dice_interval = estimate(lambda totals: totals[1] / totals[0], sums)
    iou, iou_interval = estimate(lambda totals: totals[2] / totals[0], sums)
    scans, on_nodule = sums[0, 1], float(sums[0, 4] / sums[0, 1])
    return int(scans), dice, worded(dice_interval), iou, worded(iou_interval), on_nodule
