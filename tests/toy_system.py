"""The smallest system that uses every part of the gate: a noised sum, then training rounds with state."""

from typing import ClassVar

import numpy as np

from thyrofed.blobs import Blob
from thyrofed.evaluation import operating_point, validation_auc
from thyrofed.federation import Stage
from thyrofed.model import Model
from thyrofed.noise import gaussian
from thyrofed.query import Mechanism, Query, Update
from thyrofed.systems.base import Outcome, System


def design(site):
    rows = [[float(case.values["x"]), float(case.values["y"]), 1] for case in site.cases]
    return np.array(rows).reshape(-1, 3)


class CountPatients(Query):
    name: ClassVar = "count patients"
    leaves: ClassVar = "How many patients there are, and how many of them are positive."
    copies: int = 1

    def answer(self, site):
        positive = set(site.patients[site.labels])
        return np.tile([len(set(site.patients)), len(positive)], self.copies)

    def sensitivity(self, system):
        return (2 * self.copies) ** 0.5


class Unbounded(CountPatients):
    name: ClassVar = "unbounded"

    def sensitivity(self, system):
        return None


class Descend(Query):
    name: ClassVar = "descend"
    leaves: ClassVar = "A change of three weights."
    numbers: ClassVar = "weights"
    weights: Blob
    rate: float = 1.0

    def answer(self, site):
        errors = site.labels - 1 / (1 + np.exp(-design(site) @ self.weights.array))
        by_patient = np.zeros((len(set(site.patients)), 3))
        np.add.at(by_patient, site.patients, design(site) * errors[:, None])
        total = (by_patient / np.maximum(1, np.linalg.norm(by_patient, axis=1, keepdims=True))).sum(axis=0)
        if site.mechanism:
            total += gaussian((3,), site.noise_multiplier)
        momentum = 0.5 * site.state.get("momentum", 0) + total / site.declared_patients
        change = (self.rate * momentum).astype(np.float32)
        return Update(change, len(site.cases), float(np.mean(errors**2)), {"momentum": momentum})


class Toy(System):
    summary = "A logistic model of two columns."
    modality = "features"
    unit = "rows"
    queries = (CountPatients, Unbounded, Descend)

    def __init__(self, study):
        self.study = study
        self.rates = [float(rate) for rate in study.training.get("rates", [1, 1, 1])]

    def mechanisms(self, declared_patients):
        once = (Mechanism(), 1)
        return {CountPatients.name: once, Unbounded.name: once, Descend.name: (Mechanism(), len(self.rates))}

    def run(self, fed):
        return self.train_on(
            fed, Model(tensors={"w": Blob(np.zeros(3, np.float32)), "counter": Blob(np.array(7))})
        )

    def train_on(self, fed, model):
        counts = fed.sum(CountPatients(group="train")).values
        stage = Stage(
            name="toy",
            rounds=len(self.rates),
            start=model.tensors,
            averaged=("w",),
            query=lambda weights, at: Descend(group="train", weights=weights["w"], rate=self.rates[at]),
            validate=lambda weights: validation_auc(fed, Model(tensors=weights)),
        )
        model = Model(tensors=fed.train(stage), settings={"counts": counts.tolist()})
        return Outcome(model.at_threshold(operating_point(fed, model)))

    def score(self, model, site):
        return 1 / (1 + np.exp(-np.clip(design(site) @ model.tensors["w"].array, -30, 30)))

    def predict(self, model, inputs):
        raise NotImplementedError
