"""Cuts one site into several, by patient, for simulation."""

import os
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, get_args

import numpy as np
import yaml
from numpy.typing import NDArray

from thyrofed.cases import Modality
from thyrofed.design import POOLED
from thyrofed.errors import InputError
from thyrofed.evaluation.records import ALL
from thyrofed.files import write_atomically
from thyrofed.readers.cells import labels_of
from thyrofed.settings import suggest
from thyrofed.spreadsheet import write_csv
from thyrofed_client.cohort.duplicates import connected
from thyrofed_client.cohort.entries import Entry
from thyrofed_client.cohort.survey import Contents
from thyrofed_client.site import Site

MAX_SITES = 1000
_NEGATIVE = re.compile(r"-(0|[1-9]\d*)(\.\d+)?")
Family = list[Entry]  # the cases of one patient, or of several who have a frame in common


def families(contents: Mapping[Modality, Contents]) -> list[Family]:
    cases = defaultdict(list)
    sharing = []
    for content in contents.values():
        sharing += content.patients_sharing_frames()
        for entry in content.entries:
            cases[entry.patient].append(entry)
    groups = connected([[patient] for patient in sorted(cases)] + sharing)
    return [[entry for patient in group for entry in cases[patient]] for group in groups]


def _commonest(families: Sequence[Family], column: str) -> list[str | None]:
    columns = {name for family in families for entry in family for name in entry.values}
    if column not in columns:
        raise InputError(f"No case has a value under '{column}'. {suggest(column, sorted(columns))}")
    counts = [Counter(e.values[column] for e in family if column in e.values) for family in families]
    return [max(sorted(count), key=count.__getitem__, default=None) for count in counts]


def by_column(families: Sequence[Family], column: str) -> list[str]:
    """A site's name for each family. One whose cases disagree goes where most of them point."""
    values = [value or "unknown" for value in _commonest(families, column)]
    names: dict[str, str] = {}  # by the value in lower case: file names may not tell capitals apart
    for value in sorted(set(values)):
        if value.lower() not in names:
            name = stem = re.sub(r"[^\w.-]+", "-", value).strip("._-")[:56] or "site"
            taken = {other.lower() for other in names.values()} | {"each", ALL, POOLED}
            number = 1
            while name.lower() in taken:
                name = f"{stem}-{(number := number + 1)}"
            names[value.lower()] = name
        if len(names) > MAX_SITES:
            raise InputError(f"'{column}' has over {MAX_SITES} different values, too many for sites.")
    return [names[value.lower()] for value in values]


