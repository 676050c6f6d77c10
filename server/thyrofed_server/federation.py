"""The `Federation` that systems run against: some of a run's sites, with every answer journaled."""

from collections.abc import Mapping
from functools import partial
from itertools import count

import numpy as np
from numpy.typing import NDArray

from thyrofed.blobs import Blob
from thyrofed.federation import Stage, Weights
from thyrofed.masking.encoding import decode_statistics
from thyrofed.protocol import Ask, Contribution
from thyrofed.query import OwnAnswers, Query, Total
from thyrofed.settings import Strict
from thyrofed_server.open_run import OpenRun
from thyrofed_server.results import RoundRecord
from thyrofed_server.rounds import Checkpoint, Training
from thyrofed_server.sums import Attendance, add_up, unreadable


class _Sum(Strict):
    values: Blob
    sites: tuple[str, ...]


class _Each(Strict):
    answers: dict[str, Blob]


class _SiteLost(Exception):
    """A site dropped out of a round's validation. Repeating that without it would give away its share."""


class GridFederation:
    def __init__(self, run: OpenRun, names: tuple[str, ...], arm: str, held_out: str | None = None) -> None:
        self._run, self._names, self._arm, self._held_out = run, names, arm, held_out
        self._scope = f"{arm} without {held_out}" if held_out else arm
        self._positions = (f"{self._scope}/{number}" for number in count())
        self._validating = False
        self.rounds: list[RoundRecord] = []
        # Several sums that belong together must cover the same patients. So statistics leave out the sites
        # that missed the last round, and otherwise wait for everyone.
        self.absent: set[str] = set()

    @property
    def sites(self) -> Mapping[str, int]:
        return {name: self._run.opened[name].declared_patients for name in self._names}

    @property
    def min_patients(self) -> int:
        return max(self._run.opened[name].min_patients for name in self._names)

    @property
    def may_hold_rows(self) -> bool:
        return self._run.rows_at_hand and len(self._names) == 1

    def sum(self, query: Query) -> Total:
        ask = self._run.sum_of(query, next(self._positions), self._names, self.absent)
        total = self._run.journal.recall(ask.step, _Sum, partial(self._sum, ask))
        self._note_present(ask, total.sites)
        return Total(total.values.array.astype(np.float64), total.sites)

    def each(self, query: Query) -> OwnAnswers:
        sites = self._run.able(set(self._names) - self.absent, query)
        ask = self._run.ask(query, position=next(self._positions), sites=sites, mode="each")
        answers = self._run.journal.recall(ask.step, _Each, partial(self._each, ask)).answers
        self._note_present(ask, tuple(answers))
        return {name: blob.array for name, blob in answers.items()}

    def train(self, stage: Stage) -> Weights:
        stage = self._run.adapt_stage(stage)
        training = Training(self._run, self._names, stage, next(self._positions), self._arm, self._held_out)
        work = partial(training.run, self._validate, self.absent, f"{self._scope}, {stage.name}")
        shared, alone = self._run.shared, len(self._names) == 1
        end = shared.recall(stage, self._scope, Checkpoint, work, alone=alone) if shared else work()
        self.rounds += end.rounds
        self.absent = set(end.absent)
        return stage.start | end.best

    def progress(self, activity: str, done: int, total: int) -> None:
        self._run.progress.update(f"{self._scope}, {activity}", done, total)

    def _validate(
        self, stage: Stage, weights: Weights, position: str, absent: set[str]
    ) -> tuple[float | None, set[str]]:
        """Under positions of the round's own, so that a resumed run need not replay earlier rounds."""
        outer, self._positions = self._positions, (f"{position}/{number}" for number in count())
        self.absent, self._validating = absent, True
        try:
            return stage.validate(weights), self.absent
        except _SiteLost:
            return None, self.absent
        finally:
            self._positions, self._validating = outer, False

    def _attendance(self, ask: Ask) -> Attendance:
        return self._run.quorum_of(ask.sites) if self._validating else Attendance.of_all(ask.sites)

    def _note_present(self, ask: Ask, present: tuple[str, ...]) -> None:
        if lost := set(ask.sites) - set(present):
            self.absent = self.absent | lost
            raise _SiteLost

    def _sum(self, ask: Ask) -> _Sum:
        words, sites = add_up(self._run.exchange, ask, self._attendance(ask))
        self._run.journal.list_step(ask, sites)
        return _Sum(values=Blob(_narrowed(decode_statistics(words[0])), "total"), sites=sites)

    def _each(self, ask: Ask) -> _Each:
        attendance = self._attendance(ask)
        requests = dict.fromkeys(ask.sites, ask)
        replies = dict(self._run.exchange.ask(requests, Contribution, attendance.need, attendance.deadline_s))
        for name, reply in replies.items():
            if len(reply.words) != 1 or reply.words[0].array.dtype != np.float64:
                raise unreadable(name)
        self._run.journal.list_step(ask, tuple(sorted(replies)))
        return _Each(answers={name: Blob(replies[name].words[0].array) for name in sorted(replies)})


def _narrowed(values: NDArray[np.float64]) -> NDArray[np.generic]:
    """Most large totals are small counts, which then take an eighth of the room in the journal."""
    narrow = np.abs(values).astype(np.min_scalar_type(int(np.abs(values).max(initial=0))))
    return np.asarray(narrow) if np.array_equal(narrow, values) else values
