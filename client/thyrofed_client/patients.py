"""Which of a site's cases each query of a run may read."""

import logging
from collections.abc import Mapping, Sequence
from typing import get_args

from thyrofed.cases import Case, Cohort, Exclusion, Split
from thyrofed.errors import InputError
from thyrofed.query import Group
from thyrofed.refusals import Reason, Refused
from thyrofed.settings import Strict
from thyrofed.systems.base import System

GROUPS: tuple[Group, ...] = (*get_args(Split), "all")


class PinnedCohort(Strict):
    """The cohort as it was when a run began. It stays at the site."""

    patients: dict[str, Split]
    cases: dict[str, str]  # each case's patient, by the case's digest

    @classmethod
    def of(cls, cohort: Cohort) -> "PinnedCohort":
        return cls(patients=dict(cohort.patients), cases={c.digest: c.patient for c in cohort.cases})

    def restore(self, now: Cohort, protected: Mapping[str, bool]) -> Cohort:
        """Cases added since wait for the next run. One that is gone ends this run, because the totals before
        and after would differ by that case; only a protected patient's can go unnoticed."""
        gone = self.cases.keys() - {case.digest for case in now.cases}
        if not all(protected.get(self.cases[digest]) for digest in gone):
            raise Refused(Reason.COHORT_CHANGED)
        excluded = [(patient, cause) for patient, cause in now.excluded if patient in self.patients]
        return Cohort([case for case in now.cases if case.digest in self.cases], self.patients, excluded)


def readable(
    cohort: Cohort,
    system: System,
    protected: Mapping[str, bool],
    *,
    noised_training: bool,
    annotated: bool = False,
) -> dict[Group, list[Case]]:
    """Each group's usable or annotated cases. A protected patient is only ever in a noised training group."""
    serves = system.annotated if annotated else system.usable
    groups: dict[Group, list[Case]] = {group: [] for group in GROUPS}
    for case in cohort.cases:
        if not protected[case.patient]:
            if serves(case):
                groups[case.split].append(case)
                groups["all"].append(case)
        elif noised_training and case.split == "train":
            try:
                if serves(case):
                    groups["train"].append(case)
            except InputError as error:  # even a refusal would tell something about the patient
                logging.getLogger("thyrofed").warning("A protected patient's case is left out: %s", error)
    return groups


def exclusions(
    cohort: Cohort, usable: Sequence[Case], target: str, protected: Mapping[str, bool]
) -> list[Exclusion]:
    """The cases of unprotected patients that are not among the `usable` ones."""
    used = {id(case) for case in usable}
    unused: list[Exclusion] = [
        (case.patient, "unsuitable" if target in case.labels else "unlabelled")
        for case in cohort.cases
        if id(case) not in used
    ]
    return [(patient, cause) for patient, cause in (*cohort.excluded, *unused) if not protected[patient]]
