"""One trained network of a system, and a site's round of it: plain or private, from the same loss."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Generic

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from thyrofed.cases import Case, patient_indices
from thyrofed.errors import ThyrofedError
from thyrofed.export import Graph
from thyrofed.federation import Weights
from thyrofed.query import SiteView, Update
from thyrofed.systems.nodules.found import Findings
from thyrofed.systems.nodules.memory import Memory
from thyrofed.systems.nodules.network import Module, Network
from thyrofed.systems.nodules.settings import PrivateRounds, Rounds, Training
from thyrofed.training.hardware import best_hardware
from thyrofed.training.loop import Groups, Loss, Schedule, cosine, optimise, seed_of, seeded
from thyrofed.training.plain import shuffled_batches

PRIVATE_ROWS = 8  # of one patient, in one backward pass


@dataclass(frozen=True)
class Lesson:
    """Rows to learn from, in the order of their cases, each of which has one or more."""

    cases: NDArray[np.intp]  # each row's place among the cases
    # The mean over an array of rows. It must read no other row: under privacy it gets one patient's.
    loss: Loss[NDArray[np.intp]]


class Part(ABC, Generic[Module]):
    """`trunks` are frozen networks that it reads, and that other parts may share.

    Its methods run under the `turn`, and load the networks that they use.
    """

    def __init__(
        self, network: Network[Module], training: Training, trunks: Sequence[Network[nn.Module]] = ()
    ) -> None:
        self.name, self.network, self.training = network.name, network, training
        self.networks: tuple[Network[nn.Module], ...] = (network, *trunks)

    @abstractmethod
    def lesson(self, weights: Weights, cases: Sequence[Case], memory: Memory) -> Lesson:
        """Its loss is called with `network.module` loaded, and must not load it again."""

    @abstractmethod
    def graph(self, weights: Weights) -> Graph:
        """For ONNX, with a copy of the module: the exporter moves it."""

    def groups(self) -> Groups:
        """What lies under the attribute `backbone` learns at `rate`, and all else at `head_rate`."""
        trained = [pair for pair in self.network.module.named_parameters() if pair[1].requires_grad]
        return [
            ([tensor for name, tensor in trained if name.startswith("backbone.") == in_backbone], rate)
            for in_backbone, rate in ((True, self.training.rate), (False, self.training.head_rate))
        ]

    def own(self, weights: Weights) -> Weights:
        """Those whose key is the name of one of its networks, a dot, and one word."""
        names = {network.name for network in self.networks}
        return {key: weights[key] for key in sorted(weights) if key.rpartition(".")[0] in names}

    def digest(self, weights: Weights) -> str:
        return "+".join(blob.digest for blob in self.own(weights).values())

    def train(
        self, weights: Weights, number: int, site: SiteView, cases: Sequence[Case], memory: Memory
    ) -> Update:
        training, seed = self.training, seed_of(site.system.study.seed, site.name, self.name, number)
        if isinstance(training, PrivateRounds) != (site.mechanism is not None):
            raise ThyrofedError("A round must be private if, and only if, its study is.")
        schedule = cosine(number, training.rounds)
        with seeded(seed):
            # Only a private round can have no cases, and it must add its noise all the same.
            lesson = self.lesson(weights, cases, memory) if cases else None
            self.network.load(weights)
            self.network.unlock()
            if isinstance(training, PrivateRounds):
                self._private_round(training, schedule, lesson, patient_indices(cases), site)
                weight, loss = site.declared_patients, 0.0
            else:
                assert lesson is not None
                weight, loss = len(cases), self._plain_round(training, schedule, lesson, seed)
            change = self.network.flats[self.network.trained].read()
        return Update(change - weights[self.network.trained].array, weight, loss)

    def _plain_round(self, training: Rounds, schedule: Schedule, lesson: Lesson, seed: int) -> float:
        return optimise(
            self.groups(),
            shuffled_batches(lesson.cases, epochs=training.epochs, batch_size=training.batch_size, seed=seed),
            lesson.loss,
            flat=self.network.flats[self.network.trained],
            schedule=schedule,
            hardware=best_hardware(),
            weight_decay=training.weight_decay,
        )

    def _private_round(
        self,
        training: PrivateRounds,
        schedule: Schedule,
        lesson: Lesson | None,
        patients: NDArray[np.intp],
        site: SiteView,
    ) -> None:
        # Opacus is slow to import, and a study without privacy never needs it.
        from thyrofed.training.private import by_backward, train_privately

        owners = patients[lesson.cases] if lesson else patients
        theirs = np.split(np.argsort(owners, kind="stable"), np.bincount(owners).cumsum())[:-1]

        def parts_of(patient: int) -> Iterator[Tensor]:
            assert lesson is not None
            # From a shared stream, one patient's presence would change how the next ones' are varied.
            torch.manual_seed(secrets.randbits(63))
            rows = theirs[patient]
            for batch in np.array_split(rows, -(-len(rows) // PRIVATE_ROWS)):
                yield lesson.loss(batch) * (len(batch) / len(rows))

        assert site.mechanism is not None
        self.network.module.eval()
        groups = self.groups()
        train_privately(
            groups,
            by_backward([tensor for group, _ in groups for tensor in group], parts_of),
            patients=len(theirs),
            declared_patients=site.declared_patients,
            mechanism=site.mechanism,
            noise_multiplier=site.noise_multiplier,
            clip=training.clip,
            schedule=schedule,
        )


class Finder(Part[Module]):
    """Learns from annotated cases, with a label or without."""

    @abstractmethod
    def find(self, weights: Weights, cases: Sequence[Case], memory: Memory) -> list[Findings]:
        """From the pixels alone."""


class Member(Part[Module]):
    """Learns from labelled cases. Each of its cases has one or more findings in the place of nodules."""

    @abstractmethod
    def logits(self, weights: Weights, cases: Sequence[Case], memory: Memory) -> NDArray[np.float64]:
        """One for each case."""

    def pupils(self, site: SiteView) -> Sequence[Case]:
        """The cases that it learns from. They must be of `min_patients` patients or more."""
        return site.cases
