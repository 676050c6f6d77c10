"""What every strategy provides. A strategy's fields are the keys of a study's `strategy`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from numpy.typing import NDArray

from thyrofed.query import Arrays
from thyrofed.settings import Strict

if TYPE_CHECKING:
    from thyrofed.training.parameters import Parameters

Vector = NDArray[Any]  # flat, of float32


class Strategy(Strict):
    """How the coordinator moves the model, given the masked total of the sites' changes and nothing else.

    That is post-processing, so it costs no privacy.
    """

    summary: ClassVar[str]  # in words for the person who approves the study
    reports: ClassVar[bool] = False  # whether a site adds a second vector to the sum: `Carried.report`
    # Whether each site scores with weights of its own. Its state then holds their `places` in the flat
    # vector, and their `values`.
    personal: ClassVar[bool] = False

    def step(self, change: Vector, state: Arrays) -> tuple[Vector, Arrays]:
        """From the sites' weighted mean change, the model's change and the next state.

        The state begins empty, and is part of the checkpoint. Change neither argument in place. BatchNorm's
        statistics are not in `change`: they are always plainly averaged.
        """
        return change, state

    def schedule(self, number: int, rounds: int) -> float:
        """A factor on what `step` gives in a round, counted from 0."""
        return 1


@dataclass(frozen=True)
class Carried:
    """What a round leaves behind at a site, besides the change in the weights."""

    state: Arrays = field(default_factory=dict)  # stays at the site, for its next round
    report: Vector | None = None  # is summed as the change is, and has its length


class Correction:
    """A strategy's part in one round at one site."""

    def before_step(self) -> None:
        """Called when the gradients of a batch are ready, and may change them."""

    def after_step(self) -> None:
        """Called when the optimiser has moved the weights, and may move them further."""

    def finish(self) -> Carried:
        """Called after the last step, before the change in the weights is read."""
        return Carried()


class SiteStrategy(Strategy, ABC):
    """A strategy that also changes how a site trains. It is refused in a study with `privacy`."""

    not_private: ClassVar[str] = "it changes the steps that a site takes"

    @abstractmethod
    def correction(self, parameters: Parameters, broadcast: Vector | None, state: Arrays) -> Correction:
        """At a site, before a round's first step. `state` is what its last counted round carried."""

    def broadcast(self, state: Arrays) -> Vector | None:
        """On the coordinator: what goes to the sites with the weights, in their layout."""
        return None

    def gather(self, total: Vector, weight: float, state: Arrays) -> Arrays:
        """On the coordinator: the next state, from the weighted sum of the reports and the sum of weights."""
        return state