def at_random(
    families: Sequence[Family],
    sites: int,
    *,
    seed: int,
    dirichlet: float | None,
    target: str,
    at_least: int,
    sizes: Sequence[float] | None = None,
) -> list[str]:
    """Equal shares; or each class shared out by a draw from Dirichlet(`dirichlet`), as in Hsu et al. 2019.

    A site that the draw starves is topped up to `at_least` families, where there are enough. With `sizes`,
    the sites have those proportions, and the draw skews their classes as far as that leaves room for.
    """
    if sites > len(families):
        raise InputError(f"There are only {len(families)} patients to share among {sites} sites.")
    random = np.random.default_rng(seed)
    order = random.permutation(len(families))
    chosen = np.empty(len(families), int)
    chosen[order] = np.arange(len(families)) % sites
    if sizes is not None:
        chosen[order] = _dealt(np.divide(sizes, max(sizes)), len(families))
        if np.bincount(chosen, minlength=sites).min() == 0:
            raise InputError(f"With {len(families)} patients, the smallest of these sites would have none.")
    if dirichlet is not None:
        values = _commonest(families, target)
        classes = np.array([str(labels_of({target: value or ""}).get(target, value)) for value in values])
        members = [order[classes[order] == name] for name in np.unique(classes)]
        shares = np.array([random.dirichlet([dirichlet] * sites) for _ in members])
        if sizes is not None:
            shares = _with_margins(shares, np.array([len(each) for each in members]), np.bincount(chosen))
        for own, own_shares in zip(members, shares, strict=True):
            chosen[own] = _dealt(own_shares, len(own))
        least = 1 if sizes is not None else min(at_least, len(families) // sites)
        while (counts := np.bincount(chosen, minlength=sites)).min() < least:
            chosen[random.choice(np.flatnonzero(chosen == counts.argmax()))] = counts.argmin()
    return [f"site{number + 1:0{len(str(sites))}}" for number in chosen]


def falling_sizes(sites: int, ratio: float) -> list[float]:
    """In equal steps of the logarithm, from a first site `ratio` times the size of the last."""
    return [ratio ** (-number / (sites - 1)) for number in range(sites)]


def _dealt(shares: NDArray[np.float64], count: int) -> NDArray[np.intp]:
    return np.searchsorted(np.cumsum(shares / shares.sum())[:-1] * count, np.arange(count) + 0.5)


def _with_margins(
    shares: NDArray[np.float64], by_class: NDArray[np.intp], by_site: NDArray[np.intp]
) -> NDArray[np.float64]:
    """Iterative proportional fitting: it keeps the draw's odds ratios, and meets both sets of totals."""
    table = np.maximum(shares, 1e-9)
    for _ in range(10_000):
        table *= by_site / table.sum(axis=0)
        table *= (by_class / table.sum(axis=1))[:, None]
        if np.abs(table.sum(axis=0) - by_site).max() < 0.1:
            break
    return table


def write_sites(
    source: Site, contents: Mapping[Modality, Contents], homes: Mapping[str, str], out: Path
) -> list[dict[str, Any]]:
    """Writes NAME.yaml and its tables, already in our column names and words. `homes` is by patient."""
    out = out.resolve()
    cases: dict[str, dict[Modality, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for modality, content in contents.items():
        for entry in content.entries:
            cases[homes[entry.patient]][modality].append(entry)
    written = []
    with tempfile.TemporaryDirectory() as staging:
        for name, modalities in sorted(cases.items()):
            settings: dict[str, Any] = {"name": name}
            for modality, entries in modalities.items():
                settings[modality] = {"table": f"{name}.{modality}.csv"}
                write_csv(
                    Path(staging, f"{name}.{modality}.csv"), (_row(e, out) for e in entries), ["patient"]
                )
            settings |= source.model_dump(include={"policy", "synthetic"}, exclude_defaults=True)
            Path(staging, f"{name}.yaml").write_text(yaml.safe_dump(settings, sort_keys=False), "utf-8")
            patients = {entry.patient for entries in modalities.values() for entry in entries}
            counts = {"patients": len(patients), "cases": sum(map(len, modalities.values()))}
            written.append({"name": name, "file": str(out / f"{name}.yaml"), **counts})
        files = {out / path.name: path.read_bytes() for path in Path(staging).iterdir()}
    # Sites of an earlier, different split would overlap with these under DIR/*.yaml.
    for path in sorted(
        [*(path for kind in get_args(Modality) for path in out.glob(f"*.{kind}.csv")), *files]
    ):
        if path.exists() and path.read_bytes() != files.get(path):
            raise InputError(f"{path} is already there, and is not from this split. Choose another --out.")
    for path, data in files.items():
        write_atomically(path, data)
    return written


def _row(entry: Entry, folder: Path) -> dict[str, object]:
    # As text, a negative number would be guarded like a formula.
    row = {name: Decimal(text) if _NEGATIVE.fullmatch(text) else text for name, text in entry.values.items()}
    paths = {"image": entry.image, "annotation": entry.annotation}
    return {**row, **{name: _path_from(folder, path) for name, path in paths.items() if path}}


def _path_from(folder: Path, path: Path) -> str:
    """Relative where the two are near each other, so that they can move together."""
    return os.path.relpath(path, folder) if path.is_relative_to(folder.parent) else str(path)
