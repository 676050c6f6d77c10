"""Which patients the site had when it trained a model, so that a later validation can leave them out."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from thyrofed.cases import Cohort
from thyrofed.files import write_atomically
from thyrofed.refusals import Reason, Refused
from thyrofed.settings import Strict
from thyrofed.study import Study

FOLDER = "seen"


class _Record(Strict):
    format: int = 1
    patients: list[str]


class Seen:
    def __init__(self, state: Path) -> None:
        self._folder = state / FOLDER

    def has(self, run: str) -> bool:
        return self._path(run).exists()

    def remember(self, run: str, patients: Iterable[str]) -> None:
        self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        write_atomically(self._path(run), _Record(patients=sorted(patients)).model_dump_json(), private=True)

    def new_to_the_model(self, cohort: Cohort, study: Study, site: str) -> Cohort:
        """All of the cohort, unless the study validates a model that this site helped to train."""
        if not (study.model and study.only_validates and site in study.model.trained):
            return cohort
        runs = study.model.trained[site]
        if not (runs and all(map(self.has, runs))):
            raise Refused(Reason.UNKNOWN_MODEL)
        known = {
            p for run in runs for p in _Record.model_validate_json(self._path(run).read_bytes()).patients
        }
        return replace(
            cohort,
            cases=[case for case in cohort.cases if case.patient not in known],
            patients={patient: split for patient, split in cohort.patients.items() if patient not in known},
        )

    def _path(self, run: str) -> Path:
        return self._folder / f"{run}.json"
