"""The four tiers of suspicion: their cut-offs, the advice for each, and how often each is malignant."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from thyrofed.model import Model
from thyrofed.query import Group, Query, SiteView
from thyrofed.stats.bins import ROUNDING, bin_of, merged_numbers
from thyrofed.stats.normal import TAIL, Interval
from thyrofed.stats.proportions import Confusion, confusion_sums
from thyrofed.systems.llr_rf.gaps import MissingCounts
from thyrofed.systems.llr_rf.ranking import Ranker, Ranking, nearest_corner
from thyrofed.systems.llr_rf.repeats import bootstrap_weights, patient_keys
from thyrofed.systems.llr_rf.schema import Feature
from thyrofed.systems.llr_rf.scoring import Fitted, unseen_scores
from thyrofed.systems.llr_rf.steps import Floats, Indices, Part, Steps, ask, shares, slices

ADVICE = {
    "benign": "sonographic follow-up after 6 months",
    "low suspicion": "sonographic follow-up after 3 months, or FNA biopsy",
    "intermediate suspicion": "FNA biopsy",
    "high suspicion": "FNA biopsy or surgical treatment",
}
TIERS = tuple(ADVICE)
BOOTSTRAPS = 1000


def is_about_malignancy(target: str) -> bool:
    return target == "mal" or "malig" in target


def advice(tier: int, target: str) -> str:
    """The paper's advice would be wrong for a model of anything else, such as metastasis."""
    return ADVICE[TIERS[tier]] if is_about_malignancy(target) else "none, as the target is not malignancy"


def tier_of(scores: ArrayLike, model: Model) -> Indices:
    return bin_of(scores, np.array(Fitted.of(model).tiers))


def in_order(lower: float, upper: float) -> tuple[float, float, float]:
    """Where the upper three tiers begin. The paper takes it for granted that lower < 0.5 < upper.

    An upper cut-off under 0.5 changes places with it, so that a nodule which the model calls malignant is
    always advised a biopsy. A lower one past the middle cut-off is moved down to it, and "low" is then empty.
    """
    middle, high = sorted((0.5, upper))
    return min(lower, middle), middle, high


class BenignScores(Part):
    name = "llr_rf_benign_scores"
    leaves = "the sum and the number of the benign nodules' scores, in each of 1,000 bootstrap samples"

    model: Model

    @property
    def shape(self) -> tuple[int, ...]:
        return BOOTSTRAPS, 2

    def answer(self, site: SiteView) -> Floats:
        scores = unseen_scores(site, self.model, self.group == "train")
        counted = ~site.labels & ~np.isnan(scores)
        sums = np.array(
            [np.bincount(site.patients, column) for column in (np.where(counted, scores, 0), counted)]
        )
        keys, draws = patient_keys(site)[sums[1] > 0], np.arange(BOOTSTRAPS)
        blocks = slices(BOOTSTRAPS, len(keys), 2**18)
        return np.vstack(
            [bootstrap_weights(keys, "benign", draws[b]) @ sums[:, sums[1] > 0].T for b in blocks]
        )


@dataclass(frozen=True)
class Evidence:
    """What one group of patients says about a model's cut-offs."""

    ranking: Ranking
    benign: Floats  # as `BenignScores` gives it


def gather(model: Model, group: Group, ranker: Ranker) -> Steps[Evidence]:
    (ranking,) = yield from ranker.rank(model, group)
    # Twice, since these are nodules: the mean of just a few patients' scores must not leave.
    if ranking.counts[0].sum() < 2 * ranker.minimum:
        return Evidence(ranking, np.zeros((BOOTSTRAPS, 2)))
    return Evidence(ranking, (yield from ask(BenignScores(group=group, model=model))))


