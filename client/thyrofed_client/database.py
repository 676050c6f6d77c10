"""The SQLite file in a site's state folder, which holds its ledger, approvals and runs."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from shutil import disk_usage
from typing import Any

from filelock import FileLock

from thyrofed.errors import ThyrofedError

FORMAT = 1
FILE = "ledger.sqlite"
_DISK_TROUBLE = (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_BUSY)
_TABLES = """
CREATE TABLE marks (patient TEXT PRIMARY KEY, protected INTEGER NOT NULL);
CREATE TABLE charges (run TEXT, query TEXT, noise_multiplier REAL, sample_rate REAL, steps INTEGER);
CREATE TABLE steps (step TEXT PRIMARY KEY, run TEXT, survivors TEXT);
CREATE TABLE runs (run TEXT PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE studies (digest TEXT PRIMARY KEY, study TEXT, members TEXT, decision TEXT);
CREATE TABLE pins (name TEXT PRIMARY KEY, identity TEXT);
CREATE TABLE audit_head (entries INTEGER, bytes INTEGER, hash TEXT, unwritten BLOB);
INSERT INTO audit_head VALUES (0, 0, '', NULL);
"""
_FOR_GOOD = "".join(
    f"CREATE TRIGGER keep_{table}_{action} BEFORE {action} ON {table} "
    "BEGIN SELECT RAISE(ABORT, 'the ledger is never rolled back'); END;"
    for table in ("marks", "charges")
    for action in ("update", "delete")
)


class DamagedLedger(ThyrofedError):
    """The file is not a whole database."""


class Database:
    """A scratch database, as simulations use, survives a killed process but not a power cut."""

    def __init__(self, folder: Path, *, scratch: bool = False) -> None:
        self.folder, self.scratch = folder, scratch
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        self.lock = FileLock(folder / "ledger.lock")
        path = folder / FILE
        with self.lock, self._failures_named():
            path.touch(0o600)
            self._connection = sqlite3.connect(path, 60, isolation_level=None, check_same_thread=False)
            try:
                self.run("PRAGMA journal_mode = WAL")
                self.run(f"PRAGMA synchronous = {'OFF' if scratch else 'FULL'}")
                [(found,)] = self.run("PRAGMA user_version")
                if not found:
                    self._connection.executescript(
                        f"BEGIN; {_TABLES} {_FOR_GOOD} PRAGMA user_version = {FORMAT}; COMMIT;"
                    )
            except BaseException:
                self.close()  # or Windows could not move it aside
                raise
        if found > FORMAT:
            raise ThyrofedError(f"{path} was written by a newer thyrofed. Upgrade to open it.")

    def run(self, statement: str, *values: object) -> list[Any]:
        with self._failures_named():
            return self._connection.execute(statement, values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.run("BEGIN IMMEDIATE")
        with self._failures_named(), self._connection:
            yield

    def copy_to(self, path: Path) -> None:
        with self._failures_named(), closing(sqlite3.connect(path)) as copy:
            self._connection.backup(copy)

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def _failures_named(self) -> Iterator[None]:
        """A full disk must not pass for damage, whose remedy would lose the newest records."""
        try:
            yield
        except sqlite3.DatabaseError as error:
            path, code = self.folder / FILE, getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise DamagedLedger(
                    f"{path} is damaged. `thyrofed site restore` puts a backup back."
                ) from None
            if code == sqlite3.SQLITE_FULL or (
                code == sqlite3.SQLITE_IOERR and not disk_usage(self.folder).free
            ):
                raise OSError(errno.ENOSPC, "No space left on device", str(path)) from None
            if code in _DISK_TROUBLE:
                raise OSError(errno.EIO, str(error), str(path)) from None
            raise
