"""FedAdam: Reddi et al., Adaptive Federated Optimization, 2021, algorithm 2."""

import numpy as np
from pydantic import Field

from thyrofed.query import Arrays
from thyrofed.strategies.base import Strategy, Vector


class FedAdam(Strategy):
    """The model moves by rate * m / (sqrt(v) + tau). As in the paper, v starts at tau², and neither moment
    is corrected for its start."""

    summary = "FedAdam: the sites' changes to the model are averaged, and applied by the Adam optimiser."

    rate: float = Field(default=0.01, gt=0, le=100)
    beta_1: float = Field(default=0.9, ge=0, lt=1)
    beta_2: float = Field(default=0.99, ge=0, lt=1)
    tau: float = Field(default=1e-3, ge=1e-12, le=100)

    def step(self, change: Vector, state: Arrays) -> tuple[Vector, Arrays]:
        state = state or {"first": np.zeros_like(change), "second": np.full_like(change, self.tau**2)}
        first = self.beta_1 * state["first"] + (1 - self.beta_1) * change
        second = self.second_moment(state["second"], np.square(change))
        return self.rate * first / (np.sqrt(second) + self.tau), {"first": first, "second": second}

    def second_moment(self, before: Vector, squares: Vector) -> Vector:
        return self.beta_2 * before + (1 - self.beta_2) * squares