def with_cut_offs(model: Model, evidence: list[Evidence]) -> Model:
    """With too few benign nodules to set the lower cut-off, it is 0, and no nodule is called benign."""
    upper = nearest_corner([part.ranking for part in evidence])
    scores, nodules = np.sum([part.benign for part in evidence], axis=0).T
    lower = np.quantile(scores[nodules > 0] / nodules[nodules > 0], TAIL) if nodules.any() else 0.0
    fitted = Fitted.of(model).model_copy(update={"tiers": in_order(round(float(lower), 6), upper)})
    return fitted.model(model.tensors).at_threshold(upper)


class TierCounts(Part):
    name = "llr_rf_tier_counts"
    leaves = "how many patients each tier has; then benign and malignant counts in the merged tiers"

    model: Model
    merged: tuple[tuple[int, ...], ...] = ()  # the tiers in each; without them, the count is label-blind

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.merged), 5, 4) if self.merged else (len(TIERS),)

    def answer(self, site: SiteView) -> Floats:
        scores = unseen_scores(site, self.model, self.group == "train")
        scored = ~np.isnan(scores)
        tiers, labels, patients = (
            tier_of(scores[scored], self.model),
            site.labels[scored],
            site.patients[scored],
        )
        if not scored.any():
            return np.zeros(self.shape)
        if not self.merged:
            return np.bincount(tiers, shares(site)[scored], len(TIERS)).astype(np.float64)
        return np.array(
            [confusion_sums(np.isin(tiers, members), labels, patients) for members in self.merged]
        )


@dataclass(frozen=True)
class TierRate:
    tiers: tuple[int, ...]  # several, where one alone has too few patients
    nodules: int
    malignant: int
    interval: Interval


def tier_rates(model: Model, group: Group, minimum: int) -> Steps[list[TierRate]]:
    patients = yield from ask(TierCounts(group=group, model=model))
    if patients.sum() < minimum - ROUNDING:
        return []
    merged = _members(_merge(patients, minimum))
    return _rates(merged, (yield from ask(TierCounts(group=group, model=model, merged=merged))))


class OwnTiers(Query):
    name = "llr_rf_own_tiers"
    leaves = "as a held-out center: benign and malignant counts in merged tiers, and which columns it lacks"
    alone = True

    group: Literal["all"] = "all"
    model: Model

    def answer(self, site: SiteView) -> Floats:
        numbers = _merge(TierCounts(group="all", model=self.model).answer(site), site.min_patients)
        sums = TierCounts(group="all", model=self.model, merged=_members(numbers)).answer(site)
        lacking = MissingCounts(features=self._features).answer(site)[:, 2]
        return np.concatenate([numbers, lacking, sums.ravel()])

    def unpack(self, answer: Floats) -> tuple[list[TierRate], list[str]]:
        numbers, lacking, sums = np.split(answer, [len(TIERS), len(TIERS) + len(self._features)])
        names = [feature.name for feature, lacks in zip(self._features, lacking, strict=True) if lacks]
        return _rates(_members(numbers.astype(np.intp)), sums.reshape(-1, 5, 4)), names

    @property
    def _features(self) -> tuple[Feature, ...]:
        return tuple(column.feature for column in Fitted.of(self.model).encoding.characteristics)


def _merge(patients: Floats, minimum: int) -> Indices:
    """Each tier's merged number, or -1 if it is empty."""
    numbers = np.full(len(patients), -1)
    numbers[patients > 0] = merged_numbers(patients[patients > 0], minimum)
    return numbers


def _members(numbers: Indices) -> tuple[tuple[int, ...], ...]:
    return tuple(tuple(np.flatnonzero(numbers == number).tolist()) for number in range(numbers.max() + 1))


def _rates(merged: tuple[tuple[int, ...], ...], totals: Floats) -> list[TierRate]:
    rates = []
    for tiers, sums in zip(merged, totals, strict=True):
        # A tier's malignancy rate is the positive predictive value of being in it.
        confusion = Confusion.from_sums(sums)
        malignant, _, benign, _ = confusion.counts.astype(int).tolist()
        rates.append(TierRate(tiers, malignant + benign, malignant, confusion.proportions()["ppv"][1]))
    return rates
