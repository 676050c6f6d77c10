"""The audit log: one JSON line for each request, decision and release, each holding the hash of the one
before. The hash of the last line is in the ledger, so the log can be neither edited nor shortened unseen."""

import hashlib
import json
import os
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, Literal

from thyrofed.errors import ThyrofedError
from thyrofed_client.database import Database

FORMAT = 1
FILE = "audit.jsonl"
Event = Literal["request", "decision", "release", "refusal"]


class AuditLog:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.path = database.folder / FILE
        self.path.touch(0o600)

    def record(self, event: Event, **facts: object) -> None:
        """The line goes to the ledger first, so that a crash while it is written loses nothing."""
        with self._database.lock:
            count, size, previous = self._settle()
            time = datetime.now(UTC).isoformat(timespec="seconds")
            entry = {"number": count + 1, "time": time, "event": event, **facts}
            line = json.dumps(entry | {"format": FORMAT, "previous": previous}).encode() + b"\n"
            self._database.run(
                "UPDATE audit_head SET entries = ?, bytes = ?, hash = ?, unwritten = ?",
                *(count + 1, size + len(line), hashlib.sha256(line).hexdigest(), line),
            )
            self._append(line)

    def entries(self) -> Iterator[dict[str, Any]]:
        """Verifies as it reads, and raises at the first thing that is wrong."""
        with self._database.lock:
            count, _, head = self._settle()
            lines = self.path.read_bytes().splitlines(keepends=True)
        previous = ""
        for number, line in enumerate(lines, 1):
            try:
                entry = json.loads(line)
                follows = entry["previous"] == previous and entry["number"] == number
            except (ValueError, KeyError, TypeError):
                follows = False
            if not follows:
                raise self._broken(f"line {number}, or the one before it, was changed, added or removed")
            previous = hashlib.sha256(line).hexdigest()
            yield entry
        if len(lines) != count:
            raise self._broken(f"it has {len(lines)} entries, and the ledger has counted {count}")
        if previous != head:
            raise self._broken("its last line was changed")

    def is_ahead_of_ledger(self) -> bool:
        """True after the ledger was deleted, or replaced by an older copy."""
        with self._database.lock:
            return self._settle()[1] < self.path.stat().st_size

    def has_noised_release(self) -> bool:
        return b'"noised": true' in self.path.read_bytes()

    def _settle(self) -> tuple[int, int, str]:
        """The head, once a line that a crash cut off has been finished."""
        [(count, size, head, unwritten)] = self._database.run("SELECT * FROM audit_head")
        if unwritten:
            self._append(unwritten[max(0, self.path.stat().st_size - (size - len(unwritten))) :])
        return count, size, head

    def _append(self, text: bytes) -> None:
        with self.path.open("ab") as file:
            file.write(text)
            file.flush()
            if not self._database.scratch:
                os.fsync(file.fileno())
        self._database.run("UPDATE audit_head SET unwritten = NULL")

    def _broken(self, how: str) -> ThyrofedError:
        return ThyrofedError(f"The audit log {self.path} fails to verify: {how}.")
