"""How much of each column is missing, and whether a whole site lacks it."""

from dataclasses import dataclass

import numpy as np

from thyrofed.federation import TooFewPatients
from thyrofed.query import Group, SiteView
from thyrofed.systems.llr_rf.encoding import read_column
from thyrofed.systems.llr_rf.schema import Feature
from thyrofed.systems.llr_rf.steps import Floats, Part, Steps, ask

TELLING_PATIENTS = 20  # a smaller site can lack a value by chance


class MissingCounts(Part):
    name = "llr_rf_missing_counts"
    leaves = "how many cells of each column are missing, and how many sites have none of it"

    features: tuple[Feature, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.features), 3

    def answer(self, site: SiteView) -> Floats:
        rows, telling = [case.values for case in site.cases], site.patients.max() + 1 >= TELLING_PATIENTS
        missing = [read_column(feature, rows).count(None) for feature in self.features]
        return np.array([(count, len(rows), telling and count == len(rows)) for count in missing], np.float64)


@dataclass(frozen=True)
class Gap:
    share: float
    sites: int  # that have no value at all


def find_gaps(features: tuple[Feature, ...], group: Group) -> Steps[dict[str, Gap]]:
    totals = yield from ask(MissingCounts(group=group, features=features))
    gaps = {
        f.name: Gap(missing / rows, int(sites))
        for f, (missing, rows, sites) in zip(features, totals.tolist(), strict=True)
    }
    if empty := [name for name, gap in gaps.items() if gap.share == 1]:
        raise TooFewPatients(
            f"No patient has a value under {', '.join(map(repr, empty))}. Leave that out of options.features."
        )
    return gaps
