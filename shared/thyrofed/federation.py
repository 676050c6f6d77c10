"""What a system may do on the coordinator."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from thyrofed.blobs import Blob
from thyrofed.errors import InputError
from thyrofed.layout import Layout
from thyrofed.query import OwnAnswers, Query, Total

Weights = dict[str, Blob]


class TooFewPatients(InputError):
    """Too few sites have `min_patients` patients for a query, so its total may not be formed."""


@dataclass(frozen=True)
class Stage:
    """The training of one network by rounds."""

    name: str
    rounds: int
    start: Weights
    averaged: tuple[str, ...]  # the tensors whose changes are summed, in the order of the flat vector
    query: Callable[[Weights, int], Query]  # the local training of a round, counted from 0
    validate: Callable[[Weights], float | None]  # higher is better; None where it is undefined
    # The network's tensors in the flat vector, as `FlatTensors.shapes` gives them. Each has its own 16-bit
    # scale, and its name tells a strategy whether it belongs to BatchNorm. By default, those of `averaged`.
    layout: Layout = field(default_factory=dict)
    validate_every: int = 1  # rounds. The last is always validated.
    # Every option, setting and earlier model on which the result depends, as text. The runs of a sweep train
    # a stage once if they agree on this, on its start, and on all of the study but `options` and `training`.
    recipe: str | None = None


class Federation(Protocol):
    """Every call is journaled. A system must be deterministic given its answers, because resuming a run
    calls the system again and replays them."""

    @property
    def sites(self) -> Mapping[str, int]:
        """Each site's declared number of training patients."""

    @property
    def min_patients(self) -> int:
        """The strictest of the sites' minimum counts."""

    @property
    def may_hold_rows(self) -> bool:
        """Whether this is a federation of one whose rows every site finds in `training_cases`."""

    def sum(self, query: Query) -> Total:
        """The total of the sites' answers, masked so that no single one is seen.

        A site with fewer than its `min_patients` in the query's group is not asked. Raises `TooFewPatients`
        unless two or more are. On a federation of one, that site's answer.
        """

    def each(self, query: Query) -> OwnAnswers:
        """Each site's own answer to a query that is declared `alone`. Sites with too few are left out."""

    def train(self, stage: Stage) -> Weights:
        """Rounds by the study's strategy. Returns the weights of the round that was best on validation."""

    def progress(self, activity: str, done: int, total: int) -> None:
        """Tell whoever is watching how far a long activity is."""
