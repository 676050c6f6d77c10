"""A plan's `results.json`. Of test figures it holds those of the chosen settings alone."""

import json
import statistics
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from thyrofed import __version__
from thyrofed.errors import InputError
from thyrofed.evaluation.records import Evaluation, Subject, Summary
from thyrofed.plan import is_question
from thyrofed.settings import Strict, checked
from thyrofed.study import Study
from thyrofed_server.results import Results, load_results

FORMAT = 1
FEDERATED = "federated"


class Spread(Strict):
    """One figure over the seeds."""

    mean: float
    sd: float | None  # None with one seed
    min: float
    max: float

    @classmethod
    def of(cls, values: Sequence[float | None]) -> "Spread | None":
        """Undefined if any seed's figure is: a mean of the seeds that happened to work would flatter."""
        known = [value for value in values if value is not None]
        if not known or len(known) < len(values):
            return None
        sd = statistics.stdev(known) if len(known) > 1 else None
        return cls(mean=statistics.fmean(known), sd=sd, min=min(known), max=max(known))


def mean_of(spread: Spread | None) -> float | None:
    return spread.mean if spread else None


class Setting(Strict):
    id: str
    values: dict[str, Any]  # by swept key
    question: str  # in words, the values that it must share with another to compete with it
    epsilon: float | None = None
    generation: int | None = None  # of an evolutionary search, from 1


class RunRecord(Strict):
    setting: str
    seed: int
    folder: str = Field(pattern=r"^runs/[0-9a-f]+-seed[0-9]+$")  # the report links to it
    error: str | None = None


class Score(Strict):
    """A setting's AUC on validation patients. Each arm and each rotation makes a choice of its own."""

    setting: str
    arm: str
    held_out: str | None
    validation_auc: Spread | None
    chosen: bool = False


class SeedEvaluation(Evaluation):
    setting: str
    seed: int


class OverSeeds(Subject):
    setting: str
    cases: int
    auc: Spread | None
    sensitivity: Spread | None
    specificity: Spread | None
    brier: Spread | None
    federated_gain: Spread | None  # the federated model's AUC minus this one's, seed by seed


class OverCenters(Summary):
    """Of one seed. Each center's figure is that of the setting which was chosen without it."""

    question: str
    seed: int


class PlanResults(Strict):
    format: int = FORMAT
    kind: Literal["plan"] = "plan"
    version: str = __version__
    study: Study  # of the first chosen run
    seeds: tuple[int, ...]
    search: Literal["grid", "evolution"]
    unit: str
    synthetic: bool
    seconds: float  # the runs' own, added up
    settings: tuple[Setting, ...]
    runs: tuple[RunRecord, ...]
    scores: tuple[Score, ...]
    over_seeds: tuple[OverSeeds, ...]
    over_centers: tuple[OverCenters, ...]
    evaluations: tuple[SeedEvaluation, ...]
    notes: tuple[str, ...] = ()

    @property
    def tuned(self) -> list[str]:
        """The swept keys whose values were open to choice."""
        return [key for key in self.settings[0].values if not is_question(key)]

    @cached_property
    def rotating(self) -> bool:
        return len({score.held_out for score in self.scores}) > 1

    @property
    def chosen(self) -> list[str]:
        """The federated arm's settings."""
        return list(dict.fromkeys(s.setting for s in self.scores if s.chosen and s.arm == FEDERATED))

    @cached_property
    def by_id(self) -> dict[str, Setting]:
        return {setting.id: setting for setting in self.settings}


def load_any_results(folder: Path) -> Results | PlanResults:
    """Open the folder of a run or of a plan, or its `results.json`."""
    path = folder if folder.is_file() else folder / "results.json"
    try:
        content = json.loads(path.read_bytes())
        is_plan = content["kind"] == "plan" and content["format"] <= FORMAT
    except (OSError, ValueError, KeyError, TypeError):
        is_plan = False
    if is_plan:
        return checked(PlanResults, content, path)
    if not path.exists() and (folder / "plan.json").exists():
        raise InputError(
            f"The plan in {folder} is not finished. The same `thyrofed simulate` goes on with it."
        )
    return load_results(folder)
