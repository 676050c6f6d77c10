"""What `predict` is given for CT: series, exports of many patients, NIfTI files and case tables."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from thyrofed.cases import CtScan
from thyrofed.readers import Unreadable
from thyrofed.readers.ct import read_volume
from thyrofed.readers.ct.exports import Keys, examinations, keys_of
from thyrofed.readers.ct.neck import neck_of
from thyrofed.readers.inputs import listed
from thyrofed.readers.layout import images_under

Read = tuple[str, CtScan | str, str]  # the name, the scan or the cause of its failure, and the series used


def ct_inputs(inputs: Sequence[str]) -> Iterator[Read]:
    """A folder of one examination keeps the name that it was given. In a larger one each has its path."""
    for name, given in listed(inputs):
        if isinstance(given, str):
            yield name, given, ""
        elif given.cells is None and (given.path.is_dir() or given.path.name.upper() == "DICOMDIR"):
            root = given.path if given.path.is_dir() else given.path.parent
            found = examinations(root, ((path, _keys(path)) for path in images_under(root)))
            if len(found) > 1:
                yield from (_read(str(root / each.name), each.path, None, each.files) for each in found)
            else:
                yield _read(name, found[0].path, None, found[0].files) if found else _read(name, given.path)
        else:
            yield _read(name, given.path, (given.cells or {}).get("series"))


def _keys(path: Path) -> Keys | Unreadable:
    try:
        return keys_of(path)
    except Unreadable as error:
        return error


def _read(name: str, path: Path, series: str | None = None, files: Sequence[Path] = ()) -> Read:
    try:
        volume = read_volume(path, series, files)
    except Unreadable as error:
        return name, f"{error.cause} {error.remedy}", ""
    chosen = volume.facts.get("series")
    return name, neck_of(volume), f"{chosen['number']} {chosen['description']}".strip() if chosen else ""
