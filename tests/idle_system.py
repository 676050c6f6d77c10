"""A system whose sites do no training, so that all that a round costs is the platform's."""

import time
from functools import cache
from typing import ClassVar

import numpy as np

from tests.toy_system import Toy
from thyrofed.blobs import Blob
from thyrofed.federation import Stage
from thyrofed.model import Model
from thyrofed.query import Query, Update
from thyrofed.systems.base import Outcome


@cache
def noise(size):
    return np.random.default_rng(0).standard_normal(size, np.float32)


class Drift(Query):
    name: ClassVar = "drift"
    leaves: ClassVar = "A change that depends on no patient."
    numbers: ClassVar = "weights"
    weights: Blob

    def answer(self, site):
        return Update(noise(self.weights.array.size).copy(), len(site.cases), 0.0)


class Idle(Toy):
    """`options.shapes` are those of the network's tensors. It prints the time at the end of each round."""

    queries = (Drift,)

    def __init__(self, study):
        self.study = study

    def run(self, fed):
        shapes = [list(map(int, shape)) for shape in self.study.options["shapes"]]
        stage = Stage(
            name="idle",
            rounds=int(self.study.training["rounds"]),
            start={"w": Blob(noise(sum(int(np.prod(shape)) for shape in shapes)))},
            averaged=("w",),
            query=lambda weights, _: Drift(group="train", weights=weights["w"]),
            validate=lambda _: print(f"A round ended at {time.time()}", flush=True),
            layout={f"{number:04}": shape for number, shape in enumerate(shapes)},
        )
        return Outcome(Model(tensors={"w": Blob(fed.train(stage)["w"].array[:3].copy())}).at_threshold(0.5))
