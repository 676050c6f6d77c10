"""What `predict` is given: files, folders and case tables."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from thyrofed.cases import Scan
from thyrofed.parallel import in_parallel
from thyrofed.readers import Unreadable, tables
from thyrofed.readers.cells import mm_per_px_of, path_of
from thyrofed.readers.layout import annotation_beside, images_under
from thyrofed.readers.ultrasound import read_ultrasound


@dataclass(frozen=True)
class Given:
    path: Path  # a file or a folder
    cells: Mapping[str, str] | None = None  # if a table's row named it
    annotation: Path | None = None  # the row's


@dataclass(frozen=True)
class _Source:
    image: Path
    annotation: Path | None
    mm_per_px: float | None = None


def ultrasound_inputs(inputs: Sequence[str]) -> Iterator[tuple[str, tuple[Scan, ...] | str]]:
    """Each image, named as it was given, with its scans or with the cause of its failure.

    A table's images are named by their `image` cells, and a folder's by their paths.
    """
    return in_parallel(_decode, (job for named in listed(inputs) for job in _expand(*named)))


def listed(inputs: Sequence[str]) -> Iterator[tuple[str, Given | str]]:
    """The inputs by their names, with each table replaced by its rows. A string is the cause of a failure."""
    for given in inputs:
        if Path(given).is_dir() or Path(given).suffix.lower() not in tables.SUFFIXES:
            yield given, Given(Path(given))
            continue
        try:
            yield from _rows(given)
        except Unreadable as error:
            yield given, f"{error.cause} {error.remedy}"


def _expand(name: str, given: Given | str) -> Iterator[tuple[str, _Source | str]]:
    if isinstance(given, str):
        yield name, given
    elif given.cells is not None:
        try:
            yield name, _Source(given.path, given.annotation, mm_per_px_of(given.cells))
        except ValueError as error:
            yield name, str(error)
    elif given.path.is_dir():
        images = images_under(given.path)
        yield from ((str(image), _Source(image, annotation_beside(image))) for image in images)
        if not images:
            yield name, "The folder holds no images."
    else:
        yield name, _Source(given.path, annotation_beside(given.path))


def _rows(given: str) -> Iterator[tuple[str, Given | str]]:
    table = tables.read_table(Path(given))
    table.require("image")
    if not table.rows:
        yield given, "The table has no rows."
    for row in table.rows:
        values, folder = table.values(row), table.path.parent
        name = values.get("image", f"{given}, row {row.number}")
        if row.problem or "image" not in values:
            yield name, row.problem or "The row names no image."
            continue
        annotation = path_of(values["annotation"], folder) if "annotation" in values else None
        yield name, Given(path_of(name, folder), values, annotation)


def _decode(job: tuple[str, _Source | str]) -> tuple[str, tuple[Scan, ...] | str]:
    name, source = job
    if isinstance(source, str):
        return name, source
    try:
        reading = read_ultrasound(source.image, source.annotation, source.mm_per_px)
    except Unreadable as error:
        return name, f"{error.cause} {error.remedy}"
    for cause, remedy in reading.notes:
        logging.getLogger(__name__).warning("%s: %s %s", name, cause, remedy)
    return name, reading.scans
