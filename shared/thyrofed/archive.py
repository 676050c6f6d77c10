"""A backup, of a site or of a consortium: one zip file, which says whose it is."""

import shutil
import tempfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from pydantic import AwareDatetime, BaseModel

from thyrofed.errors import InputError
from thyrofed.files import replacing

FORMAT = 1
Kind = Literal["site", "consortium"]
_LABEL = "backup.json"


class Label(BaseModel):
    format: int = FORMAT
    kind: Kind
    owner: str
    made: AwareDatetime


def files_under(folder: Path, *patterns: str) -> dict[str, Path]:
    """By their names in a backup, without the drafts of files that are being written."""
    paths = sorted(path for pattern in patterns for path in folder.glob(pattern))
    return {p.relative_to(folder).as_posix(): p for p in paths if p.is_file() and p.suffix != ".tmp"}


def write_backup(out: Path, kind: Kind, owner: str, files: Mapping[str, Path]) -> None:
    """It holds private keys, so only its owner can read it. It replaces nothing but an earlier backup."""
    if out.exists():
        try:
            earlier = _label(out)
        except InputError:
            earlier = None
        if earlier is None or (earlier.kind, earlier.owner) != (kind, owner):
            raise InputError(f"{out} exists, and is not an earlier backup of this {kind}. Choose another.")
    with (
        replacing(out, private=True) as file,
        ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.writestr(_LABEL, Label(kind=kind, owner=owner, made=datetime.now(UTC)).model_dump_json())
        for name, path in files.items():
            with (
                suppress(FileNotFoundError),  # a working file of a run that has gone on meanwhile
                path.open("rb") as source,
                archive.open(name, "w", force_zip64=True) as target,
            ):
                shutil.copyfileobj(source, target)


@contextmanager
def unpacked(backup: Path, kind: Kind, within: Path) -> Iterator[tuple[Label, Path]]:
    """The whole backup, with its checksums verified, in a private folder that lasts for the block."""
    label = _label(backup)
    if label.kind != kind:
        raise InputError(f"{backup} is a backup of a {label.kind}, not of a {kind}.")
    within.mkdir(parents=True, exist_ok=True, mode=0o700)
    with tempfile.TemporaryDirectory(prefix=".restoring-", dir=within) as scratch:
        with _opened(backup) as archive:
            archive.extractall(scratch, [name for name in archive.namelist() if name != _LABEL])
        yield label, Path(scratch)


def put_back(source: Path, target: Path) -> None:
    with source.open("rb") as content, replacing(target, private=True) as file:
        shutil.copyfileobj(content, file)


def _label(backup: Path) -> Label:
    with _opened(backup) as archive:
        label = Label.model_validate_json(archive.read(_LABEL))
    if label.format > FORMAT:
        raise InputError(f"{backup} was written by a newer thyrofed. Upgrade to open it.")
    return label


@contextmanager
def _opened(backup: Path) -> Iterator[ZipFile]:
    if not backup.is_file():
        raise InputError(f"{backup}: no such file.")
    try:
        with ZipFile(backup) as archive:
            yield archive
    except (BadZipFile, EOFError, KeyError, ValueError, zlib.error):
        raise InputError(f"{backup} is damaged, or is not a thyrofed backup.") from None
