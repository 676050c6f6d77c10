"""What a fitted model holds, and the scores that it gives."""

import json
from functools import lru_cache
from typing import Literal

import numpy as np

from thyrofed.errors import ThyrofedError
from thyrofed.federation import Weights
from thyrofed.model import Model
from thyrofed.query import SiteView
from thyrofed.settings import Strict, checked
from thyrofed.systems.llr_rf.bases import Basis, expand, network, sigmoid, with_ones
from thyrofed.systems.llr_rf.boosting import margins
from thyrofed.systems.llr_rf.encoding import Encoding, Table
from thyrofed.systems.llr_rf.forest import vote_shares
from thyrofed.systems.llr_rf.options import Kind
from thyrofed.systems.llr_rf.repeats import WHOLE, Repeats
from thyrofed.systems.llr_rf.steps import Floats, Mask, slices

NEIGHBOURS = 9
ABNORMAL_RESIDUAL = 2.0

_BASES: dict[Kind, Basis] = {"naive-bayes": "squares", "elm": "sigmoids", "svm": "cosines"}
_SHORTLIST = 256  # of the nearest rows, among which each repeat finds its own nearest


class Fitted(Strict):
    """A model's `settings`. It is one fit on all training patients, or one for each repeat or each fold."""

    kind: Kind
    encoding: Encoding
    repeats: Repeats | None = None
    by: Literal["repeat", "fold"] = "repeat"
    home: str = ""  # the site whose training rows are the neighbours
    tiers: tuple[float, ...] = ()  # the scores at which the three upper tiers begin

    @classmethod
    def of(cls, model: Model) -> "Fitted":
        return _parsed(json.dumps(model.settings))

    def model(self, tensors: Weights) -> Model:
        return Model(tensors=tensors, settings=self.model_dump(mode="json"))

    @property
    def fits(self) -> int:
        return (
            1 if self.repeats is None else self.repeats.count if self.by == "repeat" else self.repeats.folds
        )


@lru_cache(maxsize=64)
def _parsed(settings: str) -> Fitted:
    return checked(Fitted, json.loads(settings), "the model's settings are damaged")


def scores_by_fit(model: Model, table: Table) -> Floats:
    """(fits, rows)."""
    fitted, tensors = Fitted.of(model), model.tensors
    if fitted.kind == "forest":
        return vote_shares(tensors, table.codes, fitted.fits)
    if fitted.kind == "adaboost":
        return ((1 + margins(tensors["table"].array, table.codes)) / 2).clip(0, 1)
    terms = expand(table.design, _BASES.get(fitted.kind, "columns"), tensors)
    if fitted.kind == "neural-network":
        return sigmoid(network(terms, tensors["coefficients"].array)[0])
    return sigmoid(tensors["coefficients"].array @ terms.T)


def scores_at(site: SiteView, model: Model) -> Floats:
    """As `scores_by_fit`. Those that take long are kept, and they outlast the choice of the cut-offs."""
    fitted = Fitted.of(model)
    table = Table.at(site, fitted.encoding)
    if fitted.kind == "nearest-neighbours":
        return site.keep(model.digest, lambda: _neighbours(site, fitted, table))
    if fitted.kind == "forest":
        trees = tuple(model.tensors[key].digest for key in ("characteristics", "cuts", "votes", "roots"))
        key = (*trees, fitted.encoding.model_dump_json())
        return site.keep(key, lambda: scores_by_fit(model, table))
    return scores_by_fit(model, table)


def unseen_scores(site: SiteView, model: Model, training: bool) -> Floats:
    """The mean over the fits. For a training row, over those that left it out; NaN if none did."""
    fitted, scores = Fitted.of(model), scores_at(site, model)
    unseen = np.ones(scores.shape, bool)
    if training and fitted.repeats:
        places = fitted.repeats.places(site)
        unseen = places[1:] < 0 if fitted.by == "repeat" else places[WHOLE] == np.arange(len(scores))[:, None]
    fits = unseen.sum(axis=0)
    mean: Floats = np.where(fits, (scores * unseen).sum(axis=0) / np.maximum(fits, 1), np.nan)
    return mean


def is_abnormal(model: Model, table: Table, labels: Mask) -> Mask:
    """Whether the outcome is an outlier, by its Pearson residual under a plain logistic regression."""
    log_odds = with_ones(table.design) @ model.tensors["plain"].array[0]
    abnormal: Mask = np.where(labels, -log_odds, log_odds) > 2 * np.log(ABNORMAL_RESIDUAL)
    return abnormal


def _neighbours(site: SiteView, fitted: Fitted, table: Table) -> Floats:
    if fitted.repeats is None or fitted.home not in site.training_cases:
        raise ThyrofedError("Nearest neighbours need the training rows, which only a simulation has at hand.")
    home = SiteView(fitted.home, site.system, site.training_cases[fitted.home], site.min_patients, 0)
    known = Table.at(home, fitted.encoding).design
    inside = fitted.repeats.fitting(home, np.arange(1, fitted.fits + 1))
    scores = np.empty((fitted.fits, len(table)))
    for block in slices(len(table), len(known), 2**20):
        distances = np.square(known).sum(axis=1) - 2 * table.design[block] @ known.T
        nearest = distances.round(9).argsort(kind="stable")[:, :_SHORTLIST]
        for score, members in zip(scores, inside, strict=True):
            voters = members[nearest] & (members[nearest].cumsum(axis=1) <= NEIGHBOURS)
            score[block] = (voters & home.labels[nearest]).sum(axis=1) / np.maximum(voters.sum(axis=1), 1)
    return scores
