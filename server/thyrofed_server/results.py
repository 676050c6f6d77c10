"""`results.json`: all that a finished run found. The report is made from it and from nothing else."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from thyrofed import __version__
from thyrofed.errors import InputError
from thyrofed.evaluation.records import Assessment
from thyrofed.sections import Section
from thyrofed.settings import Strict, checked
from thyrofed.study import Study

FORMAT = 1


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
    study: Study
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
        """These results with the records of the assessments added, in their order."""
        parts = [self, *assessments]
        return self.model_copy(
            update={
                name: tuple(record for part in parts for record in getattr(part, name))
                for name in Assessment.model_fields
            }
        )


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
