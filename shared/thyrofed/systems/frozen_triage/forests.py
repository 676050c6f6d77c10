"""The two forests. At a site, the heatmaps' features become a table, on which llr-rf's forest grows."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from thyrofed.blobs import Blob
from thyrofed.federation import Federation, Weights
from thyrofed.query import Query, SiteView
from thyrofed.study import Study
from thyrofed.systems.frozen_triage.features import NAMES
from thyrofed.systems.frozen_triage.findings import Examiner
from thyrofed.systems.frozen_triage.patches import divide
from thyrofed.systems.frozen_triage.relay import Relay
from thyrofed.systems.frozen_triage.settings import Options
from thyrofed.systems.llr_rf.encoding import Encoding
from thyrofed.systems.llr_rf.forest import Forest, Grower
from thyrofed.systems.llr_rf.nodes import NodeClasses, NodePatients
from thyrofed.systems.llr_rf.numbers import NumberCounts
from thyrofed.systems.llr_rf.repeats import NO_FOLD, WHOLE, Repeats
from thyrofed.systems.llr_rf.schema import Feature
from thyrofed.systems.llr_rf.steps import Floats
from thyrofed.systems.llr_rf.survey import Moments, survey
from thyrofed.systems.llr_rf.system import LlrRf
from thyrofed.systems.llr_rf.together import Together, complete

MAX_DEPTH = 12
FEATURES = tuple(Feature(name=name, kind="number") for name in NAMES)


class ForestSums(Together):
    name = "heatmap_forest_sums"
    leaves = (
        "for features of heatmaps: their sums, how many patients fall in each range, and the positive and "
        "negative slides in ranges that hold the minimum number of patients"
    )

    group: Literal["train"] = "train"
    unet: Blob

    def answer(self, site: SiteView) -> Floats:
        if any(type(part) not in (NumberCounts, Moments, NodePatients, NodeClasses) for part in self.parts):
            raise ValueError("a part is none of a forest's")
        table = site.keep(("table", self.unet.digest), lambda: self._table(site))
        return super().answer(table) if table.cases else np.zeros(sum(math.prod(p.shape) for p in self.parts))

    def _table(self, site: SiteView) -> SiteView:
        examiner = Examiner.at(site, self.unet)
        cases = divide(site, examiner.options.forest_share)[1]
        rows = [replace(case, values=f.row) for case, f in zip(cases, examiner.findings(cases), strict=True)]
        study = Study(
            name="heatmaps", system="llr-rf", options={"features": FEATURES}, seed=site.system.study.seed
        )
        return replace(site, system=LlrRf(study), cases=rows, _kept={})


@dataclass(frozen=True)
class Forests:
    encoding: Encoding
    tensors: Weights
    slides: int
    importances: dict[str, float]  # in the second forest


def fit_forests(fed: Federation, unet: Blob, options: Options, seed: int) -> Forests:
    """The first ranks all the features. The second reads the best of them, and gives the probability."""

    def on_heatmaps(query: Query) -> Query:
        return ForestSums(unet=unet, parts=query.parts if isinstance(query, Together) else (query,))

    relay = Relay(fed, on_heatmaps)
    fed.progress("heatmaps", 0, 1)
    found = complete(relay, survey(FEATURES, "train", fed.min_patients))
    fed.progress("heatmaps", 1, 1)

    def grow(name: str, encoding: Encoding) -> Forest:
        grower = Grower(
            encoding=encoding,
            repeats=Repeats(count=0, folds=1),
            rows=found.rows,
            prevalence=found.prevalence,
            minimum=fed.min_patients,
            max_depth=MAX_DEPTH,
            seed=seed,
            progress=fed.progress,
        )
        subsets = np.tile([WHOLE, NO_FOLD], (options.trees, 1))
        return complete(
            relay, grower.grow(name, subsets, np.full(options.trees, math.isqrt(len(encoding.names))))
        )

    ranking = np.argsort(-grow("first forest", found.encoding).importances, kind="stable")
    best = found.encoding.only([found.encoding.names[at] for at in ranking[: options.top_features]])
    forest = grow("second forest", best)
    shares = forest.importances / max(forest.importances.sum(), 1e-12)
    return Forests(
        best, forest.tensors, round(found.rows), dict(zip(best.names, shares.tolist(), strict=True))
    )
