"""A study's design carried out: each held-out center, each arm, and their evaluation side by side."""

from collections.abc import Callable
from dataclasses import dataclass, field

from thyrofed.design import POOLED, Rotation
from thyrofed.evaluation import Assessment, Candidate, evaluate, record_model, take_census
from thyrofed.federation import TooFewPatients
from thyrofed.model import Model
from thyrofed.sections import Section
from thyrofed.subgroups import Cuts
from thyrofed.systems.base import Outcome, System
from thyrofed_server.eligibility import eligible, notes_on
from thyrofed_server.federation import GridFederation
from thyrofed_server.open_run import OpenRun
from thyrofed_server.results import RoundRecord


@dataclass
class Arms:
    run: OpenRun
    system: System
    pool: Callable[[Rotation], OpenRun] | None
    earlier: Model | None = None  # the finished model that the study names
    assessments: list[Assessment] = field(default_factory=list)
    rounds: list[RoundRecord] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    _local: dict[str, list[Candidate]] = field(default_factory=dict)  # the same whoever is held out
    _cuts: dict[str, Cuts | None] = field(default_factory=dict)

    def eligible(self, rotation: Rotation) -> Rotation:
        able = eligible(self.run.study, self.run.opened, rotation)
        for text in notes_on(self.run.study, self.run.opened, rotation, able):
            self.note(text)
        return able

    def describe_cohorts(self) -> None:
        """Before any training, so that a misspelt column costs nothing."""
        census = take_census(GridFederation(self.run, tuple(self.run.opened), "census"), self.run.study)
        self.assessments.append(census.assessment)
        self._cuts = census.cuts
        for text in census.notes:
            self.note(text)

    def rotate(self, rotation: Rotation) -> Model:
        """Train and evaluate every arm, and return the federated model."""
        label, compare = rotation.label, self.run.study.compare
        if self.earlier and self.run.study.only_validates:
            outcome = Outcome(self.earlier)
            self.assessments.append(record_model(None, self.earlier, arm="federated", held_out=label))
            self.sections += self._external(rotation, outcome, _candidates("federated", outcome))
            return self.earlier
        fed = GridFederation(self.run, rotation.training, "federated", label)
        outcome = self._train(fed, "federated", label)
        candidates = _candidates("federated", outcome)
        if self.earlier:
            candidates.append(Candidate("federated", "start", self.earlier))
        if "pooled" in compare and self.pool:
            pooled = GridFederation(self.pool(rotation), (POOLED,), POOLED, label)
            candidates += _candidates(POOLED, self._train(pooled, POOLED, label))
        for name in rotation.training if "local" in compare else ():
            if name not in fed.absent:
                candidates += self._alone(name)
        for name in sorted(fed.absent):
            self.note(f"{name} was absent at the end of training, so its patients are not in the figures.")
        self.run.progress.begin("Evaluating")
        self.run.progress.say(f"Evaluating, with {label} held out." if label else "Evaluating.")
        rotating = self.run.study.held_out == ("each",)  # then every site's subgroups are judged held out
        cuts = None if rotating else self._cuts
        self.assessments.append(evaluate(fed, candidates, cohort="internal", held_out=label, cuts=cuts))
        sections = self.system.describe(fed, outcome)
        if label:
            sections += self._external(rotation, outcome, candidates)
        suffix = f" (without {label})" if rotating else ""
        for section in sections:
            self.sections.append(section.model_copy(update={"title": section.title + suffix}))
        return outcome.model

    def _external(self, rotation: Rotation, outcome: Outcome, candidates: list[Candidate]) -> list[Section]:
        fed = GridFederation(self.run, rotation.held_out, "external", rotation.label)
        found = evaluate(fed, candidates, cohort="external", held_out=rotation.label, cuts=self._cuts)
        self.assessments.append(found)
        return self.system.describe_external(fed, outcome)

    def _train(self, fed: GridFederation, arm: str, held_out: str | None = None) -> Outcome:
        outcome = self.system.train_on(fed, self.earlier) if self.earlier else self.system.run(fed)
        self.rounds += fed.rounds
        self.assessments.append(record_model(fed, outcome.model, arm=arm, held_out=held_out))
        return outcome

    def _alone(self, name: str) -> list[Candidate]:
        if name not in self._local:
            arm = f"local:{name}"
            try:
                self._local[name] = _candidates(arm, self._train(GridFederation(self.run, (name,), arm), arm))
            except TooFewPatients as error:
                self._local[name] = []
                self.note(f"{name} cannot train alone: {error}")
        return self._local[name]

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
            self.run.progress.say(text)


def _candidates(arm: str, outcome: Outcome) -> list[Candidate]:
    return [
        Candidate(arm, name, model) for name, model in ({"final": outcome.model} | outcome.members).items()
    ]
