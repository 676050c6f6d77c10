"""FedSGD: McMahan et al., Communication-Efficient Learning of Deep Networks from Decentralized Data, 2017,
with Adam (Kingma and Ba 2015) in place of its plain step."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from thyrofed.query import Arrays
from thyrofed.strategies.base import Carried, Correction, SiteStrategy, Vector

if TYPE_CHECKING:
    from thyrofed.training.parameters import Parameters

WARM_UP_ROUNDS = 4


class FedSgd(SiteStrategy):
    """Sites take no steps: their change is minus the mean gradient of the round's batches. The weighted mean
    of those is the gradient of the pooled batch, however unlike the sites are. A round is one step of Adam
    on it, so this takes many short rounds."""

    summary = (
        "FedSGD: the change that a site sends is its mean gradient on the round's cases, at the shared "
        "weights. The coordinator takes one step on the average of all sites."
    )
    not_private = "a private round takes its own clipped and noised steps"

    rate: float = Field(default=0.001, gt=0, le=100)
    beta_1: float = Field(default=0.8, ge=0, lt=1)
    beta_2: float = Field(default=0.99, ge=0, lt=1)

    def correction(self, parameters: Parameters, broadcast: Vector | None, state: Arrays) -> Correction:
        return _GradientOnly(parameters)

    def step(self, change: Vector, state: Arrays) -> tuple[Vector, Arrays]:
        count = int(state.get("count", 0)) + 1
        first = self.beta_1 * state.get("first", 0) + (1 - self.beta_1) * change
        second = self.beta_2 * state.get("second", 0) + (1 - self.beta_2) * np.square(change)
        spread = np.sqrt(second / (1 - self.beta_2**count)) + 1e-8
        step = self.rate / (1 - self.beta_1**count) * first / spread
        return step, {"first": first, "second": second, "count": np.array(count)}

    def schedule(self, number: int, rounds: int) -> float:
        return min(1, (number + 1) / WARM_UP_ROUNDS) * (1 + math.cos(math.pi * number / rounds)) / 2


class _GradientOnly(Correction):
    def __init__(self, parameters: Parameters) -> None:
        self._parameters, self._batches = parameters, 0
        self._totals = [weights.new_zeros(weights.shape) for weights in parameters.weights]

    def before_step(self) -> None:
        self._batches += 1
        for total, gradient in zip(self._totals, self._parameters.gradients, strict=True):
            total.add_(gradient.nan_to_num(0, 0, 0))  # float16 overflows now and then
        self._parameters.skip_step()

    def finish(self) -> Carried:
        for weights, total in zip(self._parameters.weights, self._totals, strict=True):
            weights.sub_(total / self._batches)
        return Carried()
