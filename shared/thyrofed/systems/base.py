"""What every system provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from thyrofed.cases import Case, Modality
from thyrofed.errors import InputError
from thyrofed.federation import Federation
from thyrofed.model import Model
from thyrofed.query import Mechanism, Query, SiteView
from thyrofed.sections import Section
from thyrofed.study import Study

if TYPE_CHECKING:
    from thyrofed.export import Graph


@dataclass(frozen=True)
class Outcome:
    """What a system's `run` gives. Every model has its threshold, chosen on validation patients."""

    model: Model
    members: dict[str, Model] = field(default_factory=dict)  # further models, evaluated beside the final one


class System(ABC):
    """One method, bound to a study. `run` and `describe` work on the coordinator; the rest at a site."""

    summary: ClassVar[str]  # what is computed, in words for the person who approves the study
    modality: ClassVar[Modality]

    study: Study  # with every default filled in
    unit: str  # what a case is, in the plural: "images" or "nodules"
    threshold_rule: str | None = None  # a sentence for the report, if it is not `operating_point`'s
    queries: tuple[type[Query], ...]  # all that this study asks, besides the queries of evaluation
    external_queries: tuple[type[Query], ...] = ()  # those of them that a held-out center answers too

    @abstractmethod
    def __init__(self, study: Study) -> None:
        """Check `options` and `training`, and refuse by name whatever cannot be done under `privacy`."""

    def usable(self, case: Case) -> bool:
        """Whether the study can use the case. May raise `InputError` if the site's data do not fit it."""
        return self.study.target in case.labels

    def annotated(self, case: Case) -> bool:
        """Whether the queries that are declared `annotated` can use the case, with a label or without."""
        return False

    @abstractmethod
    def mechanisms(self, declared_patients: int) -> dict[str, tuple[Mechanism, int]]:
        """For each query on training patients in one private `run`: its cost, and how often it is asked."""

    @abstractmethod
    def run(self, fed: Federation) -> Outcome:
        """Train. Reads training and validation patients only."""

    def train_on(self, fed: Federation, model: Model) -> Outcome:
        """Like `run`, but from a finished model of the same options, and with no download."""
        raise NotImplementedError

    def describe(self, fed: Federation, outcome: Outcome) -> list[Section]:
        """The system's own parts of the report. May read test patients: the model is already fixed."""
        return []

    def describe_external(self, fed: Federation, outcome: Outcome) -> list[Section]:
        """The same for the held-out centers, of which `fed` is made. They read the group "all".

        Where a stored model is only validated, the outcome holds that model and nothing else.
        """
        return []

    @abstractmethod
    def score(self, model: Model, site: SiteView) -> NDArray[np.float64]:
        """A probability for each of the site's cases."""

    @abstractmethod
    def predict(self, model: Model, inputs: Sequence[str]) -> Iterator[dict[str, Any]]:
        """A row for each case in the files, folders or tables: `input`, `probability`, `prediction`, the
        system's own columns, and `error` for a case that failed."""

    def graphs(self, model: Model) -> "Sequence[Graph]":
        """The model's networks, to be exported."""
        raise InputError(f"A model of {self.study.system} cannot be exported.")
