"""FedAvgM: Hsu, Qi and Brown, Measuring the Effects of Non-Identical Data Distribution for Federated Visual
Classification, 2019."""

from pydantic import Field

from thyrofed.query import Arrays
from thyrofed.strategies.base import Strategy, Vector


class FedAvgM(Strategy):
    """v = momentum * v + change, and the model moves by rate * v."""

    summary = "FedAvgM: the sites' changes to the model are averaged, and applied with momentum."

    momentum: float = Field(default=0.5, ge=0, lt=1)
    rate: float = Field(default=1, gt=0, le=100)

    def step(self, change: Vector, state: Arrays) -> tuple[Vector, Arrays]:
        velocity = self.momentum * state["velocity"] + change if state else change
        return self.rate * velocity, {"velocity": velocity}
