"""FedBN: Li et al., Federated Learning on Non-IID Features via Local Batch Normalization, 2021."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from thyrofed.layout import in_batch_norm
from thyrofed.query import Arrays
from thyrofed.strategies.base import Carried, Correction, SiteStrategy, Vector

if TYPE_CHECKING:
    from thyrofed.networks.flat import FlatTensors
    from thyrofed.training.parameters import Parameters


class FedBn(SiteStrategy):
    """A site trains, validates and tests with its own BatchNorm layers: statistics, scale and shift.

    They are in the masked sum too, so the shared model holds their weighted mean. No training site uses
    that; a held-out center and `predict` do.
    """

    summary = (
        "FedBN: each site keeps its own BatchNorm layers, and the other changes are averaged. The layers' "
        "average over the sites goes into the model for other hospitals."
    )
    not_private = "BatchNorm's statistics stay fixed in private training"
    personal = True

    def correction(self, parameters: Parameters, broadcast: Vector | None, state: Arrays) -> Correction:
        return _OwnLayers(parameters.flat, state)


class _OwnLayers(Correction):
    def __init__(self, flat: FlatTensors, state: Arrays) -> None:
        self._flat = flat
        if state:
            vector = flat.read()
            vector[state["places"]] = state["values"]
            flat.write(vector)

    def finish(self) -> Carried:
        places = np.flatnonzero(in_batch_norm(self._flat.shapes))
        return Carried({"places": places, "values": self._flat.read()[places]})
