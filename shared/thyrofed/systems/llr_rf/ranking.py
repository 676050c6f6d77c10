"""How a model ranks nodules: benign and malignant counts in merged bins of its score."""

from dataclasses import dataclass

import numpy as np

from thyrofed.blobs import Blob
from thyrofed.federation import Federation
from thyrofed.model import Model
from thyrofed.query import Group, SiteView
from thyrofed.stats.bins import ROUNDING, bin_of, merged_numbers
from thyrofed.systems.llr_rf.bases import sigmoid
from thyrofed.systems.llr_rf.encoding import Table
from thyrofed.systems.llr_rf.repeats import TESTING, VALIDATING
from thyrofed.systems.llr_rf.scoring import Fitted, is_abnormal, scores_at, unseen_scores
from thyrofed.systems.llr_rf.steps import Floats, Indices, Part, Steps, ask, shares

# Even in the logit near 0.5, and wider towards the ends, which only an overconfident model reaches.
EDGES = sigmoid(np.sinh(np.linspace(-3.5, 3.5, 255)))
BINS = len(EDGES) + 1


class _OnScores(Part):
    """There is one set of scores; or, by repeat, each repeat's on its validating and its testing patients."""

    model: Model
    by_repeat: bool

    @property
    def sets(self) -> int:
        return 2 * Fitted.of(self.model).fits if self.by_repeat else 1

    def _scored(self, site: SiteView) -> tuple[Indices, Indices, Indices]:
        """The set, the row and the bin of each score."""
        repeats = Fitted.of(self.model).repeats
        if self.by_repeat and repeats:
            parts = [repeats.places(site)[1:] == part for part in (VALIDATING, TESTING)]
            scores = np.where(parts, scores_at(site, self.model), np.nan).reshape(self.sets, -1)
        else:
            scores = unseen_scores(site, self.model, self.group == "train")[None]
        sets, rows = np.nonzero(~np.isnan(scores))
        return sets, rows, bin_of(scores[sets, rows], EDGES)


class ScorePatients(_OnScores):
    name = "llr_rf_score_patients"
    leaves = "how many patients have a model's score in each bin, whatever their labels"

    # One site's fine histogram would be all but its list of scores, so a site that is alone merges it first.
    merge_to: int | None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.sets, BINS

    def answer(self, site: SiteView) -> Floats:
        sets, rows, bins = self._scored(site)
        weights = shares(site)[rows]
        if self.merge_to:
            totals = np.bincount(sets * BINS + bins, weights, self.sets * BINS).reshape(self.shape)
            numbers = merged_numbers(totals, self.merge_to)
            last = np.array([np.searchsorted(row, row, side="right") - 1 for row in numbers])
            bins = last[sets, bins]
        return np.bincount(sets * BINS + bins, weights, self.sets * BINS).astype(np.float64)


class ScoreClasses(_OnScores):
    name = "llr_rf_score_classes"
    leaves = "benign and malignant counts, and how many of them are outliers, in merged bins of a score"

    merged: Blob  # (sets, BINS); -1 throughout a set with too few patients

    @property
    def shape(self) -> tuple[int, ...]:
        return self.sets, 1 + ("plain" in self.model.tensors), 2, int(self.merged.array.max(initial=0)) + 1

    def answer(self, site: SiteView) -> Floats:
        sets, rows, bins = self._scored(site)
        abnormal = np.zeros(len(site.labels), bool)
        if "plain" in self.model.tensors:
            abnormal = is_abnormal(self.model, Table.at(site, Fitted.of(self.model).encoding), site.labels)
        merged = self.merged.array[sets, bins]
        places = np.array([sets, abnormal[rows], site.labels[rows], merged])[:, merged >= 0]
        cells = np.ravel_multi_index(tuple(places), self.shape)
        return np.bincount(cells, minlength=np.prod(self.shape)).astype(np.float64)


@dataclass(frozen=True)
class Ranking:
    edges: Floats  # a score on an edge is in the bin above
    counts: Floats  # (2, bins): benign, then malignant
    ordinary: Floats  # the same without the outliers, if the model can tell them

    def below(self, scores: Floats) -> Floats:
        """(2, scores): the counts under each score. Within a bin they are interpolated."""
        knots = np.concatenate([[0], self.edges, [1]])
        return np.array([np.interp(scores, knots, [0, *counts.cumsum()]) for counts in self.counts])


@dataclass(frozen=True)
class Ranker:
    minimum: int
    alone: bool  # whether this is a federation of one

    @classmethod
    def of(cls, fed: Federation) -> "Ranker":
        return cls(fed.min_patients, alone=len(fed.sites) == 1)

    def rank(self, model: Model, group: Group, by_repeat: bool = False) -> Steps[list[Ranking]]:
        merge_to = self.minimum if self.alone else None
        patients = yield from ask(
            ScorePatients(group=group, model=model, by_repeat=by_repeat, merge_to=merge_to)
        )
        merged = merged_numbers(patients, self.minimum).astype(np.int16)
        merged[patients.sum(axis=1) < self.minimum - ROUNDING] = -1
        counts = yield from ask(
            ScoreClasses(group=group, model=model, by_repeat=by_repeat, merged=Blob(merged))
        )
        rankings = []
        for numbers, classes in zip(merged, counts, strict=True):
            edges = EDGES[np.diff(numbers) > 0]
            classes = classes[..., : len(edges) + 1]
            rankings.append(Ranking(edges, classes.sum(axis=0), classes[0]))
        return rankings


def nearest_corner(rankings: list[Ranking]) -> float:
    """The first ranking's edge at which the ROC curve of all of them together is nearest to (0, 1)."""
    edges, totals = rankings[0].edges, sum(ranking.counts.sum(axis=1) for ranking in rankings)
    if not len(edges) or not np.all(totals):
        return 0.5
    specificity, missed = (sum((ranking.below(edges) for ranking in rankings), np.zeros(())).T / totals).T
    return float(edges[np.hypot(1 - specificity, missed).argmin()])
