"""A plan's folder: which plan it holds, on which data, and which of its runs are finished."""

import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from thyrofed.errors import InputError
from thyrofed.files import write_atomically
from thyrofed.plan import Plan, Values
from thyrofed.protocol import Id, make_id
from thyrofed.settings import Strict, checked
from thyrofed.study import Study
from thyrofed.systems import system_for
from thyrofed_server.journal import read_manifest, take
from thyrofed_sim.rehearsal import pin
from thyrofed_sim.simulation import Simulator

FORMAT = 1
ID_LETTERS = 10
_LOCK = "plan.lock"


class _Manifest(Strict):
    format: int = FORMAT
    id: Id
    first: dict[str, Any]  # a setting of the plan that began the folder
    study: Study  # and the study that it gave
    pinned: tuple[str, ...] = ()  # as site/modality


def setting_id(study: Study) -> str:
    """The same for every seed, and whichever keys a plan sweeps to arrive at it."""
    return study.model_copy(update={"seed": 0}).digest[:ID_LETTERS]


def run_folder(study: Study) -> Path:
    return Path("runs", f"{setting_id(study)}-seed{study.seed}")


def is_finished(run: Path) -> bool:
    try:
        return bool(json.loads((run / "journal" / "run.json").read_bytes())["finished"])
    except (OSError, ValueError, KeyError, TypeError):
        return False


class PlanFolder:
    """Runs are filed under their studies' digests, so other seeds and settings can be added at any time."""

    def __init__(self, out: Path, plan: Plan, first: Values, simulator: Simulator) -> None:
        self._out, self._plan, self._simulator, self._path = out, plan, simulator, out / "plan.json"
        study = simulator.placed(plan.study(first))
        self._manifest = _Manifest(id=secrets.token_hex(16), first=first, study=study)

    @property
    def shared_stages(self) -> Path:
        return self._out / "stages" / self._manifest.id[:8]

    @contextmanager
    def opened(self) -> Iterator[None]:
        self.refuse_other_files()
        self._out.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self._out / _LOCK)
        take(lock, self._out)
        try:
            self.resume()
            write_atomically(self._path, self._manifest.model_dump_json(indent=2))
            yield
        finally:
            lock.release()

    def refuse_other_files(self) -> None:
        out = self._out
        if out.is_file() or (not self._path.exists() and any(p.name != _LOCK for p in out.glob("[!.]*"))):
            what = "a single run" if (out / "journal").is_dir() else "other files"
            raise InputError(f"{out} holds {what}. Give --out a new or empty folder.")

    def resume(self) -> None:
        """Takes up the plan that the folder holds, unless that never got as far as computing anything."""
        runs = list(self._out.glob("runs/*"))
        if not any(is_finished(run) or any(run.glob("journal/*.step")) for run in runs):
            return
        found = checked(_Manifest, read_manifest(self._path, FORMAT, self._out), self._path)
        self._refuse_another_study(found)
        self._manifest = found

    def inputs(self, study: Study) -> dict[str, str]:
        """The digests of the study's data, which must be those that the folder's other runs have had."""
        modality, inputs = system_for(study).modality, {}
        for name in study.sites:
            inputs[name], pinned = self._simulator.inputs(name, modality), self._manifest.pinned
            known = f"{name}/{modality}" in pinned
            pin(
                self._simulator.sites[name],
                inputs[name],
                make_id(self._manifest.id, modality),
                resuming=known,
            )
            if not known:
                self._manifest = self._manifest.model_copy(update={"pinned": (*pinned, f"{name}/{modality}")})
                write_atomically(self._path, self._manifest.model_dump_json(indent=2))
        return inputs

    def _refuse_another_study(self, found: _Manifest) -> None:
        """The plan is the same if the old setting still gives the old study, or if a new setting does."""
        nearest = None
        for values in [found.first, *([] if self._plan.searched else self._plan.grid())]:
            with suppress(InputError):
                study = self._simulator.placed(self._plan.study(values))
                if setting_id(study) == setting_id(found.study):
                    return
                nearest = nearest or study
        before, now = found.study.model_dump(), (nearest or self._manifest.study).model_dump()
        changed = ", ".join(key for key in now if key != "seed" and before[key] != now[key])
        raise InputError(
            f"{self._out} holds the runs of another study (changed: {changed}). Only `seeds`, `sweep` and "
            "`search` may change. Repeat the first command to resume it, or give --out a new folder."
        )
