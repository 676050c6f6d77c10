"""SCAFFOLD: Karimireddy et al., Stochastic Controlled Averaging for Federated Learning, 2020, option II."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from thyrofed.query import Arrays
from thyrofed.strategies.base import Carried, Correction, SiteStrategy, Vector

if TYPE_CHECKING:
    from thyrofed.training.parameters import Parameters


class Scaffold(SiteStrategy):
    """A site adds c - c_i to each gradient. c_i is its mean gradient in its last round, and c is the weighted
    mean of every site's c_i, of which the coordinator sees only masked sums of changes.

    The paper gets c_i from the distance travelled. With plain SGD that is the mean gradient; with AdamW it
    is not, so the gradients are added up.
    """

    summary = (
        "SCAFFOLD: each site corrects its training by how its mean gradient differs from that of all sites. "
        "The change in its mean gradient leaves in the same way as the change in the weights."
    )
    not_private = "a site's mean gradient would leave without noise"
    reports = True

    def correction(self, parameters: Parameters, broadcast: Vector | None, state: Arrays) -> Correction:
        zeros = np.zeros(parameters.length, np.float32)
        return _Control(parameters, zeros if broadcast is None else broadcast, state.get("control", zeros))

    def broadcast(self, state: Arrays) -> Vector | None:
        return state["total"] / state["weight"] if state else None

    def gather(self, total: Vector, weight: float, state: Arrays) -> Arrays:
        # An absent site's c_i stays in the total, so its weight must too: that of the fullest round.
        return {
            "total": state.get("total", 0) + total,
            "weight": np.maximum(state.get("weight", 0), np.array([weight], np.float32)),
        }


class _Control(Correction):
    def __init__(self, parameters: Parameters, shared: Vector, own: Vector) -> None:
        self._parameters, self._own, self._steps = parameters, own, 0
        self._shifts = parameters.split(shared - own)
        self._totals = parameters.split(np.zeros_like(own))

    def before_step(self) -> None:
        self._steps += 1
        for gradient, total, shift in zip(
            self._parameters.gradients, self._totals, self._shifts, strict=True
        ):
            total.add_(gradient.nan_to_num(0, 0, 0))  # float16 overflows now and then, and skips that step
            gradient.add_(shift)

    def finish(self) -> Carried:
        control = self._parameters.join(self._totals) / self._steps
        return Carried({"control": control}, report=control - self._own)
