"""The paper's procedure: selection, the forest, and the models that it is compared with."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from thyrofed.blobs import Blob
from thyrofed.federation import Federation, Weights
from thyrofed.model import Model
from thyrofed.stats.auc import auc
from thyrofed.systems.llr_rf import regressions
from thyrofed.systems.llr_rf.boosting import adaboost
from thyrofed.systems.llr_rf.derivatives import Regression
from thyrofed.systems.llr_rf.forest import Grower
from thyrofed.systems.llr_rf.lasso import Selection, select
from thyrofed.systems.llr_rf.newton import whole_repeats
from thyrofed.systems.llr_rf.options import KINDS, Kind, Options
from thyrofed.systems.llr_rf.ranking import Ranker
from thyrofed.systems.llr_rf.repeats import WHOLE, Repeats, plan_repeats
from thyrofed.systems.llr_rf.scoring import Fitted
from thyrofed.systems.llr_rf.steps import Steps, abreast
from thyrofed.systems.llr_rf.survey import Survey
from thyrofed.systems.llr_rf.together import complete

# These are single fits on all training patients, and they do their own selecting, or none.
ON_EVERYTHING = ("logistic", "lasso-logistic")


@dataclass
class ForestFacts:
    mtry: int
    tuning: dict[int, float | None]  # the cross-validated AUC of each mtry that was tried
    importances: dict[str, float]


class Training:
    def __init__(self, fed: Federation, options: Options, survey: Survey, seed: int) -> None:
        self._fed, self._options, self._survey, self._seed = fed, options, survey, seed
        self.repeats: Repeats = complete(fed, plan_repeats(options.repeats, options.folds, fed.min_patients))
        self._everything = Regression(encoding=survey.encoding, repeats=self.repeats)
        fed.progress("selection", 0, 1)
        self.selection: Selection = complete(
            fed, select(self._everything, survey.prevalence, options.penalties, options.keep_share)
        )
        fed.progress("selection", 1, 1)
        self._selected = Regression(encoding=survey.encoding.only(self.selection.kept), repeats=self.repeats)
        self.forest: ForestFacts | None = None

    def fit(self) -> dict[Kind, Model]:
        final = self._options.model
        kinds = [kind for kind in KINDS if kind == final or kind in self._options.comparisons]
        kinds = [kind for kind in kinds if kind != "nearest-neighbours" or self._fed.may_hold_rows]
        plain = regressions.logistic(self._regression(final))
        outliers, *tensors = complete(self._fed, abreast([plain, *map(self._fit, kinds)]))
        tensors[kinds.index(final)]["plain"] = outliers["coefficients"]
        return {kind: self._fitted(kind).model(own) for kind, own in zip(kinds, tensors, strict=True)}

    def _regression(self, kind: Kind) -> Regression:
        reads_all = kind in ON_EVERYTHING or (kind == "forest" and self._options.forest_reads == "all")
        return self._everything if reads_all else self._selected

    def _fitted(self, kind: Kind) -> Fitted:
        return Fitted(
            kind=kind,
            encoding=self._regression(kind).encoding,
            repeats=None if kind in ON_EVERYTHING else self.repeats,
            home=next(iter(self._fed.sites)) if kind == "nearest-neighbours" else "",
        )

    def _fit(self, kind: Kind) -> Steps[Weights]:
        selected, rng = self._selected, np.random.default_rng([self._seed, *kind.encode()])
        rounds, minimum = self._options.boosting_rounds, self._fed.min_patients
        fits: dict[Kind, Callable[[], Steps[Weights]]] = {
            "forest": self._forest,
            "logistic": lambda: regressions.logistic(self._everything),
            "lasso-logistic": lambda: regressions.lasso_logistic(self._everything, self.selection),
            "stepwise-logistic": lambda: regressions.stepwise_logistic(selected),
            "ridge-logistic": lambda: regressions.ridge_logistic(selected),
            "lda": lambda: regressions.lda(selected),
            "naive-bayes": lambda: regressions.naive_bayes(selected),
            "elm": lambda: regressions.elm(selected, rng),
            "neural-network": lambda: regressions.neural_network(selected),
            "adaboost": lambda: adaboost(selected.encoding, self.repeats, rounds, minimum),
            "svm": lambda: regressions.svm(selected, rng),
        }
        return {} if kind == "nearest-neighbours" else (yield from fits[kind]())

    def _forest(self) -> Steps[Weights]:
        options, encoding = self._options, self._regression("forest").encoding
        grower = Grower(
            encoding=encoding,
            repeats=self.repeats,
            rows=self._survey.rows,
            prevalence=self._survey.prevalence,
            minimum=self._fed.min_patients,
            max_depth=options.max_depth,
            seed=self._seed,
            progress=self._fed.progress,
        )
        grid = sorted({min(mtry, len(encoding.names)) for mtry in options.mtry})
        tuning = (yield from self._tune(grower, grid)) if len(grid) > 1 else {}
        mtry = max(grid, key=lambda tried: tuning.get(tried) or 0)
        subsets = whole_repeats(np.arange(1, self.repeats.count + 1).repeat(options.trees))
        forest = yield from grower.grow("forest", subsets, np.full(len(subsets), mtry))
        shares = forest.importances / max(forest.importances.sum(), 1e-12)
        self.forest = ForestFacts(mtry, tuning, dict(zip(encoding.names, shares.tolist(), strict=True)))
        return forest.tensors

    def _tune(self, grower: Grower, grid: list[int]) -> Steps[dict[int, float | None]]:
        """Cross-validation over all training patients."""
        tried, folds, _ = np.indices((len(grid), self.repeats.folds, self._options.tuning_trees)).reshape(
            3, -1
        )
        subsets = np.column_stack([np.full(len(folds), WHOLE), folds])
        forests = yield from grower.grow("tuning mtry", subsets, np.array(grid)[tried])
        fitted = Fitted(kind="forest", encoding=grower.encoding, repeats=self.repeats, by="fold")
        roots = np.split(forests.tensors["roots"].array, len(grid))
        models = [fitted.model(forests.tensors | {"roots": Blob(own)}) for own in roots]
        ranker = Ranker.of(self._fed)
        rankings = yield from abreast(ranker.rank(model, "train") for model in models)
        return {mtry: auc(ranking.counts) for mtry, (ranking,) in zip(grid, rankings, strict=True)}
