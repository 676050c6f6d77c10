"""What DVT asks of a site. Everything but the weights comes from the study that the site approved."""

from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from thyrofed.blobs import Blob
from thyrofed.cases import CtScan
from thyrofed.errors import ThyrofedError
from thyrofed.evaluation.queries import Evaluated
from thyrofed.query import Query, SiteView, Update
from thyrofed.stats.proportions import confusion_sums
from thyrofed.study import Study
from thyrofed.systems.dvt.settings import Comparison, resolve

if TYPE_CHECKING:
    from thyrofed.systems.dvt.learner import Learner


def learner(study: Study) -> "Learner":
    from thyrofed.systems.dvt.learner import learner_for  # brings torch

    return learner_for(study)


def approved_role(study: Study, role: str) -> str:
    if role not in ("final", *resolve(study)[0].comparisons):
        raise ThyrofedError(f"The study has no network '{role}'.")
    return role


def scans_of(site: SiteView) -> list[CtScan]:
    return [case.ct for case in site.cases if case.ct]  # every usable case has one


def runs_of(site: SiteView, finder: Blob) -> list[range]:
    """Never the site's marks: whether a scan was marked may tell its label, and a new scan has none."""
    model = learner(site.system.study)
    key = finder.digest, repr(site.system.study.options)
    return site.keep(key, lambda: [model.find(finder, scan) for scan in scans_of(site)], across_runs=True)


def _marked(site: SiteView) -> list[int]:
    return _if_enough(site, [place for place, scan in enumerate(scans_of(site)) if scan.thyroid is not None])


def _found(site: SiteView, finder: Blob) -> list[int]:
    return _if_enough(site, [place for place, run in enumerate(runs_of(site, finder)) if run])


def _if_enough(site: SiteView, places: list[int]) -> list[int]:
    return places if site.has_enough(site.cases[place] for place in places) else []


class Readiness(Query):
    """Asked before each stage, so that no total of updates is one site's alone."""

    name = "dvt-readiness"
    leaves = "whether the minimum number of training patients have marked, or found, thyroid slices"

    group: Literal["train"] = "train"
    finder: Blob | None = None

    def answer(self, site: SiteView) -> NDArray[np.float64]:
        return np.array([bool(_found(site, self.finder) if self.finder else _marked(site))], float)


class _Round(Query):
    numbers: ClassVar[Literal["statistics", "weights"]] = "weights"

    group: Literal["train"] = "train"
    weights: Blob
    number: int = Field(ge=0)


class FinderRound(_Round):
    name = "dvt-finder-round"
    leaves = "the change in the slice finder's weights from a round, the number of scans and their loss"

    def answer(self, site: SiteView) -> Update:
        scans = scans_of(site)
        marked = [scans[place] for place in _marked(site)]
        return learner(site.system.study).train_finder(self.weights, self.number, site.name, marked)


class RiskRound(_Round):
    name = "dvt-risk-round"
    leaves = "the change in a risk network's weights from a round, the number of scans and their loss"

    finder: Blob
    role: Literal["final"] | Comparison

    def answer(self, site: SiteView) -> Update:
        study, scans, runs = site.system.study, scans_of(site), runs_of(site, self.finder)
        cases = [(scans[i], runs[i], bool(site.labels[i])) for i in _found(site, self.finder)]
        role = approved_role(study, self.role)
        return learner(study).train_risk(role, self.weights, self.number, site.name, cases)


class SliceCounts(Query):
    """The marked scans' `confusion_sums` by slice, then a row: scans, no thyroid found, marked, 0."""

    name = "dvt-slice-counts"
    leaves = "the numbers of rightly and wrongly chosen slices, and of scans in which no thyroid was found"
    alone = True

    group: Evaluated
    finder: Blob

    def answer(self, site: SiteView) -> NDArray[np.float64]:
        scans, runs, marked = scans_of(site), runs_of(site, self.finder), _marked(site)
        slices = [
            (number in runs[place], number in (scans[place].thyroid or ()), site.patients[place])
            for place in marked
            for number in range(len(scans[place].pixels))
        ]
        sums = confusion_sums(*map(np.array, zip(*slices, strict=True))) if slices else np.zeros((5, 4))
        return np.vstack([sums, [len(runs), sum(not run for run in runs), len(marked), 0]])
