"""A site's cases divided by the study's `subgroups`, as far as minimum counts allow."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from typing import get_args

import numpy as np

from thyrofed.cases import Case, Split
from thyrofed.errors import InputError
from thyrofed.query import SiteView
from thyrofed.settings import suggest
from thyrofed.stats.auc import Floats
from thyrofed.stats.bins import bin_of
from thyrofed.stats.disclosure import Disclosure, Mask
from thyrofed.study import Study
from thyrofed.subgroups import (
    NAME_BYTES,
    Cuts,
    category_of,
    holds_measurements,
    number_in,
    parse,
    range_names,
)

MOST_CATEGORIES = 24
MEASURED = ""  # the one level of a number that has no cut points yet: the cases that state it

Levels = dict[str, Mask]


def columns_of(study: Study) -> dict[str, Cuts]:
    """Each with the cut points that the study gives, if any."""
    columns = dict(map(parse, study.subgroups))
    if study.target in columns:
        raise InputError(f"subgroups: '{study.target}' is the target, so each subgroup would have one class.")
    return columns


def check_columns(study: Study, cases: Iterable[Case]) -> None:
    """For a simulation, whose user owns the tables and may be told their headers."""
    if columns := columns_of(study):
        known = {column for case in cases for column in case.values}
        for column in columns:
            if column not in known:
                advice = suggest(column, sorted(known))
                raise InputError(f"subgroups: no site has a filled column '{column}'. {advice}")


def cells_in(site: SiteView, column: str) -> list[str]:
    return [case.values.get(column, "") for case in site.cases]


def numbers_in(site: SiteView, column: str) -> Floats:
    return np.array([number_in(cell) for cell in cells_in(site, column)], np.float64)


def measured_columns(site: SiteView) -> dict[str, Cuts]:
    """Those that hold numbers here, as `divide` takes them before cut points are agreed."""
    columns = columns_of(site.system.study)
    return {name: () for name, cuts in columns.items() if cuts or holds_measurements(cells_in(site, name))}


def divide(site: SiteView, numbers: Mapping[str, Cuts]) -> dict[str, Levels]:
    """The levels that may leave, by column. A column that is not among `numbers` holds categories.

    One column's figures can be subtracted from another's, and those on a site's test patients from those on
    all its patients. So each column is cleared against all that may have left before it.
    """
    lots = [hashlib.sha256(f"subgroups {case.patient!a}".encode()).hexdigest() for case in site.cases]
    patients, minimum = np.unique(lots, return_inverse=True)[1], site.min_patients
    everyone, splits = np.ones(len(lots), bool), np.array([case.split for case in site.cases])
    train, validation, test = (splits == split for split in get_args(Split))
    on_test = Disclosure(patients, minimum, [test])
    test_leaves_too = on_test.count(test) >= minimum and not test.all()
    counted = [] if on_test.is_few(test) else [test]  # by the census, with their labels
    if counted and not (on_test.is_few(train) or on_test.is_few(validation)):
        counted += [train, validation]
    on_all = Disclosure(patients, minimum, [everyone, *counted])
    found = {}
    for column in sorted(columns_of(site.system.study), key=numbers.__contains__):
        cuts = numbers.get(column)
        if cuts == ():  # a number's mean can be subtracted from nothing else
            levels = _ranges(site, column, cuts, everyone)
            found[column] = Disclosure(patients, minimum, []).release(levels, everyone)
            continue
        for whole, cleared in [*[(test, on_test)] * test_leaves_too, (everyone, on_all)]:
            levels = _ranges(site, column, cuts, whole) if cuts else _categories(site, column, whole, cleared)
            found[column] = cleared.release(levels, whole)
            if cleared is on_test:
                on_all.note(found[column], test)
    return found


def _ranges(site: SiteView, column: str, cuts: Cuts, whole: Mask) -> Levels:
    numbers = numbers_in(site, column)
    stated, bins = whole & ~np.isnan(numbers), bin_of(numbers, np.array(cuts))
    names = range_names(cuts) if cuts else [MEASURED]
    return {name: stated & (bins == index) for index, name in enumerate(names)}


def _categories(site: SiteView, column: str, whole: Mask, sizes: Disclosure) -> Levels:
    cells = cells_in(site, column)
    name_of = {cell: category_of(cell) or "" for cell in set(cells)}
    names, codes = np.unique([name_of[cell] for cell in cells], return_inverse=True)
    by_size = np.argsort(-np.bincount(codes[whole], minlength=len(names)), kind="stable")
    commonest = [code for code in by_size if names[code]][:MOST_CATEGORIES]
    levels = {str(names[code]): whole & (codes == code) for code in commonest}
    common = [cases for cases in levels.values() if sizes.count(cases) >= site.min_patients]
    # Where most cells are somebody's own, the column is free text, and even a repeated one stays.
    filled = np.count_nonzero(whole & np.array(list(map(bool, cells))))
    return levels if 2 * np.count_nonzero(common) >= filled else {}


def named_row(column: int, level: str, figures: Sequence[float]) -> list[float]:
    """An answer holds numbers only, so a level's name travels as its bytes."""
    return [column, *level.encode().ljust(NAME_BYTES, b"\0"), *figures]


def named_rows(answer: Floats, columns: Sequence[str], figures: int) -> list[tuple[str, str, list[float]]]:
    found = []
    for row in answer.reshape(-1, 1 + NAME_BYTES + figures):
        level = row[1 : 1 + NAME_BYTES].astype(np.uint8).tobytes().rstrip(b"\0").decode(errors="replace")
        found.append((columns[int(row[0])], level, row[1 + NAME_BYTES :].tolist()))
    return found
