"""Who is in a study: each site's flow of cases, and the cohort table. It is taken once, before training."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from thyrofed.cases import Cause
from thyrofed.errors import InputError
from thyrofed.evaluation.columns import (
    MEASURED,
    columns_of,
    divide,
    measured_columns,
    named_row,
    named_rows,
    numbers_in,
)
from thyrofed.evaluation.records import Assessment, Count, Flow, Part, Trait
from thyrofed.federation import Federation
from thyrofed.query import Query, SiteView
from thyrofed.stats.auc import Floats
from thyrofed.stats.disclosure import Disclosure, Mask
from thyrofed.study import Study
from thyrofed.subgroups import Cuts, rounded

PARTS: tuple[Part, ...] = get_args(Part)
CAUSES: tuple[Cause | Literal["other"], ...] = (*get_args(Cause), "other")
NORMAL_TERTILE = 0.4307  # in standard deviations from the mean


class SiteCensus(Query):
    """A `Count` of all included cases and of each part, the excluded cases by cause, and whether a few more
    are excluded. What may not leave is 0."""

    name: ClassVar[str] = "site-census"
    leaves: ClassVar[str] = (
        "how many patients, cases and positive cases the study includes here, by split, and how many cases "
        "it excludes, by cause; each count rests on the minimum number of patients, none of them protected"
    )
    alone: ClassVar[bool] = True

    group: Literal["all"] = "all"

    def answer(self, site: SiteView) -> Floats:
        sizes = Disclosure(site.patients, site.min_patients, [])
        whole, parts = _parts(site, sizes)
        masks = [whole, *(parts.get(part, np.zeros_like(whole)) for part in PARTS)]
        counts = [(cases.sum(), sizes.count(cases), site.labels[cases].sum()) for cases in masks]
        return np.array([*np.ravel(counts), *_excluded(site)], np.float64)


def _parts(site: SiteView, sizes: Disclosure) -> tuple[Mask, dict[Part, Mask]]:
    splits = np.array([case.split for case in site.cases])
    train, validation, test = (splits == split for split in ("train", "validation", "test"))
    everyone = np.ones_like(test)
    if sizes.is_few(test):
        return everyone, {}
    if sizes.is_few(~test):  # the figures on the test patients leave, and the difference would be these few
        return test, {"test": test}
    # The declared size is public: minus the included training patients, it gives the excluded ones.
    lost = site.declared_patients - sizes.count(train) if train.any() else 0
    others = len({patient for patient, _ in site.excluded}) - lost if lost else 0
    if any(0 < count < site.min_patients for count in (lost, others, *map(sizes.count, (train, validation)))):
        return everyone, {"development": ~test, "test": test}
    return everyone, {"train": train, "validation": validation, "test": test}


def _excluded(site: SiteView) -> list[int]:
    """The total does not leave, so a cause that is left out cannot be had by subtraction."""
    counts, other = [], []
    for cause in CAUSES[:-1]:
        patients = [patient for patient, own in site.excluded if own == cause]
        enough = len(set(patients)) >= site.min_patients
        counts.append(len(patients) if enough else 0)
        other += [] if enough else patients
    return [*counts, len(other), 0] if len(set(other)) >= site.min_patients else [*counts, 0, bool(other)]


class SiteTraits(Query):
    """For each column whether enough patients have it, then a row for each category or number."""

    name: ClassVar[str] = "site-traits"
    leaves: ClassVar[str] = (
        "for each column under `subgroups`: the name and size of each category that the minimum number of "
        "patients share, or a number's mean, standard deviation and rounded tertiles"
    )
    alone: ClassVar[bool] = True

    group: Literal["all"] = "all"

    def answer(self, site: SiteView) -> Floats:
        columns, found = list(columns_of(site.system.study)), divide(site, measured_columns(site))
        values: list[float] = [site.has_enough(c for c in site.cases if name in c.values) for name in columns]
        for index, column in enumerate(columns):
            for level, cases in found[column].items():
                patients = np.unique(site.patients[cases], return_inverse=True)[1]
                figures: Sequence[float] = [0, 0, 0, 0]
                if level == MEASURED:
                    figures = _spread(numbers_in(site, column)[cases], patients, site.min_patients)
                values += named_row(index, level, [len(patients), patients.max() + 1, *figures])
        return np.array(values, np.float64)


def _spread(numbers: Floats, patients: NDArray[np.intp], minimum: int) -> list[float]:
    """The mean, deviation and tertiles. A tertile is the mean of `minimum` patients, not one's own value."""
    mean, sd = float(numbers.mean()), float(numbers.std(ddof=len(numbers) > 1))
    ordered = np.sort(np.bincount(patients, numbers) / np.bincount(patients))
    tertiles = [mean - NORMAL_TERTILE * sd, mean + NORMAL_TERTILE * sd]
    if len(ordered) >= 3 * minimum:
        starts = (len(ordered) * third // 3 - minimum // 2 for third in (1, 2))
        tertiles = [float(ordered[start : start + minimum].mean()) for start in starts]
    return [mean, sd, *(rounded(value, sd) for value in tertiles)]


@dataclass(frozen=True)
class Census:
    assessment: Assessment
    cuts: dict[str, Cuts | None]  # for each of the study's `subgroups`; None for categories
    notes: list[str]


def take_census(fed: Federation, study: Study) -> Census:
    """`fed` is made of all the study's sites."""
    given = columns_of(study)
    flows = [_flow(site, answer) for site, answer in sorted(fed.each(SiteCensus()).items())]
    answers = dict(sorted(fed.each(SiteTraits()).items())) if given else {}
    traits: list[Trait] = []
    tertiles: dict[tuple[str, str], list[float]] = {}
    for site, answer in answers.items():
        for column, level, figures in named_rows(answer[len(given) :], list(given), 6):
            cases, patients, mean, sd, *tertiles[site, column] = figures
            own = {"level": level} if level != MEASURED else {"level": None, "mean": mean, "sd": sd}
            traits.append(Trait(site=site, column=column, cases=int(cases), patients=int(patients), **own))
    notes = list(_gaps(list(given), answers, traits))
    cuts = {
        column: own or _tertiles([trait for trait in traits if trait.column == column], tertiles)
        for column, own in given.items()
    }
    return Census(Assessment(flows=tuple(flows), traits=tuple(traits)), cuts, notes)


def _flow(site: str, answer: Floats) -> Flow:
    counts, excluded = np.split(answer.astype(int), [3 * (1 + len(PARTS))])
    whole, *parts = (Count(cases=a, patients=b, positives=c) for a, b, c in counts.reshape(-1, 3).tolist())
    return Flow(
        site=site,
        included=whole,
        parts={name: part for name, part in zip(PARTS, parts, strict=True) if part.cases},
        excluded={cause: n for cause, n in zip(CAUSES, excluded[:-1].tolist(), strict=True) if n},
        few_more_excluded=bool(excluded[-1]),
    )


def _gaps(columns: Sequence[str], answers: Mapping[str, Floats], traits: Sequence[Trait]) -> Iterator[str]:
    for index, column in enumerate(columns):
        lacking = [site for site, answer in answers.items() if not answer[index]]
        if len(lacking) == len(answers):
            raise InputError(
                f"subgroups: no site has a column '{column}' that is filled for min_patients patients. Check "
                "its spelling, or have the sites map their own header to it under `columns`."
            )
        if lacking:
            yield f"The column '{column}' is missing or filled for too few patients at {', '.join(lacking)}."
        if not any(trait.column == column for trait in traits):
            yield (
                f"No site can describe the column '{column}': it holds free text or identifiers, its values "
                "are too rare, or it differs from another column in too few patients."
            )


def _tertiles(traits: Sequence[Trait], tertiles: Mapping[tuple[str, str], list[float]]) -> Cuts | None:
    """The sites' own, averaged. None where most cases come from sites that found categories."""
    measured = [trait for trait in traits if trait.level is None]
    weights = [trait.cases for trait in measured]
    if 2 * sum(weights) <= sum(trait.cases for trait in traits):
        return None
    spread = float(np.average([trait.sd or 0 for trait in measured], weights=weights))
    cuts = np.average([tertiles[trait.site, trait.column] for trait in measured], axis=0, weights=weights)
    return tuple(sorted({rounded(cut, spread) for cut in cuts.tolist()}))
