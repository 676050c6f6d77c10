"""The system `frozen-triage`."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from thyrofed.blobs import Blob
from thyrofed.cases import Case
from thyrofed.federation import Federation, TooFewPatients, Weights
from thyrofed.model import Model
from thyrofed.query import Mechanism, SiteView
from thyrofed.sections import Section
from thyrofed.study import Study
from thyrofed.systems.base import Outcome, System
from thyrofed.systems.frozen_triage.findings import Examiner, Fitted, probabilities
from thyrofed.systems.frozen_triage.forests import Forests, ForestSums, fit_forests
from thyrofed.systems.frozen_triage.heatmap import require_resolution
from thyrofed.systems.frozen_triage.patches import specimen_of
from thyrofed.systems.frozen_triage.predict import predict
from thyrofed.systems.frozen_triage.report import ON_COMMON, HasCommon, model_sections, result_sections
from thyrofed.systems.frozen_triage.review import ReviewBySize, SubtypeCounts, refit
from thyrofed.systems.frozen_triage.settings import resolve
from thyrofed.systems.frozen_triage.training import Census, Overlap, UnetRound, can_hold_back, train_unet
from thyrofed.systems.frozen_triage.tree import Fork

if TYPE_CHECKING:
    from thyrofed.export import Graph


@dataclass(frozen=True, kw_only=True)
class Triage(Outcome):
    sections: list[Section]


class FrozenTriage(System):
    summary = (
        "A U-Net is trained to outline lesions on whole slides, and random forests to call a slide benign or "
        "malignant from its heatmap. A small tree sends doubtful slides to a pathologist."
    )
    modality = "slides"
    unit = "slides"
    threshold_rule = "The threshold is the triage tree's, which the study sets."

    def __init__(self, study: Study) -> None:
        self.options, training = resolve(study)
        filled = {"options": self.options.model_dump(mode="json"), "training": training.model_dump()}
        self.study = study.model_copy(update=filled)
        self.external_queries = (Overlap, SubtypeCounts, HasCommon, *ON_COMMON.values())
        refitting = (ReviewBySize,) if self.options.refit_recall else ()
        self.queries = (Census, UnetRound, ForestSums, *refitting, *self.external_queries)

    def usable(self, case: Case) -> bool:
        require_resolution(specimen_of(case), self.options.mpp)
        return super().usable(case)

    def mechanisms(self, declared_patients: int) -> dict[str, tuple[Mechanism, int]]:
        return {}

    def run(self, fed: Federation) -> Outcome:
        return self._trained(fed, None)

    def train_on(self, fed: Federation, model: Model) -> Outcome:
        """The forests are fitted anew, since they read the U-Net's heatmaps."""
        return self._trained(fed, model.tensors["unet"])

    def _trained(self, fed: Federation, start: Blob | None) -> Outcome:
        holds_back = can_hold_back(fed)
        unet = train_unet(fed, self.study, holds_back, start)
        forests: Forests | None = None
        if holds_back:
            with suppress(TooFewPatients):
                forests = fit_forests(fed, unet, self.options, self.study.seed)

        def model_with(tree: Fork) -> Model:
            tensors: Weights = {"unet": unet} | (forests.tensors if forests else {})
            fitted = Fitted(triage=tree, encoding=forests.encoding if forests else None)
            return Model(tensors=tensors, settings=fitted.model_dump(mode="json"), threshold=tree.cut)

        tree, origin = self.options.triage, "The cut-offs are the study's."
        if wanted := self.options.refit_recall:
            origin += " They could not be refitted: too few validation slides need review."
            with suppress(TooFewPatients):
                tree, recall = refit(fed, model_with(tree), wanted)
                if recall is not None:
                    origin = (
                        f"The cut-offs were refitted on validation slides for a recall of {wanted:g}, "
                        f"and reach {recall:.2f} there."
                    )
        return Triage(model_with(tree), sections=model_sections(tree, origin, forests))

    def describe(self, fed: Federation, outcome: Outcome) -> list[Section]:
        assert isinstance(outcome, Triage)
        return result_sections(fed, outcome.model, "test") + outcome.sections

    def describe_external(self, fed: Federation, outcome: Outcome) -> list[Section]:
        return result_sections(fed, outcome.model, "all")

    def score(self, model: Model, site: SiteView) -> NDArray[np.float64]:
        return probabilities(model, Examiner.at(site, model.tensors["unet"]).findings(site.cases))

    def predict(self, model: Model, inputs: Sequence[str]) -> Iterator[dict[str, Any]]:
        return predict(model, Examiner(self.options, model.tensors["unet"]), inputs)

    def graphs(self, model: Model) -> "list[Graph]":
        from thyrofed.systems.frozen_triage.graph import graphs_of  # brings torch

        return graphs_of(model, self.options)
