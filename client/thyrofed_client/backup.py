"""Backing up a site's state folder, and restoring it without ever rolling its records back."""

import filecmp
import tempfile
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from shutil import copyfile

from thyrofed.archive import files_under, put_back, unpacked, write_backup
from thyrofed.errors import InputError
from thyrofed_client.audit import FILE as LOG
from thyrofed_client.audit import AuditLog
from thyrofed_client.database import FILE as LEDGER
from thyrofed_client.database import DamagedLedger, Database
from thyrofed_client.site import Site

# Named one by one, because the state folder may also hold the site's data or its cache.
_FILES = (
    "identity.key",
    "node-*.key",
    "membership.json",
    "splits.json",
    "runs/*/*",
    "seen/*",
    "results/**/*",
)
_IDENTITY = "identity.key"
_SQLITE_FILES = (f"{LEDGER}-wal", f"{LEDGER}-shm", LEDGER)


@dataclass(frozen=True)
class Restored:
    made: datetime
    files: list[str]
    kept_newer: bool  # the folder had records that the backup lacks
    set_aside: Path | None
    ledger_is_behind: bool


def back_up(site: Site, out: Path) -> None:
    """Safe while the site works: the ledger and the log are copied as of one moment."""
    if not (site.state / LEDGER).exists() and not files_under(site.state, *_FILES):
        raise InputError(f"There is nothing to back up yet in {site.state}.")
    with (
        closing(Database(site.state)) as database,
        tempfile.TemporaryDirectory(prefix=".backing-up-", dir=site.state) as name,
    ):
        scratch, audit = Path(name), AuditLog(database)
        with database.lock:
            if audit.is_ahead_of_ledger():  # a good backup must not be replaced by this state
                raise InputError(f"The ledger in {site.state} is older than its audit log. Restore it first.")
            database.copy_to(scratch / LEDGER)
            copyfile(audit.path, scratch / LOG)
        write_backup(out, "site", site.name, files_under(scratch, "*") | files_under(site.state, *_FILES))


def restore(site: Site, backup: Path) -> Restored:
    """Files that are in the way are moved aside. Where the site has worked on since the backup, only what it
    has lost comes back."""
    state = site.state
    with unpacked(backup, "site", state) as (label, saved):
        if label.owner != site.name:
            raise InputError(f"{backup} is a backup of the site '{label.owner}', not of '{site.name}'.")
        (own_entries, own), (saved_entries, kept) = _ledger_in(state), _ledger_in(saved)
        if own - kept and kept - own and _differ(state / _IDENTITY, saved / _IDENTITY):
            raise InputError(f"{state} holds another site's key and ledger. Nothing was changed.")
        log, saved_log = (path.read_bytes() if path.exists() else b"" for path in (state / LOG, saved / LOG))
        log_is_newer = _has_more(log, saved_log)
        went_on = own_entries > saved_entries and own >= kept and (log_is_newer or log.startswith(saved_log))
        ledger_is_newer = went_on or bool(own - kept)
        is_newer = log_is_newer or ledger_is_newer
        files = files_under(saved, *_FILES)
        # Any command makes a new identity key where it finds none, so even a newer folder's may be wrong.
        in_the_way = [
            n for n in ([_IDENTITY] if is_newer else [*files, LOG]) if _differ(state / n, saved / n)
        ]
        if not ledger_is_newer:
            in_the_way += [name for name in _SQLITE_FILES if (state / name).exists()]
        aside = state / f"before-restore-{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"
        for name in in_the_way:
            (aside / name).parent.mkdir(parents=True, exist_ok=True)
            (state / name).rename(aside / name)
        missing = [
            n for n in (*files, LOG, LEDGER) if not (state / n).exists() or not (state / n).stat().st_size
        ]
        for name in missing:
            put_back(saved / name, state / name)
    with closing(Database(state)) as database:
        is_behind = AuditLog(database).is_ahead_of_ledger()
    return Restored(label.made, missing, is_newer, aside if in_the_way else None, is_behind)


def _ledger_in(folder: Path) -> tuple[int, set[tuple[object, ...]]]:
    """How many audit entries it has counted, and the rows that it must never lose."""
    if (folder / LEDGER).exists():
        with suppress(DamagedLedger), closing(Database(folder)) as database:
            [(entries,)] = database.run("SELECT entries FROM audit_head")
            tables = ("rowid, * FROM charges", "* FROM marks", "run FROM runs", "step FROM steps")
            return entries, {row for table in tables for row in database.run(f"SELECT {table}")}
    return 0, set()


def _has_more(log: bytes, saved: bytes) -> bool:
    """Whether it has a run's release or a decision that the backup lacks. A site that has lost its ledger
    goes on to log refusals and its card, and these do not count."""
    added = set(log.splitlines()) - set(saved.splitlines())
    return any(b'"event": "release", "run"' in line or b'"event": "decision"' in line for line in added)


def _differ(own: Path, saved: Path) -> bool:
    return own.exists() and saved.exists() and not filecmp.cmp(own, saved, shallow=False)
