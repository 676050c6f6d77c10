"""EDLC-TN: a segmenter finds the nodule, and weak classifiers of its region are combined."""

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from thyrofed.cases import Case
from thyrofed.evaluation import operating_point
from thyrofed.federation import Federation, TooFewPatients, Weights
from thyrofed.model import Model
from thyrofed.sections import Section
from thyrofed.study import Study
from thyrofed.systems.base import Outcome
from thyrofed.systems.edlc_tn.combinations import COMBINATIONS
from thyrofed.systems.edlc_tn.overlap import DiceSum, SiteOverlap, overlap_sections, validation_dice
from thyrofed.systems.edlc_tn.reader_report import reader_sections
from thyrofed.systems.edlc_tn.reader_study import ReaderSums, check_readers
from thyrofed.systems.edlc_tn.settings import resolve
from thyrofed.systems.nodules.misses import misses
from thyrofed.systems.nodules.system import NoduleSystem

if TYPE_CHECKING:  # these bring torch
    from torch import nn

    from thyrofed.systems.edlc_tn.segmenter import NoduleSegmenter
    from thyrofed.systems.nodules.part import Member

MAJORITY = 0.5
VOTE_RULE = (
    "Each member's threshold is the best on validation patients by Youden's index, and the prediction is "
    "that of their majority."
)


class EdlcTn(NoduleSystem):
    summary = (
        "A neural network is trained to outline nodules on ultrasound images, from the annotated ones. "
        "Several classifiers are then trained to tell the label from the region that it finds, and they are "
        "combined."
    )

    def __init__(self, study: Study) -> None:
        self.settings = settings = resolve(study)
        self.options = settings.options
        filled = {"options": self.options.model_dump(mode="json"), "training": settings.as_training()}
        members = len(self.options.members)
        super().__init__(study.model_copy(update=filled), settings.segmenter, settings.members, members)
        self.queries += (DiceSum, SiteOverlap, ReaderSums)
        self.external_queries += (SiteOverlap, ReaderSums)
        if self.options.combination == "vote":
            self.threshold_rule = VOTE_RULE

    @property
    def finder(self) -> "NoduleSegmenter":
        return self._parts()[0]

    @property
    def members(self) -> Mapping[str, "Member[nn.Module]"]:
        return self._parts()[1]

    def usable(self, case: Case) -> bool:
        check_readers(case)
        return super().usable(case)

    def run(self, fed: Federation) -> Outcome:
        # Before hours of training, and not after them, if some weights cannot be had.
        for member in self.members.values():
            _ = member.network.start
        found = self._train_segmenter(fed, {})
        outcome = self._train_ensemble(fed, found)
        for name in self.options.named_comparisons:
            outcome.members[name] = self._alone(fed, self._train_member(fed, name, found), name)
        return outcome

    def train_on(self, fed: Federation, model: Model) -> Outcome:
        """Of the final model alone. Sites without annotations use the segmenter as it is."""
        weights = self.fitting(model)
        with suppress(TooFewPatients):
            weights = self._train_segmenter(fed, weights)
        return self._train_ensemble(fed, weights)

    def describe(self, fed: Federation, outcome: Outcome) -> list[Section]:
        return self._sections(fed, outcome.model, "test")

    def describe_external(self, fed: Federation, outcome: Outcome) -> list[Section]:
        return self._sections(fed, outcome.model, "all")

    def combine(self, model: Model, logits: NDArray[np.float64]) -> NDArray[np.float64]:
        combination = COMBINATIONS[model.settings.get("combination", "average")]
        return combination(expit(logits), np.array(model.settings.get("thresholds", ())))

    def columns(self, model: Model, case: Case) -> dict[str, Any]:
        votes = zip(model.settings["members"], expit(self.member_logits(model, [case])[:, 0]), strict=True)
        return {f"probability_{name}": float(vote) for name, vote in votes}

    def _train_segmenter(self, fed: Federation, weights: Weights) -> Weights:
        recipe = [self.options.segmenter.model_dump(), self.options.pretrained]
        return self.train_part(fed, self.finder.name, weights, recipe, lambda now: validation_dice(fed, now))

    def _train_member(self, fed: Federation, name: str, weights: Weights) -> Weights:
        recipe = self.options.model_dump(mode="json", exclude={"members", "combination", "comparisons"})
        return self.train_part(fed, name, weights, recipe)

    def _train_ensemble(self, fed: Federation, weights: Weights) -> Outcome:
        names = list(self.options.named_members)
        for name in names:
            weights = self._train_member(fed, name, weights)
        models = {name: self._alone(fed, weights, name) for name in names}
        thresholds = [model.threshold for model in models.values()]
        for combination in COMBINATIONS:
            model = self.model_of(weights, names, combination=combination, thresholds=thresholds)
            threshold = MAJORITY if combination == "vote" else operating_point(fed, model)
            models[combination] = model.at_threshold(threshold)
        return Outcome(models[self.options.combination], models if len(names) > 1 else {})

    def _alone(self, fed: Federation, weights: Weights, name: str) -> Model:
        model = self.model_of(weights, [name])
        return model.at_threshold(operating_point(fed, model))

    def _sections(self, fed: Federation, model: Model, group: Literal["test", "all"]) -> list[Section]:
        readings = fed.each(ReaderSums(group=group, model=model))
        return [
            *overlap_sections(fed, self.finder.own(model.tensors), group),
            *misses(fed, model, group),
            *reader_sections("test patients" if group == "test" else "held out", readings),
        ]

    def _parts(self) -> tuple["NoduleSegmenter", dict[str, "Member[nn.Module]"]]:
        from thyrofed.systems.edlc_tn.parts import parts_for
        from thyrofed.training.loop import turn

        with turn:
            return parts_for(self.settings, self.study.target, self.study.seed)
