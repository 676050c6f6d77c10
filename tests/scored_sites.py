"""Sites whose cases carry their own scores, so that evaluation can be tested without training anything."""

import numpy as np

from tests.plain_federation import PlainFederation
from thyrofed.cases import Case
from thyrofed.evaluation import Candidate
from thyrofed.model import Model
from thyrofed.study import Study


class ReadScores:
    def __init__(self, subgroups=()):
        self.study = Study(name="scored", subgroups=subgroups)

    def usable(self, case):
        return True

    def annotated(self, case):
        return False

    def score(self, model, site):
        return np.array([float(case.values[model.settings["column"]]) for case in site.cases])


def model(column=0, threshold=0.5):
    return Model(tensors={}, settings={"column": str(column)}, threshold=threshold)


def candidates(count):
    return [Candidate("federated" if k == 0 else f"local:{k}", "final", model(k)) for k in range(count)]


def draw(rng, patients, *, images=1, prevalence=0.4, separations=(1.5, 1.0), shift=0.0, scale=1.0):
    """Scores (models, cases), labels and patients. Up to `images` cases of a patient resemble each other."""
    patient = np.repeat(np.arange(patients), rng.integers(1, images + 1, patients))
    labels = (rng.random(patients) < prevalence)[patient]
    noise = 0.8 * rng.normal(size=patients)[patient] + 0.6 * rng.normal(size=(len(separations), len(patient)))
    logits = scale * (np.outer(separations, labels - 0.5) + noise) + shift
    return 1 / (1 + np.exp(-logits)), labels, patient


def federation(sites, split="test", min_patients=5, cells=None, subgroups=()):
    """`sites` maps names to what `draw` gives. `cells(site, patient)` gives further columns, or the split."""

    def case(name, row, label, patient):
        values = {str(k): repr(score) for k, score in enumerate(row)} | (
            cells(name, int(patient)) if cells else {}
        )
        filled = {column: str(cell) for column, cell in values.items() if cell != ""}
        return Case("", f"p{patient}", values.get("split", split), {"malignant": label}, filled)

    cases = {
        name: [
            case(name, *each) for each in zip(np.transpose(scores).tolist(), labels, patients, strict=True)
        ]
        for name, (scores, labels, patients) in sites.items()
    }
    return PlainFederation(ReadScores(subgroups), cases, min_patients)


def joined(sites):
    scores, labels, patients = zip(*sites.values(), strict=True)
    distinct = np.concatenate([each + 10**6 * index for index, each in enumerate(patients)])
    return np.hstack(scores), np.concatenate(labels), np.unique(distinct, return_inverse=True)[1]
