"""A system that finds the nodule, and then has several members judge it."""

import json
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from thyrofed.cases import Case, Scan
from thyrofed.errors import InputError
from thyrofed.evaluation import validation_auc
from thyrofed.federation import Federation, Stage, Weights
from thyrofed.model import Model
from thyrofed.query import Mechanism, SiteView, Update
from thyrofed.study import Study
from thyrofed.systems.base import System
from thyrofed.systems.nodules.found import findings_of, never_empty, surest, with_findings
from thyrofed.systems.nodules.memory import Memory
from thyrofed.systems.nodules.misses import NothingFound
from thyrofed.systems.nodules.queries import FinderRound, MemberRound, PrivateFinderRound, PrivateMemberRound
from thyrofed.systems.nodules.settings import PrivateRounds, Training

if TYPE_CHECKING:  # these bring torch
    from torch import nn

    from thyrofed.export import Graph
    from thyrofed.systems.nodules.part import Finder, Member, Part

PREDICTED_TOGETHER = 16
NOTHING_FOUND = "No nodule was found."


class NoduleSystem(System):
    """A model's `settings["members"]` names those that score. A case in which nothing is found scores 0."""

    modality = "ultrasound"
    unit = "images"

    def __init__(self, study: Study, finder: Training, member: Training, member_stages: int) -> None:
        """`study` has every default filled in. One `run` trains `member_stages` members."""
        self.study, self.memory = study, Memory()
        self._finder_round = PrivateFinderRound if study.privacy else FinderRound
        self._member_round = PrivateMemberRound if study.privacy else MemberRound
        self._plan = {self._finder_round: (finder, 1), self._member_round: (member, member_stages)}
        # Noise would undo what a finished model's finder has learned, and would take a share of the budget.
        self._keeps_finder = bool(study.privacy and study.model)
        if self._keeps_finder:
            del self._plan[self._finder_round]
        self.queries, self.external_queries = (*self._plan, NothingFound), (NothingFound,)

    @property
    @abstractmethod
    def finder(self) -> "Finder[nn.Module]":
        """The same object for all the sites and arms of a study in this process, as are the members."""

    @property
    @abstractmethod
    def members(self) -> Mapping[str, "Member[nn.Module]"]:
        """Every one that the study may train, by its name."""

    def combine(self, model: Model, logits: NDArray[np.float64]) -> NDArray[np.float64]:
        """Probabilities from (the model's members, cases). By default a soft vote."""
        return np.asarray(expit(logits).mean(axis=0))

    def check(self, scans: Sequence[Scan], *, final: bool) -> None:
        """Raises `InputError` if the study's members, or the `final` model's, could not judge these scans."""

    def columns(self, model: Model, case: Case) -> dict[str, Any]:
        """Further columns of `predict`, for a case with findings. Bytes are a PNG."""
        return {}

    def usable(self, case: Case) -> bool:
        if labelled := super().usable(case):
            self.check(case.scans, final=self.study.model is not None)
        return labelled

    def annotated(self, case: Case) -> bool:
        return any(scan.nodules for scan in case.scans)

    def mechanisms(self, declared_patients: int) -> dict[str, tuple[Mechanism, int]]:
        return {
            query.name: (training.mechanism(declared_patients), training.rounds * stages)
            for query, (training, stages) in self._plan.items()
            if isinstance(training, PrivateRounds)
        }

    def train_part(
        self,
        fed: Federation,
        name: str,
        weights: Weights,
        recipe: object,
        validate: Callable[[Weights], float | None] | None = None,
    ) -> Weights:
        """`weights` with those of the trained part. Only networks that they lack start anew.

        `recipe` is plain JSON with every option that bears on the part. A member's `validate` is by default
        its own AUC.
        """
        if name == self.finder.name and self._keeps_finder:
            return weights
        part, round_ = (
            self._part(name),
            self._finder_round if name == self.finder.name else self._member_round,
        )
        start = self.finder.own(weights) | part.own(weights)
        for network in part.networks:
            if not network.layout.keys() <= start.keys():
                start |= network.start
        stage = Stage(
            name=name,
            rounds=part.training.rounds,
            start=start,
            averaged=(part.network.trained,),
            query=lambda now, number: round_(part=name, weights=now, number=number),
            validate=validate or (lambda now: validation_auc(fed, self.model_of(now, [name]))),
            layout=part.network.layout[part.network.trained],
            recipe=json.dumps([recipe, part.training.model_dump()], sort_keys=True),
        )
        return weights | fed.train(stage)

    def model_of(self, weights: Weights, members: Sequence[str], **settings: Any) -> Model:
        """The finder with these members, which may be none."""
        parts = [self._part(name) for name in (self.finder.name, *members)]
        return Model(
            tensors={key: blob for part in parts for key, blob in part.own(weights).items()},
            settings={"members": list(members), "layout": self._layout(members), **settings},
        )

    def fitting(self, model: Model) -> Weights:
        """The model's weights, if the study's networks have their shapes."""
        members = model.settings.get("members", [])
        if not set(members) <= self.members.keys() or model.settings.get("layout") != self._layout(members):
            raise InputError(
                "The model's weights do not fit the study's networks. Keep the `fine_tune` that it was "
                "trained with, and its `privacy` if it fine-tuned BatchNorm layers. Else install the version "
                "of timm that trained it."
            )
        return model.tensors

    def local_round(self, name: str, weights: Weights, number: int, site: SiteView) -> Update:
        cases = site.cases
        if name != self.finder.name:
            cases = never_empty(self.found(weights, self.members[name].pupils(site)))
        return self._part(name).train(weights, number, site, cases, self.memory)

    def found(self, weights: Weights, cases: Sequence[Case]) -> list[Case]:
        """The cases with the finder's findings in the place of their annotations."""
        from thyrofed.training.loop import turn

        def find(new: Sequence[Case]) -> list[Case]:
            with turn:
                findings = self.finder.find(weights, new, self.memory)
            return [with_findings(case, own) for case, own in zip(new, findings, strict=True)]

        return self.memory.each(("found", self.finder.digest(weights)), cases, find)

    def member_logits(self, model: Model, found: Sequence[Case]) -> NDArray[np.float64]:
        """(the model's members, cases), for cases that all have findings."""
        from thyrofed.training.loop import turn

        def logits_of(member: "Member[nn.Module]") -> list[float]:
            key = ("logits", member.name, member.digest(model.tensors))
            return self.memory.each(key, found, lambda x: list(member.logits(model.tensors, x, self.memory)))

        with turn:
            return np.array([logits_of(self.members[name]) for name in model.settings["members"]])

    def score(self, model: Model, site: SiteView) -> NDArray[np.float64]:
        return self.probabilities(model, self.found(self.fitting(model), site.cases))

    def probabilities(self, model: Model, found: Sequence[Case]) -> NDArray[np.float64]:
        scores = np.zeros(len(found))
        if places := [place for place, case in enumerate(found) if findings_of(case)]:
            scores[places] = self.combine(model, self.member_logits(model, [found[x] for x in places]))
        return scores

    def predict(self, model: Model, inputs: Sequence[str]) -> Iterator[dict[str, Any]]:
        from thyrofed.readers.inputs import ultrasound_inputs

        weights, read = self.fitting(model), ultrasound_inputs(inputs)
        while batch := [(name, self._checked(scans)) for name, scans in islice(read, PREDICTED_TOGETHER)]:
            self.memory = Memory()  # no case comes a second time
            good = [scans for _, scans in batch if not isinstance(scans, str)]
            found = self.found(weights, [Case(uuid4().hex, "", "test", scans=scans) for scans in good])
            scored = zip(found, self.probabilities(model, found).tolist(), strict=True)
            for name, scans in batch:
                yield {"input": name} | (
                    {"error": scans} if isinstance(scans, str) else self._row(model, *next(scored))
                )

    def graphs(self, model: Model) -> list["Graph"]:
        weights = self.fitting(model)
        return [self._part(name).graph(weights) for name in (self.finder.name, *model.settings["members"])]

    def _row(self, model: Model, case: Case, probability: float) -> dict[str, Any]:
        from thyrofed.systems.nodules.overlay import overlay

        if not findings_of(case):
            picture = overlay(case.scans[0], NOTHING_FOUND)
            return {
                "probability": 0.0,
                "prediction": 0,
                "nodules": 0,
                "note": NOTHING_FOUND,
                "overlay": picture,
            }
        (scan, finding), positive = surest(case), probability >= model.threshold
        x0, y0, x1, y1 = finding.box
        units = {"px": 1.0} | ({"mm": scan.mm_per_px} if scan.mm_per_px else {})
        sizes = {
            f"{side}_{unit}": round(length_px * factor, 1)
            for unit, factor in units.items()
            for side, length_px in (("width", x1 - x0), ("height", y1 - y0))
        }
        caption = (
            f"{self.study.target}: {'yes' if positive else 'no'} "
            f"(probability {probability:.2f}, threshold {model.threshold:.2f})"
        )
        return {
            "probability": probability,
            "prediction": int(positive),
            "nodules": len(scan.nodules),
            "confidence": round(finding.confidence, 3),
            **sizes,
            **self.columns(model, case),
            "overlay": overlay(scan, caption),
        }

    def _checked(self, scans: tuple[Scan, ...] | str) -> tuple[Scan, ...] | str:
        try:
            if not isinstance(scans, str):
                self.check(scans, final=True)
        except InputError as error:
            return str(error)
        return scans

    def _part(self, name: str) -> "Part[nn.Module]":
        return self.finder if name == self.finder.name else self.members[name]

    def _layout(self, members: Sequence[str]) -> dict[str, Any]:
        parts = [self._part(name) for name in (self.finder.name, *members)]
        return {key: x for part in parts for network in part.networks for key, x in network.layout.items()}


def nodule_system(site: SiteView) -> NoduleSystem:
    assert isinstance(site.system, NoduleSystem)
    return site.system
