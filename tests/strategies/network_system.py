"""A small torch system with BatchNorm and no word of strategies, and a way to see every round's weights."""

from typing import ClassVar

import numpy as np
import torch
from torch import nn

from tests.lab import Lab, write_site
from thyrofed.blobs import Blob
from thyrofed.evaluation import validation_auc
from thyrofed.federation import Stage
from thyrofed.model import Model
from thyrofed.networks.flat import FlatTensors
from thyrofed.query import Query, Update
from thyrofed.study import Study
from thyrofed.systems import system_for
from thyrofed.systems.base import Outcome, System
from thyrofed.training.hardware import Hardware
from thyrofed.training.loop import optimise, seeded

ROUNDS, STEPS, RATE = 4, 5, 0.05


def build(weights=None):
    with seeded(0):
        network = nn.Sequential(nn.Linear(2, 4, bias=False), nn.BatchNorm1d(4), nn.Tanh(), nn.Linear(4, 1))
    flat = FlatTensors({name: x for name, x in network.state_dict().items() if x.is_floating_point()})
    if weights is not None:
        flat.write(weights)
    return network, flat


def rows_of(cases):
    return torch.tensor([[float(case.values["x"]), float(case.values["y"])] for case in cases])


def loss_of(network, cases):
    truth = torch.tensor([float(case.labels["malignant"]) for case in cases])
    return nn.functional.binary_cross_entropy_with_logits(network(rows_of(cases))[:, 0], truth)


class Round(Query):
    name: ClassVar = "round"
    leaves: ClassVar = "A change of the weights."
    numbers: ClassVar = "weights"
    weights: Blob

    def answer(self, site):
        network, flat = build(self.weights.array)
        loss = optimise(
            [(list(network.parameters()), RATE)],
            [site.cases] * STEPS,
            lambda cases: loss_of(network, cases),
            schedule=lambda _: 1,
            hardware=Hardware(torch.device("cpu")),
            flat=flat,
            weight_decay=0,
        )
        return Update(flat.read() - self.weights.array, len(site.cases), loss)


class Network(System):
    summary = "A small network of two columns."
    modality = "features"
    unit = "rows"
    queries = (Round,)
    validated: ClassVar = []  # the shared weights after each round
    scored: ClassVar = {}  # by site and split: the weights that it scored with, in turn

    def __init__(self, study):
        self.study = study

    def mechanisms(self, declared_patients):
        return {}

    def run(self, fed):
        def validate(weights):
            self.validated.append(weights["w"].array)
            validation_auc(fed, Model(tensors=weights))
            return -abs(len(self.validated) - self.study.training.get("best", ROUNDS))

        flat = build()[1]
        stage = Stage(
            name="network",
            rounds=ROUNDS,
            start={"w": Blob(flat.read())},
            averaged=("w",),
            query=lambda weights, _: Round(group="train", weights=weights["w"]),
            validate=validate,
            layout=flat.shapes,
            validate_every=self.study.training.get("every", 1),
        )
        return Outcome(Model(tensors=fed.train(stage)))

    @torch.no_grad()
    def score(self, model, site):
        self.scored.setdefault((site.name, site.cases[-1].split), []).append(model.tensors["w"].array)
        return build(model.tensors["w"].array)[0].eval()(rows_of(site.cases))[:, 0].double().sigmoid().numpy()

    def predict(self, model, inputs):
        raise NotImplementedError


def unlike_sites(folder, names="abc"):
    """Each has its own size and its own offset in x, as if from another scanner."""

    def shifted(by):
        return lambda rows: [row | {"x": np.round(row["x"] + by, 4)} for row in rows]

    return Lab([write_site(folder, name, 30 + 15 * n, edit=shifted(2 * n)) for n, name in enumerate(names)])


def study_with(strategy, **keys):
    return system_for(Study(name="network", system="network", strategy=strategy, **keys)).study
