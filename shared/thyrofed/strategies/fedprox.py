"""FedProx: Li et al., Federated Optimization in Heterogeneous Networks, 2020."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from thyrofed.query import Arrays
from thyrofed.strategies.base import Correction, SiteStrategy, Vector

if TYPE_CHECKING:
    from thyrofed.training.parameters import Parameters


class FedProx(SiteStrategy):
    """A site minimises its loss plus mu / 2 * |weights - the round's first weights|²."""

    summary = "FedProx: each site trains close to the shared model, and the sites' changes are averaged."
    not_private = "its pull towards the shared model is not part of a private step"

    mu: float = Field(default=0.01, ge=0, le=1000)

    def correction(self, parameters: Parameters, broadcast: Vector | None, state: Arrays) -> Correction:
        return _Pull(parameters, self.mu)


class _Pull(Correction):
    def __init__(self, parameters: Parameters, mu: float) -> None:
        self._parameters, self._mu = parameters, mu
        self._shared = [weights.clone() for weights in parameters.weights]

    def before_step(self) -> None:
        parameters = self._parameters
        for gradient, own, shared in zip(parameters.gradients, parameters.weights, self._shared, strict=True):
            gradient.add_(own - shared, alpha=self._mu)
