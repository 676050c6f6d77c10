"""`results.json`: all that a finished run found. The report is made from it and from nothing else."""

import json
import platform
import sys
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Self

from thyrofed import __version__
from thyrofed.errors import InputError
from thyrofed.evaluation.records import ALL, Assessment, Summarised, Summary
from thyrofed.evaluation.summary import subgroups_over_sites, summaries
from thyrofed.sections import Section
from thyrofed.settings import Strict, checked
from thyrofed.study import Study

FORMAT = 2
LIBRARIES = ("flwr", "numpy", "torch", "timm", "opacus")


class SiteRecord(Strict):
    name: str
    declared_patients: int  # training patients
    held_out: bool = False


class RoundRecord(Strict):
    arm: str
    held_out: str | None
    stage: str
    round: int  # from 1
    sites: tuple[str, ...]  # who contributed
    absent: tuple[str, ...] = ()
    loss: float | None = None
    validation: float | None = None
    kept: bool = False  # whether this round's weights became the stage's result


class PrivacyRecord(Strict):
    site: str
    epsilon: float  # of this run
    epsilon_total: float  # of all runs in the site's ledger
    delta: float
    covered_patients: int
    uncovered_patients: int


class Results(Assessment):
    format: int = FORMAT
    version: str = __version__
    versions: dict[str, str] = {}  # of Python and the libraries that the coordinator used
    study: Study
    method: str = ""  # the system's summary
    unit: str  # what `cases` counts, in the plural
    threshold_rule: str | None = None  # a sentence, from a system that does not use `operating_point`
    synthetic: bool
    simulated: bool
    seconds: float
    sites: list[SiteRecord]
    rounds: list[RoundRecord] = []
    privacy: list[PrivacyRecord] = []
    notes: list[str] = []
    sections: list[Section] = []

    def with_assessments(self, assessments: Iterable[Assessment]) -> Self:
        """These results with the assessments' records added in their order, and summed up over the sites."""
        parts = [self, *assessments]
        joined = self.model_copy(
            update={
                name: tuple(record for part in parts for record in getattr(part, name))
                for name in Assessment.model_fields
            }
        )
        own = [row for row in joined.subgroups if row.site != ALL]
        overall = {"summaries": tuple(summaries(joined)), "subgroups": (*subgroups_over_sites(own), *own)}
        return joined.model_copy(update=overall)

    @property
    def rotating(self) -> bool:
        return len({row.held_out for row in self.evaluations}) > 1

    def summary(self, figure: Summarised, arm: str = "federated") -> Summary | None:
        return next((each for each in self.summaries if (each.arm, each.figure) == (arm, figure)), None)

    def validation_auc(self, held_out: str | None, arm: str = "federated") -> float | None:
        """Of the arm's final model, by which a sweep selects. A site alone has no `held_out`."""
        found = (each.validation_auc for each in self.models if (each.arm, each.held_out) == (arm, held_out))
        return next(found, None)


def installed_versions() -> dict[str, str]:
    used = {name: version(name) for name in LIBRARIES if name in sys.modules}
    return {"Python": platform.python_version()} | used


def load_results(run: Path) -> Results:
    """Open a run's folder, or its `results.json`."""
    path = run if run.is_file() else run / "results.json"
    if not path.is_file():
        raise InputError(f"{run} holds no results.json. Give the folder of a finished run.")
    try:
        content = json.loads(path.read_bytes())
        if content["format"] > FORMAT:
            raise InputError(f"{path} was written by thyrofed {content['version']}. Upgrade to open it.")
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged, or is not the results of a run.") from None
    return checked(Results, content, path)
