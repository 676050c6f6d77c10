"""The training of one network by rounds, with a checkpoint after each round."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from thyrofed.errors import ThyrofedError
from thyrofed.federation import Stage, Weights
from thyrofed.layout import in_batch_norm
from thyrofed.masking.encoding import Scale
from thyrofed.protocol import Ask, Personal, make_id
from thyrofed.settings import Strict
from thyrofed.strategies import strategy_of
from thyrofed.study import Names
from thyrofed_server.averaging import Averaging
from thyrofed_server.open_run import OpenRun
from thyrofed_server.results import RoundRecord
from thyrofed_server.sums import Attendance, add_up

Validate = Callable[[Stage, Weights, str, set[str]], tuple[float | None, set[str]]]


class Checkpoint(Strict):
    """Of the weights it holds only the averaged tensors: the latest, and the best."""

    weights: Weights
    best: Weights
    scale: Scale
    absent: Names
    follows: dict[str, str] = {}
    best_follows: dict[str, str] = {}
    state: Weights = {}  # the strategy's, such as a momentum
    rounds: tuple[RoundRecord, ...] = ()
    validated: bool = True


@dataclass(frozen=True)
class Training:
    of: OpenRun
    names: tuple[str, ...]
    stage: Stage
    position: str
    arm: str
    held_out: str | None

    def run(self, validate: Validate, absent: Collection[str], title: str) -> Checkpoint:
        journal, step = self.of.journal, make_id(self.of.id, self.position, self.stage.name)
        point = journal.load(step, Checkpoint) or self._start(absent)
        whole = point.rounds if point.validated else point.rounds[:-1]
        self.of.progress.trained(step, whole)
        self.of.progress.update(title, len(whole), self.stage.rounds)
        while len(point.rounds) < self.stage.rounds or not point.validated:
            if point.validated:
                point = self._round(point)
                # Before validation: once a site is asked the next query, it forgets its last answer.
                journal.save(step, point)
            number, result = len(point.rounds), ""
            if number % self.stage.validate_every and number < self.stage.rounds:
                point = point.model_copy(update={"validated": True})
            else:
                point = self._validated(point, validate)
                result = _result(point.rounds[-1])
            self.of.progress.trained(step, point.rounds)
            self.of.progress.update(title, number, self.stage.rounds, result)
        if point.weights:
            journal.save(step, point.model_copy(update={"weights": {}, "state": {}}))
        self.of.personal.update(self._personal(point.best, point.best_follows))
        return point

    @cached_property
    def _averaging(self) -> Averaging:
        return Averaging(self.stage, strategy_of(self.of.study, alone=len(self.names) == 1))

    def _personal(self, weights: Weights, follows: dict[str, str]) -> dict[str, Personal]:
        """Tells the sites which of their own layers go with these weights."""
        found, start = {}, 0
        for name in self.stage.averaged if self._averaging.strategy.personal else ():
            found[weights[name].digest] = Personal(start=start, steps=follows)
            start += weights[name].array.size
        return found

    def _start(self, absent: Collection[str]) -> Checkpoint:
        weights = {name: self.stage.start[name] for name in self.stage.averaged}
        if any(blob.array.dtype.kind != "f" for blob in weights.values()):
            raise ValueError("integer buffers must not be averaged")
        if self._averaging.strategy.personal and not in_batch_norm(self._averaging.layout).any():
            self.of.progress.say(f"'{self.stage.name}' trains no BatchNorm layer, so FedBN is FedAvg for it.")
        patients = sum(self.of.opened[name].declared_patients for name in self.names)
        scale = self._averaging.first_scale(patients, len(self.names))
        return Checkpoint(weights=weights, best=weights, scale=scale, absent=absent)

    def _round(self, point: Checkpoint) -> Checkpoint:
        number = len(point.rounds)
        query = self.stage.query(self.stage.start | point.weights, number)
        position = f"{self.position}/round {number + 1}"
        broadcast = self._averaging.broadcast(point.state)
        ask = self.of.sum_of(
            query, position, self.names, scale=point.scale, follows=point.follows, broadcast=broadcast
        )
        total, weight, loss, sites = self._sum(ask, point.scale, self.of.quorum_of(ask.sites, point.absent))
        try:
            weights, state = self._averaging.moved(point.weights, total, weight, point.state, number)
        except FloatingPointError:
            raise _diverged(f"round {number + 1}") from None
        absent = tuple(name for name in ask.sites if name not in sites)
        record = RoundRecord(
            arm=self.arm,
            held_out=self.held_out,
            stage=self.stage.name,
            round=number + 1,
            sites=sites,
            absent=absent,
            loss=None if self.of.study.privacy else loss,
        )
        return Checkpoint(
            weights=weights,
            best=point.best,
            best_follows=point.best_follows,
            state=state,
            scale=self._averaging.scale_around(total, len(ask.sites)),
            absent=absent,
            follows=point.follows | dict.fromkeys(sites, ask.step),
            rounds=(*point.rounds, record),
            validated=False,
        )

    def _sum(
        self, ask: Ask, scale: Scale, attendance: Attendance
    ) -> tuple[NDArray[np.float32], float, float, tuple[str, ...]]:
        words, sites = add_up(self.of.exchange, ask, attendance)
        self.of.journal.list_step(ask, sites)
        try:
            total = scale.decode(words)
        except ValueError as error:
            raise ThyrofedError(f"The sites' total for {ask.position} is not usable: {error}.") from None
        if total is not None:
            return *total, sites
        if scale.bits == 64:
            raise _diverged(ask.position)
        wider = scale.widened()
        return self._sum(ask.model_copy(update={"scale": wider}), wider, Attendance.of_all(sites))

    def _validated(self, point: Checkpoint, validate: Validate) -> Checkpoint:
        *earlier, last = point.rounds
        position = f"{self.position}/validation {last.round}"
        personal = self._personal(point.weights, point.follows)
        self.of.personal.update(personal)
        score, absent = validate(self.stage, self.stage.start | point.weights, position, set(point.absent))
        for digest in personal:  # a round's change is counted from the shared weights
            del self.of.personal[digest]
        to_beat = next((record.validation for record in earlier if record.kept), None)
        kept = to_beat is None or (score is not None and score >= to_beat)
        if kept:
            earlier = [record.model_copy(update={"kept": False}) for record in earlier]
        changes = {
            "best": point.weights if kept else point.best,
            "best_follows": point.follows if kept else point.best_follows,
            "absent": tuple(sorted(absent)),
            "rounds": (*earlier, last.model_copy(update={"validation": score, "kept": kept})),
            "validated": True,
        }
        return point.model_copy(update=changes)


def _diverged(where: str) -> ThyrofedError:
    return ThyrofedError(f"Training diverged in {where}. Try a lower learning rate.")


def _result(record: RoundRecord) -> str:
    parts = [] if record.loss is None else [f"loss {record.loss:.3f}"]
    parts.append(
        "validation undefined" if record.validation is None else f"validation {record.validation:.3f}"
    )
    return ", ".join(parts + [f"without {name}" for name in record.absent])
