"""The `thyrofed` command in a process of its own, with one more system: the toy one, with a large model."""

import ctypes
import os
import signal
import sys
from dataclasses import replace
from itertools import count
from typing import ClassVar

import numpy as np

from tests.toy_system import CountPatients, Descend, Toy
from thyrofed.blobs import Blob
from thyrofed.cli import main
from thyrofed.evaluation import operating_point, validation_auc
from thyrofed.federation import Stage
from thyrofed.model import Model
from thyrofed.query import Mechanism
from thyrofed.systems import SYSTEMS
from thyrofed.systems.base import Outcome


class WideDescend(Descend):
    """Never converges, so that a round which is lost or counted twice shows in the last weights."""

    name: ClassVar = "wide descend"

    def answer(self, site):
        weights = self.weights.array
        update = Descend(group="train", weights=Blob(weights[:3]), rate=0.01).answer(site)
        return replace(update, change=np.resize(update.change, weights.size))


class Wide(Toy):
    queries = (CountPatients, WideDescend)

    def __init__(self, study):
        self.study = study
        self.rounds, self.size = int(study.training["rounds"]), int(study.training["weights"])
        self.validate_every = int(study.training["validate_every"])

    def mechanisms(self, declared_patients):
        return {CountPatients.name: (Mechanism(), 1), WideDescend.name: (Mechanism(), self.rounds)}

    def run(self, fed):
        validations = count()

        def validate(weights):
            """Gives no score, so the last round is the one that is kept."""
            if self.validate_every and next(validations) % self.validate_every == 0:
                validation_auc(fed, Model(tensors=weights))

        fed.sum(CountPatients(group="train"))
        stage = Stage(
            name="wide",
            rounds=self.rounds,
            start={"w": Blob(np.zeros(self.size, np.float32))},
            averaged=("w",),
            query=lambda weights, _: WideDescend(group="train", weights=weights["w"]),
            validate=validate,
        )
        model = Model(tensors=fed.train(stage))
        return Outcome(model.at_threshold(operating_point(fed, model)))

    def score(self, model, site):
        return super().score(Model(tensors={"w": Blob(model.tensors["w"].array[:3])}), site)


def launch(arguments, log, namespace):
    with log.open("ab") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
            stream.reconfigure(line_buffering=True)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
    os.environ["XDG_CACHE_HOME"] = str(log.parent / "cache")
    if namespace and ctypes.CDLL(None).setns(os.open(namespace, os.O_RDONLY), 0):
        sys.exit("Cannot enter the namespace.")
    signal.signal(signal.SIGINT, signal.default_int_handler)  # as at a terminal, even in a background job
    SYSTEMS["wide"] = f"{__name__}:Wide"
    main(arguments)
