"""How much of each column is missing, and whether a whole site lacks it."""

from dataclasses import dataclass

import numpy as np

from thyrofed.errors import InputError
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
    """A column that the study describes must be at every site. Where it is not, a header is unmapped."""
    totals = yield from ask(MissingCounts(group=group, features=features))
    gaps = {
        f.name: Gap(missing / rows, int(sites))
        for f, (missing, rows, sites) in zip(features, totals.tolist(), strict=True)
    }
    remedy = "Check the spelling, and map each site's own header under features.columns in its site file."
    if absent := [name for name, gap in gaps.items() if gap.share == 1]:
        raise TooFewPatients(
            f"No patient has a value under {', '.join(map(repr, absent))}. {remedy} "
            "Or list only the columns that the sites have in options.features."
        )
    for feature in features:
        if gaps[feature.name].sites and (feature.kind or feature.categories):
            raise InputError(
                f"{gaps[feature.name].sites} of the sites had no value at all under '{feature.name}'. "
                f"{remedy} If it is really not recorded there, list it in options.features by its bare name, "
                "and it is filled in."
            )
    return gaps
