"""How far a run is: in lines on the terminal, and in `journal/live.json` for other processes."""

import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from thyrofed.errors import ThyrofedError
from thyrofed.files import write_atomically
from thyrofed.settings import Strict
from thyrofed_server.results import RoundRecord

QUIET_S = 2.0  # between lines that carry no result
PUBLISH_S = 1.0

Why = Literal["working", "offline", "connection lost", "has yet to approve"]


class Live(Strict):
    format: Literal[1] = 1
    study: str
    sites: tuple[str, ...]
    began: float  # this attempt; a resumed run begins again
    approved: tuple[str, ...] = ()
    model: tuple[int, int] = (1, 1)  # which of how many, with `held_out: each`
    activity: str = ""
    done: int = 0
    total: int = 0
    ends: float | None = None  # when the activity should end, if nothing holds it up
    waiting: dict[str, Why] = {}
    waiting_since: float = 0.0
    behind: tuple[str, ...] = ()  # the studies ahead of it in the queue
    rounds: tuple[RoundRecord, ...] = ()
    finished: bool = False
    problem: str = ""  # why it ended unfinished


_parsed: dict[Path, tuple[object, Live]] = {}  # the dashboard reads every run's file, every two seconds


def _live_file(out: Path) -> Path:
    return out / "journal" / "live.json"


def read_live(out: Path) -> Live | None:
    """None where the folder is gone, or holds nothing that this version can read."""
    try:
        found = _live_file(out).stat()
        stamp = found.st_ino, found.st_mtime_ns, found.st_size
        if out not in _parsed or _parsed[out][0] != stamp:
            _parsed[out] = stamp, Live.model_validate_json(_live_file(out).read_bytes())
        return _parsed[out][1]
    except (OSError, ValueError):
        return None


def duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    if seconds < 90:
        return f"{round(seconds)} s"
    return f"{minutes} min" if minutes < 90 else f"{minutes // 60} h {minutes % 60} min"


def with_reasons(whom: Mapping[str, Why]) -> str:
    return ", ".join(f"{name} ({why})" for name, why in whom.items())


class Progress:
    def __init__(self, out: Path, study: str, sites: Sequence[str]) -> None:
        self._path = _live_file(out)
        self._live = Live(study=study, sites=tuple(sites), began=time.time())
        self._written: Live | None = None  # until `published`, nothing is
        self._first: dict[str, tuple[float, int]] = {}
        self._rounds: dict[str, Sequence[RoundRecord]] = {}
        self._last_line = self._last_write = time.monotonic()
        self._idle_s = 0.0

    @contextmanager
    def published(self) -> Iterator[None]:
        """Around the whole run, so that its file says how it ended."""
        self._written = self._live
        self._write()
        try:
            yield
            self.show(finished=True)
        except (ThyrofedError, OSError, KeyboardInterrupt) as error:
            self.show(problem=str(error) or "Interrupted.")
            raise
        finally:
            self.show(waiting={}, behind=())
            self._write()

    def say(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)
        self._last_line = time.monotonic()

    def show(self, **changes: object) -> None:
        """A change that comes too soon after the last is written at a later call."""
        self._live = self._live.model_copy(update=changes)
        if time.monotonic() - self._last_write >= PUBLISH_S and self._written not in (None, self._live):
            self._write()

    def begin(self, activity: str) -> None:
        self.show(activity=activity, done=0, total=0, ends=None)

    def update(self, activity: str, done: int, total: int, result: str = "") -> None:
        now = time.monotonic() - self._idle_s
        if done <= 1:  # the first step fills caches, and says little about the pace of the rest
            self._first.pop(activity, None)
        began, done_then = self._first.setdefault(activity, (now, done))
        parts, ends = [f"{activity}: {done} of {total}", result], None
        if done_then < done < total:
            left_s = (now - began) / (done - done_then) * (total - done)
            ends = time.time() + left_s
            parts.append(f"about {duration(left_s)} left")
        self.show(activity=activity, done=done, total=total, ends=ends)
        if result or time.monotonic() - self._last_line > QUIET_S:
            self.say(", ".join(filter(None, parts)))

    def trained(self, training: str, rounds: Sequence[RoundRecord]) -> None:
        self._rounds[training] = rounds
        self.show(rounds=tuple(record for each in self._rounds.values() for record in each))

    def waiting(self, whom: Mapping[str, Why], since: float) -> None:
        self.show(waiting=dict(whom), waiting_since=since)

    def idled(self, seconds: float) -> None:
        """Time in the queue, or without a site, says nothing about the run's pace."""
        self._idle_s += seconds
        if self._live.ends:
            self.show(ends=self._live.ends + seconds)

    def _write(self) -> None:
        with suppress(OSError):  # a full disk is for the journal to report
            write_atomically(self._path, self._live.model_dump_json())
            self._written = self._live
        self._last_write = time.monotonic()
