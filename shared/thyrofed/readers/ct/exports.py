"""Sorts the files of a PACS export into examinations, each of which is one case."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from os.path import commonpath
from pathlib import Path

from thyrofed.readers import Unreadable
from thyrofed.readers.ct import is_nifti

Keys = dict[str, str]


@dataclass(frozen=True)
class Examination:
    name: str  # its path within the export, and its study where the path alone is not enough
    path: Path  # the folder that holds it, or its only file
    keys: Keys | Unreadable
    files: tuple[Path, ...]


def keys_of(path: Path) -> Keys:
    """The patient, the accession number and, under `series`, the study's UID. Empty unless it is CT."""
    from thyrofed.readers.ct.headers import frames_of

    for frame in frames_of(path):
        series = frame.series
        keys = {"patient": series.patient, "accession": series.accession, "series": series.study_uid}
        return {key: value for key, value in keys.items() if value} or {"series": series.uid}
    return {}


def examinations(root: Path, files: Iterable[tuple[Path, Keys | Unreadable]]) -> list[Examination]:
    """DICOM files with equal keys belong together, and a NIfTI file stands alone.

    A damaged file goes to the examinations in its folder, which then fail by its name: were it left out, the
    slices above it would change their numbers.
    """
    groups: dict[tuple[tuple[str, str], ...], list[Path]] = defaultdict(list)
    damaged: dict[Path, list[Path]] = defaultdict(list)
    alone = []
    for path, keys in files:
        if isinstance(keys, Unreadable):
            damaged[path.parent].append(path)
        if isinstance(keys, Unreadable) or is_nifti(path):
            alone.append(Examination(path.relative_to(root).as_posix(), path, keys, (path,)))
        elif keys:
            groups[tuple(keys.items())].append(path)
    members = {
        key: (*paths, *(bad for folder in {path.parent for path in paths} for bad in damaged[folder]))
        for key, paths in groups.items()
    }
    homes = {key: Path(commonpath(paths)) for key, paths in members.items()}
    sharing, found = Counter(homes.values()), []
    for key, home in homes.items():
        name = home.relative_to(root).as_posix()
        if sharing[home] > 1 or home == root:
            name = Path(name, " ".join(value for _, value in key)).as_posix()
        found.append(Examination(name, home, dict(key), members[key]))
    claimed = {path for paths in members.values() for path in paths}
    return found + [each for each in alone if each.path not in claimed]
