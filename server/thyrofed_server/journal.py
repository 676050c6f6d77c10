"""The finished steps of a run. Resuming calls the system again, and answers it from here."""

import json
import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout
from pydantic import BaseModel

from thyrofed import wire
from thyrofed.errors import InputError, ThyrofedError
from thyrofed.files import write_atomically
from thyrofed.protocol import Ask, Id, Opened
from thyrofed.settings import Strict, checked
from thyrofed.study import Study
from thyrofed.tensors import write_pieces

FORMAT = 1


class Manifest(Strict):
    format: int = FORMAT
    run: Id
    study: Study
    opened: dict[str, Opened] = {}  # set once every site has agreed
    started: float = 0.0
    finished: bool = False


def take(lock: BaseFileLock, out: Path) -> None:
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"{out} is in use by a run that is going on.") from None


def read_manifest(path: Path, newest_format: int, out: Path) -> object:
    try:
        content = json.loads(path.read_bytes())
        if content["format"] > newest_format:
            raise InputError(f"{out} was written by a newer thyrofed. Upgrade to open it.")
    except (KeyError, TypeError, ValueError):
        raise ThyrofedError(f"{path} is damaged. Start the run again in a new folder.") from None
    return content


class Journal:
    def __init__(self, out: Path, study: Study) -> None:
        self._folder = out / "journal"
        self._path = self._folder / "run.json"
        if out.exists() and not self._folder.is_dir() and (out.is_file() or any(out.iterdir())):
            raise InputError(f"{out} holds other files. Give --out a new or empty folder.")
        self._folder.mkdir(parents=True, exist_ok=True)
        self._out, self._study = out, study
        self._lock = FileLock(self._folder / "lock")
        self.manifest = Manifest(run=secrets.token_hex(16), study=study)

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Take the folder, and go on with the run in it if that has begun."""
        take(self._lock, self._out)
        try:
            self._resume()
            yield
        except (KeyboardInterrupt, MemoryError, OSError) as error:
            if self.manifest.opened:
                error.add_note(
                    f"The finished steps are kept in {self._out}: the same command goes on from there."
                )
            raise
        finally:
            self._lock.release()

    def update(self, **changes: object) -> None:
        self.manifest = self.manifest.model_copy(update=changes)
        write_atomically(self._path, self.manifest.model_dump_json(indent=2))

    def load(self, step: str, kind: type[wire.Record]) -> wire.Record | None:
        path = self._folder / f"{step}.step"
        try:
            return wire.unpack(path.read_bytes(), [kind]) if path.exists() else None
        except ValueError:
            raise ThyrofedError(f"{path} is damaged. Start the run again in a new folder.") from None

    def save(self, step: str, record: BaseModel) -> None:
        write_pieces(self._folder / f"{step}.step", wire.pieces(record))

    def recall(self, step: str, kind: type[wire.Record], work: Callable[[], wire.Record]) -> wire.Record:
        record = self.load(step, kind)
        if record is None:
            record = work()
            self.save(step, record)
        return record

    def list_step(self, ask: Ask, sites: tuple[str, ...]) -> None:
        facts: dict[str, object] = {
            "step": ask.step,
            "position": ask.position,
            "query": ask.query,
            "mode": ask.mode,
        }
        facts |= {"sites": sites, "bits": ask.scale.bits if ask.scale else 64}
        with (self._folder / "steps.jsonl").open("a") as file:
            print(json.dumps(facts), file=file)

    def finish(self) -> None:
        """Keep the list of steps, but not their totals, which the coordinator no longer needs."""
        self.update(finished=True)
        for path in [*self._folder.glob("*.step"), *self._folder.glob(".*.tmp")]:
            path.unlink()

    def _resume(self) -> None:
        if not self._path.exists():
            return
        found = checked(Manifest, read_manifest(self._path, FORMAT, self._out), self._path)
        if (steps := self._folder / "steps.jsonl").exists():
            os.truncate(steps, steps.read_bytes().rfind(b"\n") + 1)  # a full disk may have cut a line short
        if found.study.digest == self._study.digest and found.opened:
            self.manifest = found
        elif found.finished or any(self._folder.glob("*.step")):
            before, now = found.study.model_dump(), self._study.model_dump()
            changed = ", ".join(key for key in now if before[key] != now[key])
            raise InputError(
                f"{self._out} holds a run of another study (changed: {changed}). "
                "Repeat the first command to resume it, or give --out a new folder."
            )
