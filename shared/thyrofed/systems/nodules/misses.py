"""How often nothing is found. Such a case stays in every figure, as the lowest score."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from thyrofed.federation import Federation
from thyrofed.model import Model
from thyrofed.query import Query, SiteView
from thyrofed.sections import Section
from thyrofed.systems.nodules.found import findings_of


class NothingFound(Query):
    name = "nothing_found"
    leaves = "this site's number of labelled images, and of those in which no nodule is found"
    alone = True

    group: Literal["test", "all"]
    model: Model

    def answer(self, site: SiteView) -> NDArray[np.float64]:
        from thyrofed.systems.nodules.system import nodule_system  # which imports this module

        found = nodule_system(site).found(self.model.tensors, site.cases)
        return np.array([len(found), sum(not findings_of(case) for case in found)], np.float64)


def misses(fed: Federation, model: Model, group: Literal["test", "all"]) -> list[Section]:
    counts = dict(sorted(fed.each(NothingFound(group=group, model=model)).items()))
    if len(counts) > 1:
        counts["all"] = np.sum(list(counts.values()), axis=0)
    section = Section(
        title=f"Images with no nodule found: {'test patients' if group == 'test' else 'held out'}",
        text="These images are kept. They count as negative predictions, and rank lowest in every AUC.",
        columns=("Site", "Images", "No nodule found"),
        rows=tuple((site, *map(int, own)) for site, own in counts.items()),
    )
    return [section] if counts else []
