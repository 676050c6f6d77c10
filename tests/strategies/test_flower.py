"""The server optimisers against Flower's, on one learned tensor. Its FedAdam corrects the moments for their
start, which the paper does not, so that factor is taken out."""

import numpy as np
import pytest
from flwr.app import Array, ArrayRecord, Message, Metadata, MetricRecord, RecordDict
from flwr.serverapp import strategy as flower

from thyrofed.strategies.fedadam import FedAdam
from thyrofed.strategies.fedavgm import FedAvgM
from thyrofed.strategies.fedyogi import FedYogi

KEYS = {"beta_1": 0.9, "beta_2": 0.99, "tau": 1e-9}  # Flower starts v at 0, and the paper at tau²


def reply(weights):
    content = {"arrays": ArrayRecord({"w": Array(weights)}), "metrics": MetricRecord({"num-examples": 1})}
    return Message(content=RecordDict(content), metadata=Metadata(1, "", 1, 0, "", "", 0.0, 60.0, "train"))


@pytest.mark.parametrize("name", ["fedavgm", "fedadam", "fedyogi"])
def test_the_steps_are_flowers(name):
    ours, theirs = {
        "fedavgm": (
            FedAvgM(momentum=0.9, rate=0.5),
            flower.FedAvgM(server_momentum=0.9, server_learning_rate=0.5),
        ),
        "fedadam": (FedAdam(rate=0.1, **KEYS), flower.FedAdam(eta=0.1, **KEYS)),
        "fedyogi": (FedYogi(rate=0.1, **KEYS), flower.FedYogi(eta=0.1, **KEYS)),
    }[name]
    weights, state = np.zeros(50, np.float32), {}
    for number, change in enumerate(np.random.default_rng(0).normal(size=(6, 50)).astype(np.float32), 1):
        theirs.current_arrays = ArrayRecord({"w": Array(weights)}) if name == "fedavgm" else {"w": weights}
        expected = theirs.aggregate_train(number, [reply(weights + change)])[0]["w"].numpy() - weights
        if name == "fedadam":
            expected /= np.sqrt(1 - 0.99 ** (number + 1)) / (1 - 0.9 ** (number + 1))
        step, state = ours.step(change, state)
        np.testing.assert_allclose(step, expected, rtol=1e-3, atol=1e-5)
        assert step.dtype == np.float32
        weights = weights + step
