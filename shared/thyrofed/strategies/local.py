"""How a strategy reaches a site's training loop, without passing through the system's own code."""

from __future__ import annotations

from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from thyrofed.errors import ThyrofedError
from thyrofed.query import Arrays, Query, SiteView, Update
from thyrofed.strategies.base import Carried, Correction, SiteStrategy, Strategy, Vector

if TYPE_CHECKING:
    from thyrofed.training.parameters import Parameters


@dataclass
class LocalRound:
    """`optimise` begins and finishes it."""

    strategy: SiteStrategy
    broadcast: Vector | None
    state: Arrays
    finished: list[Carried] = field(default_factory=list)

    def begin(self, parameters: Parameters) -> Correction:
        return self.strategy.correction(parameters, self.broadcast, self.state)

    def finish(self, correction: Correction) -> None:
        self.finished.append(correction.finish())


# Set while a round is answered whose strategy has a part at the site.
local_round: ContextVar[LocalRound | None] = ContextVar("local round", default=None)


def train_round(
    query: Query, site: SiteView, strategy: Strategy, broadcast: Vector | None, state: Arrays
) -> tuple[Update, Arrays]:
    """The update, with the strategy's report after its change, and the strategy's next state at this site."""
    if not isinstance(strategy, SiteStrategy):
        return _update(query, site), {}
    going_on = LocalRound(strategy, broadcast, state)
    token = local_round.set(going_on)
    try:
        update = _update(query, site)
    finally:
        local_round.reset(token)
    if len(going_on.finished) != (update.weight > 0):
        raise ThyrofedError(
            f"The strategy needs '{query.name}' to call `optimise` once, with its `flat` tensors."
        )
    carried = going_on.finished[0] if going_on.finished else Carried(state)
    if strategy.reports:
        report = np.zeros_like(update.change) if carried.report is None else carried.report
        update = replace(update, change=np.concatenate([update.change, report]))
    return update, carried.state


def _update(query: Query, site: SiteView) -> Update:
    update = query.answer(site)
    assert isinstance(update, Update)
    return update
