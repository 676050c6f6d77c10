"""From the masked total of a round to the next weights, by the study's strategy."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from thyrofed.blobs import Blob
from thyrofed.federation import Stage, Weights
from thyrofed.layout import Layout, in_statistics, lengths_of
from thyrofed.masking.encoding import Scale
from thyrofed.query import Arrays
from thyrofed.revision import revised
from thyrofed.strategies.base import SiteStrategy, Strategy, Vector


@dataclass(frozen=True)
class Averaging:
    """Holds no state of its own: the strategy's is handed in and out, as the checkpoint stores it."""

    stage: Stage
    strategy: Strategy

    @cached_property
    def layout(self) -> Layout:
        return self.stage.layout or {name: self.stage.start[name].array.shape for name in self.stage.averaged}

    def first_scale(self, patients: int, sites: int) -> Scale:
        """With no earlier total to go by, the first round travels in 32 bits, on the weights' own scale."""
        flat = np.concatenate([self.stage.start[name].array.ravel() for name in self.stage.averaged])
        expected = np.tile(np.maximum(np.abs(flat), 1) * 4 * patients, self._vectors)
        return self.scale_around(expected, sites).model_copy(update={"bits": 32})

    def scale_around(self, total: Vector, sites: int) -> Scale:
        """A strategy's report is scaled apart from the change, which is of quite another size."""
        lengths = tuple(lengths_of(self.layout))
        parts = [Scale.around(part, lengths, sites) for part in np.split(total, self._vectors)]
        limits = tuple(limit for part in parts for limit in part.limits)
        return Scale(bits=parts[0].bits, lengths=lengths * self._vectors, limits=limits)

    def broadcast(self, state: Weights) -> Blob | None:
        vector = self.strategy.broadcast(_arrays(state)) if isinstance(self.strategy, SiteStrategy) else None
        return None if vector is None else Blob(vector)

    def moved(
        self, weights: Weights, total: Vector, weight: float, state: Weights, number: int
    ) -> tuple[Weights, Weights]:
        """The next weights and the next state. Raises `FloatingPointError` if a weight is not finite."""
        summed, *reports = np.split(total, self._vectors)
        change, kept = summed / np.float32(weight), _arrays(state)
        if reports and isinstance(self.strategy, SiteStrategy):
            kept = self.strategy.gather(reports[0], weight, kept)
        if type(self.strategy).step is not Strategy.step:  # picking out a large model's values is slow
            # An optimiser's step in a variance would be no estimate of it, and soon be negative.
            step, kept = self.strategy.step(change[self._learned], kept)
            change[self._learned] = step * self.strategy.schedule(number, self.stage.rounds)
        moved, start = {}, 0
        for name in self.stage.averaged:
            old = weights[name].array
            new = old + change[start : start + old.size].reshape(old.shape)
            moved[name], start = new.astype(old.dtype, copy=False), start + old.size
            if not np.isfinite(moved[name]).all():
                raise FloatingPointError
        ordered = {name: weights[name] for name in self.stage.averaged}
        return revised(ordered, moved, lengths_of(self.layout)), {
            name: Blob(array) for name, array in kept.items()
        }

    @property
    def _vectors(self) -> int:
        return 1 + self.strategy.reports

    @cached_property
    def _learned(self) -> NDArray[np.bool_]:
        return ~in_statistics(self.layout)


def _arrays(state: Weights) -> Arrays:
    return {name: blob.array for name, blob in state.items()}
