"""PTC-MAS: a detector finds the nodule, and three networks vote on its crop."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from thyrofed.blobs import Blob
from thyrofed.cases import Case, Scan
from thyrofed.errors import InputError
from thyrofed.evaluation import operating_point
from thyrofed.federation import Federation, TooFewPatients, Weights
from thyrofed.model import Model
from thyrofed.query import Mechanism
from thyrofed.sections import Section
from thyrofed.study import Study
from thyrofed.systems.base import Outcome
from thyrofed.systems.nodules.found import surest
from thyrofed.systems.nodules.misses import misses
from thyrofed.systems.nodules.system import NoduleSystem
from thyrofed.systems.ptc_mas import precision, report
from thyrofed.systems.ptc_mas.anchors import ANCHORS, BoxSizes, fit_anchors
from thyrofed.systems.ptc_mas.folds import FoldAccuracy
from thyrofed.systems.ptc_mas.settings import Method, resolve

if TYPE_CHECKING:  # these bring torch
    from thyrofed.systems.ptc_mas.finder import NoduleDetector
    from thyrofed.systems.ptc_mas.voter import Voter

VOTE = "soft vote"
NO_SCALE = (
    "An image does not state its scale, and Method III keeps a nodule's size in millimetres. Give "
    "`mm_per_px` in the case table. A study whose images share one scale can set `options.scale: pixels`."
)


@dataclass(frozen=True)
class _Trained(Outcome):
    by_method: dict[Method, dict[str, Model]] = field(default_factory=dict)  # each network, and their vote
    sections: tuple[Section, ...] = ()


class PtcMas(NoduleSystem):
    summary = (
        "A detector is trained to find nodules on ultrasound images, from the annotated ones. Several neural "
        "networks are then trained to tell the label from what it finds, and they vote."
    )

    def __init__(self, study: Study) -> None:
        self.options, self._detector, self._training = resolve(study)
        filled = {
            "target": study.target if "target" in study.model_fields_set else "lnm",
            "options": self.options.model_dump(mode="json"),
            "training": self._training.model_dump() | {"detector": self._detector.model_dump()},
        }
        stages = len(self.options.networks) * (1 if study.model else len(self.options.methods))
        super().__init__(study.model_copy(update=filled), self._detector, self._training, stages)
        self.queries += precision.QUERIES
        if not study.model:
            self.queries += (BoxSizes, FoldAccuracy) if self.options.folds else (BoxSizes,)
        self.external_queries += precision.QUERIES

    @property
    def finder(self) -> "NoduleDetector":
        return self._parts()[0]

    @property
    def members(self) -> Mapping[str, "Voter"]:
        return self._parts()[1]

    def check(self, scans: Sequence[Scan], *, final: bool) -> None:
        methods = (self.options.crop,) if final else self.options.methods
        if "III" in methods and self.options.scale == "mm" and not all(scan.mm_per_px for scan in scans):
            raise InputError(NO_SCALE)

    def mechanisms(self, declared_patients: int) -> dict[str, tuple[Mechanism, int]]:
        rounds = super().mechanisms(declared_patients)
        if self.study.privacy and BoxSizes in self.queries:
            return rounds | {BoxSizes.name: (Mechanism(relative_noise=0.3), 1)}
        return rounds

    def run(self, fed: Federation) -> Outcome:
        sizes, options = fed.sum(BoxSizes()).values, self.options
        anchors = fit_anchors(sizes, self.finder.network.module.anchor_count)
        # Before hours of training, and not after them, if some weights cannot be had.
        for name in options.voters(options.crop):
            _ = self.members[name].network.start
        found = self._train_detector(fed, {ANCHORS: Blob(anchors)})
        by_method = {method: self._train_voters(fed, found, method) for method in options.methods}
        return self._outcome(by_method, (self._cross_validate(fed, found),) if options.folds else ())

    def train_on(self, fed: Federation, model: Model) -> Outcome:
        """Of the final model alone: it does not hold the other crop methods, and has seen every fold."""
        weights = self.fitting(model)
        with suppress(TooFewPatients):  # sites that have labels alone keep the detector as it is
            weights = self._train_detector(fed, weights)
        return self._outcome({self.options.crop: self._train_voters(fed, weights, self.options.crop)}, ())

    def describe(self, fed: Federation, outcome: Outcome) -> list[Section]:
        assert isinstance(outcome, _Trained)
        return [*self._sections(fed, outcome, "test"), *outcome.sections]

    def describe_external(self, fed: Federation, outcome: Outcome) -> list[Section]:
        return self._sections(fed, outcome, "all")

    def columns(self, model: Model, case: Case) -> dict[str, Any]:
        from thyrofed.systems.ptc_mas.activation import panels

        names = model.settings["members"]
        votes = expit(self.member_logits(model, [case])[:, 0]).tolist()
        maps = [(name, *self.members[name].activation(model.tensors, *surest(case))) for name in names]
        own = {f"probability_{name}": vote for name, vote in zip(names, votes, strict=True)}
        return own | {"activation": panels(maps, self.study.target)}

    def _train_detector(self, fed: Federation, weights: Weights) -> Weights:
        recipe = [self.options.detector.model_dump(), self.options.pretrained]
        return self.train_part(
            fed,
            self.finder.name,
            weights,
            recipe,
            lambda now: precision.pooled_precision(fed, now, "validation"),
        )

    def _train_voters(self, fed: Federation, weights: Weights, method: Method) -> dict[str, Model]:
        names = self.options.voters(method)
        for name in names:
            weights = self.train_part(fed, name, weights, self._recipe(name))
        alone = dict(zip(self.options.voters(self.options.crop), ([name] for name in names), strict=True))
        models = {title: self.model_of(weights, own) for title, own in (alone | {VOTE: names}).items()}
        return {title: model.at_threshold(operating_point(fed, model)) for title, model in models.items()}

    def _cross_validate(self, fed: Federation, found: Weights) -> Section:
        counts: list[NDArray[np.float64]] = []
        for fold in range(self.options.folds):
            weights, names = found, self.options.voters(self.options.crop, fold)
            for name in names:
                weights = self.train_part(fed, name, weights, self._recipe(name), lambda _: None)
            models = tuple(self.model_of(weights, own) for own in (*([name] for name in names), names))
            counts.append(np.sum(list(fed.each(FoldAccuracy(fold=fold, models=models)).values()), axis=0))
        return report.cross_validation([*self.options.voters(self.options.crop), VOTE], np.array(counts))

    def _recipe(self, name: str) -> list[object]:
        voter = self.members[name]
        return [
            repr(voter.backbone),
            repr(voter.crops),
            voter.without_fold,
            self.options.detector.model_dump(),
        ]

    def _outcome(self, by_method: dict[Method, dict[str, Model]], sections: tuple[Section, ...]) -> Outcome:
        own, *_ = by_method.values()
        members = {name: model for name, model in own.items() if name != VOTE and len(own) > 2}
        others = {
            f"method-{method}": models[VOTE] for method, models in by_method.items() if models is not own
        }
        return _Trained(own[VOTE], members | others, by_method, sections)

    def _sections(self, fed: Federation, outcome: Outcome, group: report.Judged) -> list[Section]:
        sections = report.detection(fed, self.finder.own(outcome.model.tensors), group)
        sections += misses(fed, outcome.model, group)
        if isinstance(outcome, _Trained):
            (first, own), *others = outcome.by_method.items()
            for method, theirs in others:
                pairs = {name: (own[name], theirs[name]) for name in own}
                sections += report.crop_methods(fed, (first, method), pairs, group)
        return sections

    def _parts(self) -> tuple["NoduleDetector", dict[str, "Voter"]]:
        from thyrofed.systems.ptc_mas.parts import parts_for
        from thyrofed.training.loop import turn

        with turn:
            return parts_for(self.options, self._detector, self._training, self.study.target, self.study.seed)
