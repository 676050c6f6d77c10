"""Starting and resuming studies as ordinary `server run` processes.

They also check the study, so the server itself never imports a system, nor torch with it.
"""

import asyncio
import re
import subprocess
import sys
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from thyrofed.errors import InputError
from thyrofed_server.consortium.records import run_key
from thyrofed_server.progress import read_live

# Without -P, a file in the working folder could stand in for a module.
_THYROFED = (sys.executable, "-P", "-u", "-c", "from thyrofed.cli import main; main()")
_TAIL_BYTES = 8000


class Launcher:
    def __init__(self, folder: Path, is_running: Callable[[Path], bool]) -> None:
        self._folder, self._is_running = folder.resolve(), is_running
        self._one_at_a_time = asyncio.Lock()
        self._launched: dict[int, Path] = {}
        self._children: list[subprocess.Popen[bytes]] = []

    async def launch(self, form: str, file_name: str, text: str) -> Path:
        """The same form again gives the same run: a double click must not spend a privacy budget twice."""
        # A study without `name` is named after its file, and an approval given ahead is for that name.
        stem = re.sub(r"[^\w.-]+", "-", re.sub(r"\.ya?ml$", "", file_name)).strip("-._")[:64] or "study"
        sent = hash((form, stem, text))
        async with self._one_at_a_time:
            if sent not in self._launched:
                numbered = (self._folder / "runs" / f"{stem}-{number}" for number in count(1))
                out = next(folder for folder in numbered if not folder.exists())
                with TemporaryDirectory() as scratch:
                    study = Path(scratch) / f"{stem}.yaml"
                    study.write_bytes(text.encode())
                    try:
                        await self._start(out, "run", self._folder, study, "--out", out)
                    except InputError as error:
                        self._log(out).unlink()
                        raise InputError(str(error).replace(str(study), study.name)) from None
                self._launched[sent] = out
            return self._launched[sent]

    async def resume(self, out: Path) -> None:
        async with self._one_at_a_time:
            if not self._is_running(out):
                await self._start(out, "resume", self._folder, out)

    def output(self, out: Path) -> str:
        """The end of what the run has printed, if it was started here."""
        self._children = [child for child in self._children if child.poll() is None]
        log = self._log(out)
        return _text_from(log, log.stat().st_size - _TAIL_BYTES) if log.exists() else ""

    def _log(self, out: Path) -> Path:
        return self._folder / "logs" / f"{run_key(out)}.log"

    async def _start(self, out: Path, *arguments: str | Path) -> None:
        """Returns once the run shows itself, or raises with the message that it ended on."""
        log, began = self._log(out), time.time()
        log.parent.mkdir(exist_ok=True)
        with log.open("ab") as file:
            start = file.tell()
            command = [*_THYROFED, "server", *map(str, arguments)]
            child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
        self._children.append(child)
        while True:
            status, live = child.poll(), read_live(out)
            if status == 0 or (live and live.began > began):
                return
            if status is not None:
                message = re.split(r"(?m)^Error: ", _text_from(log, start))[-1].strip()
                raise InputError(message or f"`server run` ended with status {status}.")
            await asyncio.sleep(0.1)


def _text_from(log: Path, start: int) -> str:
    with log.open("rb") as file:
        file.seek(max(0, start))
        return file.read().decode(errors="replace")
