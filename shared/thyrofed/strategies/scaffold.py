"""SCAFFOLD: Karimireddy et al., Stochastic Controlled Averaging for Federated Learning, 2020, option II."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from thyrofed.query import Arrays
from thyrofed.strategies.base import Carried, Correction, SiteStrategy, Vector

if TYPE_CHECKING:
    from thyrofed.training.parameters import Parameters


class Scaffold(SiteStrategy):
    """After each step, a site moves its weights by -rate * (c - c_i). c_i is the mean of its own steps in its
    last round, per unit of rate, and c is the weighted mean of all c_i, known only as a masked sum.

    With plain SGD a step is the gradient, and this is the paper's rule. AdamW must not see the correction:
    it would blow a slight but constant one up to steps of full length.
    """

    summary = (
        "SCAFFOLD: each site corrects its training by how its mean step differs from that of all sites. "
        "The change in its mean step leaves in the same way as the change in the weights."
    )
    not_private = "its corrections are not part of a private step"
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
        self._parameters, self._own, self._shift = parameters, own, shared - own
        self._shifts = parameters.split(self._shift)
        self._start = [weights.clone() for weights in parameters.weights]
        self._rate_sums = np.zeros(len(self._start))

    def after_step(self) -> None:
        rates = self._parameters.rates
        self._rate_sums += rates
        for weights, shift, rate in zip(self._parameters.weights, self._shifts, rates, strict=True):
            weights.sub_(shift, alpha=rate)

    def finish(self) -> Carried:
        ends = zip(self._start, self._parameters.weights, self._rate_sums, strict=True)
        control = self._parameters.join([(start - end) / rates for start, end, rates in ends]) - self._shift
        return Carried({"control": control}, report=control - self._own)
