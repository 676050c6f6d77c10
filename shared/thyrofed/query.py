"""Queries: the only things that a site computes for the coordinator."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from thyrofed.cases import Case, Exclusion, Split, patient_indices
from thyrofed.lasting import lasting
from thyrofed.model import Model
from thyrofed.settings import Strict

if TYPE_CHECKING:
    from thyrofed.systems.base import System

Group = Split | Literal["all"]
Arrays = dict[str, NDArray[Any]]
Kept = TypeVar("Kept")

KEPT_PER_GROUP = 16


@dataclass(frozen=True)
class Mechanism:
    """`steps` Gaussian releases, each on a Poisson sample of the patients taken at `sample_rate`.

    A site calibrates one noise multiplier for a whole study. This mechanism's is that one times
    `relative_noise`, by which a system shares out the budget.
    """

    steps: int = 1
    sample_rate: float = 1.0
    relative_noise: float = 1.0


@dataclass(frozen=True)
class SiteView:
    """What the gate lets one query see: the usable cases of the group that it declared."""

    name: str
    system: System
    cases: Sequence[Case]
    min_patients: int
    declared_patients: int  # the training cohort's public size, whatever its labels and pixels
    # Set when the answer must be differentially private: what is charged, and so what must be done.
    mechanism: Mechanism | None = None
    noise_multiplier: float = 0.0  # with the mechanism's `relative_noise` already in it
    state: Arrays = field(default_factory=dict)  # what the last round of this training left here
    # In a simulation without privacy, each site's training cases by the name that its federation of one has,
    # for models that need the rows themselves. Empty anywhere else.
    training_cases: Mapping[str, Sequence[Case]] = field(default_factory=dict)
    excluded: Sequence[Exclusion] = ()  # for the group "all": unprotected patients' cases that are left out
    _kept: dict[Hashable, Any] = field(default_factory=dict)

    @cached_property
    def labels(self) -> NDArray[np.bool_]:
        return np.array([case.labels[self.system.study.target] for case in self.cases], dtype=bool)

    @cached_property
    def patients(self) -> NDArray[np.intp]:
        return patient_indices(self.cases)

    def has_enough(self, cases: Iterable[Case]) -> bool:
        """The gate counts a whole group's patients. A part of the group must reach the minimum by itself."""
        return len({case.patient for case in cases}) >= self.min_patients

    def keep(self, key: Hashable, build: Callable[[], Kept], *, across_runs: bool = False) -> Kept:
        """Build something from `cases` once, and reuse it in later queries on the same group.

        With `across_runs`, also in the next run of a simulated plan: it must follow from `key` alone then.
        """
        if across_runs:
            build = partial(lasting, self.cases, key, build)
        self._kept[key] = self._kept.pop(key) if key in self._kept else build()
        kept: Kept = self._kept[key]
        if len(self._kept) > KEPT_PER_GROUP:
            del self._kept[next(iter(self._kept))]
        return kept

    def scores(self, model: Model) -> NDArray[np.float64]:
        """Each case's probability."""
        return self.keep(model.digest, lambda: self.system.score(model, self))


@dataclass(frozen=True)
class Update:
    """What a round of local training gives. In a private study the gate replaces `weight` with the declared
    cohort size, and withholds `loss`."""

    change: NDArray[np.float32]  # flat, in the order of the stage's averaged tensors
    weight: float  # in the average over sites
    loss: float
    state: Arrays = field(default_factory=dict)  # stays at the site, for the next round


class Query(Strict):
    """A named question whose answer is one array. Its fields are all that the coordinator chooses."""

    name: ClassVar[str]
    leaves: ClassVar[str]  # what the answer holds, in words for the person who approves the study
    # Statistics travel in 64 bits, in steps of 2**-24, so counts add up exactly. Weight changes travel in 16,
    # and their query answers with an `Update`, into which it has put any noise itself.
    numbers: ClassVar[Literal["statistics", "weights"]] = "statistics"
    alone: ClassVar[bool] = False  # whether each site's own answer leaves, and not only the total
    # Whether it reads the group's annotated cases, with a label or without, instead of the usable ones.
    annotated: ClassVar[bool] = False

    group: Group  # which patients it reads

    @abstractmethod
    def answer(self, site: SiteView) -> NDArray[Any] | Update:
        """Runs at the site. For a sum, the shape must follow from the fields alone."""

    def sensitivity(self, system: System) -> float | None:
        """The most that adding or removing one patient can move the answer, as an L2 norm.

        In a private study the gate adds noise in proportion to it to answers on training patients. None
        means that there is no bound, and then the gate refuses.
        """
        return None


@dataclass(frozen=True)
class Total:
    values: NDArray[np.float64]
    sites: tuple[str, ...]  # who contributed


OwnAnswers = Mapping[str, NDArray[np.float64]]
