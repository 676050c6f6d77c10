"""FedYogi: Reddi et al., Adaptive Federated Optimization, 2021, algorithm 2."""

import numpy as np

from thyrofed.strategies.base import Vector
from thyrofed.strategies.fedadam import FedAdam


class FedYogi(FedAdam):
    """FedAdam with a second moment that forgets slowly, so that a run of small changes lengthens no step."""

    summary = "FedYogi: the sites' changes to the model are averaged, and applied by the Yogi optimiser."

    def second_moment(self, before: Vector, squares: Vector) -> Vector:
        signs: Vector = np.sign(before - squares)
        return before - (1 - self.beta_2) * squares * signs
