"""Counting slides by how the triage did on them, and refitting its cut-offs for a wanted recall."""

from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from thyrofed.blobs import Blob
from thyrofed.federation import Federation
from thyrofed.model import Model
from thyrofed.query import Query, SiteView
from thyrofed.readers.slides.cells import COMMON, INTERMEDIATE, SUBTYPES, subtype_of
from thyrofed.stats.bins import ROUNDING, merge_bins, merged_numbers
from thyrofed.systems.frozen_triage.findings import Examiner, Fitted, triage
from thyrofed.systems.frozen_triage.training import total_of
from thyrofed.systems.frozen_triage.tree import Fork, scaled
from thyrofed.systems.llr_rf.steps import Floats, Indices, Mask, shares

KINDS = (None, *SUBTYPES)
COMMON_KINDS = 1 + len(COMMON)  # a slide with no stated subtype is taken for a common one
FACTORS = (2.0 ** (np.arange(-28, 13) / 4)).tolist()  # on the tree's lengths


class _OnVerdicts(Query):
    alone = True

    group: Literal["validation", "test", "all"]
    model: Model

    def reviewed(self, site: SiteView, tree: Fork) -> Mask:
        findings = Examiner.at(site, self.model.tensors["unet"]).findings(site.cases)
        pairs = zip(site.scores(self.model), findings, strict=True)
        return np.array([triage(tree, score, finding)[0] == "review" for score, finding in pairs])

    def wrong(self, site: SiteView) -> Mask:
        return np.asarray((site.scores(self.model) >= self.model.threshold) != site.labels)

    def due(self, site: SiteView) -> Mask:
        """Review is right for every intermediate slide, and for any that is misclassified."""
        return np.asarray(self.wrong(site) | [subtype_of(case.values) in INTERMEDIATE for case in site.cases])

    @property
    def tree(self) -> Fork:
        return Fitted.model_validate(self.model.settings).triage


class SubtypeCounts(_OnVerdicts):
    name = "triage_by_subtype"
    leaves = (
        "how many patients each subtype has; then, for groups of subtypes that hold the minimum number of "
        "patients, how many slides are misclassified, need review and are sent to it"
    )

    merged: tuple[int, ...] | None = None  # each kind's group

    def answer(self, site: SiteView) -> Floats:
        kinds = [KINDS.index(subtype_of(case.values)) for case in site.cases]
        if self.merged is None:
            return np.bincount(kinds, shares(site), len(KINDS)).astype(np.float64)
        wrong, due, reviewed = self.wrong(site), self.due(site), self.reviewed(site, self.tree)
        columns = (None, wrong, due, reviewed, due & reviewed, wrong & ~reviewed)
        groups = np.array(self.merged)[kinds]
        return np.stack([np.bincount(groups, own, max(self.merged) + 1) for own in columns], axis=1)


@dataclass(frozen=True)
class Tally:
    kinds: tuple[str | None, ...]
    slides: int
    wrong: int
    due: int
    reviewed: int
    caught: int  # due, and reviewed
    escaped: int  # misclassified, and not reviewed

    @classmethod
    def of(cls, tallies: list["Tally"]) -> "Tally":
        kinds, *counts = zip(*(vars(tally).values() for tally in tallies), strict=True)
        return cls(sum(kinds, ()), *map(sum, counts))


def tally(fed: Federation, query: SubtypeCounts) -> list[Tally]:
    """Subtypes with too few patients are joined to their neighbours; rare to common only if it must be."""
    patients = total_of(fed, query)
    kept = merge_bins(patients.round(3), fed.min_patients, spare=COMMON_KINDS - 1)
    merged = np.searchsorted(kept, np.arange(len(KINDS)))
    counts = total_of(fed, query.model_copy(update={"merged": tuple(merged.tolist())})).reshape(
        len(kept) + 1, -1
    )
    return [
        Tally(tuple(KINDS[at] for at in np.flatnonzero((merged == group) & (patients > 0))), *map(round, row))
        for group, row in enumerate(counts.tolist())
    ]


class ReviewBySize(_OnVerdicts):
    """A slide's side is that of its probability. Its bin is the number of FACTORS that send it to review."""

    name = "triage_by_size"
    leaves = (
        "how many validation patients have their largest lesion in each range of sizes; then, in ranges that "
        "hold the minimum number of patients, how many slides need review"
    )

    group: Literal["validation"] = "validation"
    merged: Blob | None = None  # (2, bins); -1 throughout a side with too few patients

    def answer(self, site: SiteView) -> Floats:
        tree, width = self.tree, len(FACTORS) + 1
        sides = (site.scores(self.model) >= tree.cut).astype(np.intp)
        bins = np.sum([self.reviewed(site, _rescaled(tree, factor, factor)) for factor in FACTORS], axis=0)
        if self.merged is None:
            return np.bincount(sides * width + bins, shares(site), 2 * width).astype(np.float64)
        bins = self.merged.array[sides, bins]
        cells = ((sides * width + bins) * 2 + self.due(site))[bins >= 0]
        return np.bincount(cells, minlength=4 * width).astype(np.float64)


def _rescaled(tree: Fork, below: float, above: float) -> Fork:
    return tree.model_copy(update={"below": scaled(tree.below, below), "above": scaled(tree.above, above)})


def _choices(merged: Indices, patients: Floats, counts: Floats) -> list[tuple[float, NDArray[np.float64]]]:
    """For one side: each factor between merged bins, with the slides (not due, due) that it sends."""
    filled = np.flatnonzero(patients)
    if merged[0] < 0:
        return [(1.0, np.zeros(2))]
    ends = np.flatnonzero(np.diff(merged[filled]))
    # FACTORS[k] sends the bins above k. The last choice sends none, and is the tree's own if that does.
    gaps = [int(filled[end] + filled[end + 1] - 1) // 2 for end in ends]
    gaps += [filled[0] - 1] if filled[0] else []
    none = min(max(filled[-1], FACTORS.index(1)), len(FACTORS) - 1)
    return [
        (FACTORS[k], counts[merged[filled[filled <= k]].max(initial=-1) + 1 :].sum(axis=0))
        for k in [*gaps, none]
    ]


def refit(fed: Federation, model: Model, recall: float) -> tuple[Fork, float | None]:
    """The tree that reaches the recall, or comes nearest, with the fewest reviews; and its recall.

    The cut-offs on each side of the probability move together, so there are just two numbers to fit.
    """
    query = ReviewBySize(model=model)
    patients = total_of(fed, query).reshape(2, -1)
    merged = merged_numbers(patients, fed.min_patients)
    merged[patients.sum(axis=1) < fed.min_patients - ROUNDING] = -1
    counts = total_of(fed, query.model_copy(update={"merged": Blob(merged)})).reshape(2, -1, 2)
    due = counts[..., 1].sum()
    if not due:
        return query.tree, None
    pairs = [
        (below, above, first + second)
        for (below, first), (above, second) in product(*map(_choices, merged, patients, counts))
    ]
    below, above, sent = min(pairs, key=lambda pair: (-min(pair[2][1] / due, recall), pair[2].sum()))
    return _rescaled(query.tree, below, above), float(sent[1] / due)
