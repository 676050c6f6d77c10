"""How a strategy reaches a site's training loop, without passing through the system's own code."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from thyrofed.errors import ThyrofedError
from thyrofed.query import Arrays, Query, SiteView, Update
from thyrofed.strategies.base import Carried, Correction, SiteStrategy, Strategy, Vector

if TYPE_CHECKING:
    from thyrofed.training.parameters import Parameters

# Set while a round is answered whose strategy has a part at the site. `optimise` calls it.
correction_for: ContextVar[Callable[[Parameters], Correction] | None] = ContextVar("correction", default=None)


def train_round(
    query: Query, site: SiteView, strategy: Strategy, broadcast: Vector | None, state: Arrays
) -> tuple[Update, Arrays]:
    """The update, with the strategy's report after its change, and the strategy's next state at this site."""
    if not isinstance(strategy, SiteStrategy):
        return _update(query, site), {}
    begun: list[Correction] = []

    def begin(parameters: Parameters) -> Correction:
        begun.append(strategy.correction(parameters, broadcast, state))
        return begun[-1]

    from thyrofed.training.loop import turn  # brings torch

    token = correction_for.set(begin)
    try:
        with turn:  # until `finish`, which may read a network that simulated sites share
            update = _update(query, site)
            if len(begun) != (update.weight > 0):
                raise ThyrofedError(
                    f"The strategy needs '{query.name}' to call `optimise` once, with its `flat` tensors."
                )
            carried = begun[0].finish() if begun else Carried(state)
    finally:
        correction_for.reset(token)
    if strategy.reports:
        report = np.zeros_like(update.change) if carried.report is None else carried.report
        update = replace(update, change=np.concatenate([update.change, report]))
    return update, carried.state


def _update(query: Query, site: SiteView) -> Update:
    update = query.answer(site)
    assert isinstance(update, Update)
    return update
