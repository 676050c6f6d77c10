"""Generated sites on the plain federation."""

from dataclasses import replace

import numpy as np

from tests.plain_federation import PlainFederation
from thyrofed.cases import Case
from thyrofed.design import POOLED
from thyrofed.query import SiteView
from thyrofed.study import Study
from thyrofed.systems import system_for
from thyrofed.systems.llr_rf.derivatives import Regression
from thyrofed.systems.llr_rf.encoding import Table
from thyrofed.systems.llr_rf.repeats import Repeats
from thyrofed.systems.llr_rf.survey import survey
from thyrofed.systems.llr_rf.together import complete
from thyrofed_sim.phantoms.features import nodule_rows

QUICK = {"repeats": 3, "trees": 20, "tuning_trees": 4, "penalties": 10, "boosting_rounds": 8, "max_depth": 6}
SIDES = ("train",) * 3 + ("validation", "test")


def cases_of(rows, sides=("train",)):
    """A row with no `patient` is a patient of its own."""
    cases, patients = [], {}
    for number, row in enumerate(rows):
        values = {name: str(cell) for name, cell in row.items() if cell != ""}
        patient = values.get("patient", str(number))
        side = sides[patients.setdefault(patient, len(patients)) % len(sides)]
        cases.append(Case(str(number), patient, side, {"malignant": values["malignant"] == "1"}, values))
    return cases


def skewed_sites(patients=150, sides=SIDES):
    shares = {"a": 0.95, "b": 0.5, "c": 0.05}
    return {
        name: cases_of(nodule_rows(patients, share, seed), sides)
        for seed, (name, share) in enumerate(shares.items())
    }


def pooled(sites):
    return {POOLED: [replace(c, patient=f"{name}/{c.patient}") for name in sites for c in sites[name]]}


def system_with(privacy=None, preset="fast", **options):
    return system_for(Study(name="test", system="llr-rf", preset=preset, options=options, privacy=privacy))


def parts_of(fed):
    return [part for query in fed.asked for part in getattr(query, "parts", [query])]


class Bench:
    """A surveyed federation, beside the pooled training rows that the references use."""

    def __init__(self, sites, repeats=2, **options):
        self.system = system_with(**options)
        self.fed = PlainFederation(self.system, sites)
        self.survey = self.complete(survey(self.system.options.features, "train", 5))
        self.encoding, self.repeats = self.survey.encoding, Repeats(count=repeats, folds=10)
        self.regression = Regression(encoding=self.encoding, repeats=self.repeats)
        training = [case for case in pooled(sites)[POOLED] if case.split == "train"]
        self.view = SiteView(POOLED, self.system, training, 5, 0, training_cases={POOLED: training})
        self.table = Table.at(self.view, self.encoding)
        self.x, self.y = self.table.design, self.view.labels
        self.first = self.repeats.fitting(self.view, 1)

    def complete(self, steps):
        return complete(self.fed, steps)

    def patients(self, rows):
        return len(np.unique(self.view.patients[rows]))
