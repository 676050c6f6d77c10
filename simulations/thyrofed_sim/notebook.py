"""`thyrofed.simulate`, `dry_run` and `load_results`, for notebooks and scripts. See docs/python.md."""

import os
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import BaseModel

from thyrofed.errors import InputError
from thyrofed.library import Place, Predictor, load_model, load_study
from thyrofed.plan import Plan
from thyrofed.settings import suggest
from thyrofed.study import Study
from thyrofed_server.plans.report import plan_rows
from thyrofed_server.plans.results import PlanResults, load_any_results
from thyrofed_server.report.files import flat_row
from thyrofed_sim.dry_run import DryRun, Needs
from thyrofed_sim.plan_run import carry_out
from thyrofed_sim.ray_engine import cluster_for

Wanted = Study | Plan | Place | Mapping[str, Any]


class Finished:
    """The folder of a finished run or plan."""

    def __init__(self, folder: Path) -> None:
        self.record = load_any_results(folder)  # results.json
        self.folder = folder.parent if folder.is_file() else folder

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    @property
    def evaluations(self) -> pd.DataFrame:
        """The rows of results.csv. Of a plan, those of the chosen settings, for each seed."""
        return self.to_dataframe()

    def to_dataframe(self, table: str = "evaluations") -> pd.DataFrame:
        """Any list of records in results.json, such as a run's `rounds` or a plan's `scores`."""
        record = self.record
        tables = {
            name: rows
            for name, rows in record
            if isinstance(rows, list | tuple) and all(isinstance(row, BaseModel) for row in rows)
        }
        if table not in tables:
            raise InputError(f"The results have no table '{table}'. {suggest(table, list(tables))}")
        rows = tables[table]
        frame = pd.DataFrame(
            plan_rows(record, rows) if isinstance(record, PlanResults) else list(map(flat_row, rows))
        )
        return frame.assign(unit=record.unit, synthetic=record.synthetic) if table == "evaluations" else frame

    def run(self, setting: str | None = None, seed: int | None = None) -> "Finished":
        """One run of a plan: by default the chosen setting's, with the first seed."""
        record = self.record
        if not isinstance(record, PlanResults):
            return self
        chosen = record.chosen
        if setting is None and len(chosen) != 1:
            raise InputError(f"Name a setting. The chosen ones are: {', '.join(chosen) or 'none'}.")
        wanted = setting or chosen[0], record.seeds[0] if seed is None else seed
        for run in record.runs:
            if (run.setting, run.seed) == wanted and not run.error:
                return Finished(self.folder / run.folder)
        raise InputError(f"The plan has no finished run of the setting '{wanted[0]}' with seed {wanted[1]}.")

    def model(self) -> Predictor:
        return load_model(self.run().folder)

    def __repr__(self) -> str:
        return f"<Results of '{self.record.study.name}' in {self.folder}>"


def simulate(
    study: Wanted,
    sites: Place | Iterable[Place],
    out: Place,
    *,
    engine: str = "process",
    address: str | None = None,
    gpus_per_run: float | None = None,
    cpus_per_run: int | None = None,
) -> Finished:
    """As `thyrofed simulate`. `sites` are site files, or a folder of them. The same call again resumes."""
    cluster = cluster_for(engine, address, gpus_per_run, cpus_per_run)
    results = carry_out(_loaded(study), _site_files(sites), Path(out).expanduser(), cluster)
    if isinstance(results, PlanResults) and any(run.error for run in results.runs):
        warnings.warn(results.notes[0], stacklevel=2)
    return load_results(out)


def dry_run(study: Wanted, sites: Place | Iterable[Place], *, timing: bool = True) -> Needs:
    """As `thyrofed simulate --dry-run`. What would stop a run is in `problems`."""
    rehearsal = DryRun(_loaded(study), _site_files(sites), None)
    needs = rehearsal.needs()
    return (
        needs.model_copy(update={"estimate": rehearsal.estimate()})
        if timing and not needs.problems
        else needs
    )


def load_results(folder: Place) -> Finished:
    return Finished(Path(folder).expanduser().absolute())


def _loaded(study: Wanted) -> Study | Plan:
    return study if isinstance(study, Study | Plan) else load_study(study)


def _site_files(sites: Place | Iterable[Place]) -> list[Path]:
    given = [Path(each).expanduser() for each in ([sites] if isinstance(sites, str | os.PathLike) else sites)]
    files = [file for path in given for file in (sorted(path.glob("*.y*ml")) if path.is_dir() else [path])]
    if not files:
        raise InputError("No site file was given. Give their paths, or a folder that holds them.")
    return files
