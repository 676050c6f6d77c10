"""Cross-validation within the training patients. Every site cuts its own patients into the folds."""

import hashlib
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from thyrofed.cases import Case
from thyrofed.model import Model
from thyrofed.query import Query, SiteView
from thyrofed.refusals import Reason, Refused
from thyrofed.systems.nodules.system import nodule_system


def split_at(site: SiteView, fold: int, folds: int) -> tuple[list[Case], list[Case]]:
    """The cases outside the fold and in it. A site where either would be too small leaves nobody out."""
    seed = site.system.study.seed
    patients = sorted(
        {case.patient for case in site.cases},
        key=lambda patient: hashlib.sha256(
            f"fold/{seed}/{patient}".encode(errors="surrogateescape")
        ).digest(),
    )
    if len(patients) // folds < site.min_patients:
        return list(site.cases), []
    left_out = set(patients[fold::folds])
    return (
        [case for case in site.cases if case.patient not in left_out],
        [case for case in site.cases if case.patient in left_out],
    )


class FoldAccuracy(Query):
    """The fold's images, and then each model's right predictions among them."""

    name = "fold_accuracy"
    leaves = "for each fold of this site's training patients, its numbers of images and of right predictions"
    alone = True

    group: Literal["train"] = "train"
    fold: int = Field(ge=0)
    models: tuple[Model, ...]

    def answer(self, site: SiteView) -> NDArray[np.float64]:
        system = nodule_system(site)
        folds = system.study.options["folds"]
        if self.fold >= folds:
            raise Refused(Reason.NOT_ALLOWED)
        cases = split_at(site, self.fold, folds)[1]
        labels = np.array([case.labels[system.study.target] for case in cases], bool)
        scores = (system.probabilities(x, system.found(system.fitting(x), cases)) for x in self.models)
        return np.array([len(cases), *(np.sum((own >= 0.5) == labels) for own in scores)], np.float64)
