"""Backing up a consortium's folder, and restoring it."""

from datetime import datetime
from pathlib import Path

from thyrofed.archive import files_under, put_back, unpacked, write_backup
from thyrofed.errors import InputError
from thyrofed_server.consortium.folder import Consortium

_ONLY_WHILE_RUNNING = ("*.lock", "lock", "local.json", "server.pem", "*token*", "logs/*")


def back_up(consortium: Consortium, out: Path) -> None:
    """Safe while the server runs, which replaces each of its files in one step."""
    if out.resolve().is_relative_to(consortium.folder.resolve()):
        raise InputError(f"{out} is inside {consortium.folder}, and would be lost with it.")
    files = files_under(consortium.folder, "**/*")
    lasting = {name: path for name, path in files.items() if not any(map(path.match, _ONLY_WHILE_RUNNING))}
    write_backup(out, "consortium", consortium.coordinator.fingerprint, lasting)


def restore(folder: Path, backup: Path) -> tuple[datetime, list[str]]:
    """When the backup was made, and the files that came back. Only missing ones do, so that no revocation or
    receipt is undone."""
    with unpacked(backup, "consortium", folder) as (label, saved):
        if (folder / "ca.crt").exists() and (folder / "ca.crt").read_bytes() != (
            saved / "ca.crt"
        ).read_bytes():
            raise InputError(f"{folder} holds another consortium. Restore into a new folder.")
        missing = [name for name in files_under(saved, "**/*") if not (folder / name).exists()]
        for name in missing:
            put_back(saved / name, folder / name)
    return label.made, missing
