"""A fitted model as a torch module, which is only there to be exported."""

import math

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn import functional

from thyrofed.errors import InputError
from thyrofed.export import Graph, Port
from thyrofed.model import Model
from thyrofed.systems.llr_rf.encoding import Characteristic
from thyrofed.systems.llr_rf.nodes import NONE
from thyrofed.systems.llr_rf.scoring import Fitted

REGRESSIONS = ("logistic", "lasso-logistic")


def graph_of(model: Model) -> Graph:
    fitted = Fitted.of(model)
    if fitted.kind not in ("forest", *REGRESSIONS):
        raise InputError(f"Only forests and logistic models can be exported, and this one is {fitted.kind}.")
    columns = [{"name": c.name, "levels": c.levels} for c in fitted.encoding.characteristics]
    values = Port(
        "(n, characteristics), float64, in the order of the metadata's `characteristics`: a number as it is, "
        "a category as the index of its entry in `levels`, and NaN where the cell is empty"
    )
    return Graph(
        fitted.kind,
        _Scores(model, fitted),
        (torch.zeros(2, len(columns), dtype=torch.float64),),
        {"values": values},
        {"probability": Port("(n,), on which the metadata's `tiers` cut the tiers of risk")},
        {"characteristics": columns, "tiers": fitted.tiers},
    )


def _floats(values: ArrayLike) -> Tensor:
    return torch.from_numpy(np.array(values, np.float64))


def _bins(characteristic: Characteristic, values: Tensor) -> Tensor:
    if characteristic.levels:
        return values.long()
    return (values[:, None] > _floats(characteristic.edges or [math.inf])).long().sum(1)


class _Scores(nn.Module):
    def __init__(self, model: Model, fitted: Fitted) -> None:
        super().__init__()
        self._encoding, self._is_forest = fitted.encoding, fitted.kind == "forest"
        arrays = {name: blob.array for name, blob in model.tensors.items()}
        if not self._is_forest:
            self._coefficients = _floats(arrays["coefficients"])
            return
        tested, left = arrays["characteristics"].astype(np.int64), arrays["left"].astype(np.int64)
        is_leaf, self._depth = tested == NONE, 0
        nodes = arrays["roots"].astype(np.int64)
        self._roots, self._votes = torch.from_numpy(nodes), _floats(arrays["votes"] / 2)
        while len(nodes := left[nodes[~is_leaf[nodes]]]):
            nodes, self._depth = np.concatenate([nodes, nodes + 1]), self._depth + 1
        # A leaf leads to itself, so every row can take the same number of steps.
        self._tested = torch.from_numpy(np.where(is_leaf, 0, tested))
        self._cuts = torch.from_numpy(np.where(is_leaf, 2**30, arrays["cuts"].astype(np.int64)))
        self._left = torch.from_numpy(np.where(is_leaf, np.arange(len(left)), left))

    def forward(self, values: Tensor) -> Tensor:
        characteristics = self._encoding.characteristics
        filled = torch.where(values.isnan(), _floats([c.fill for c in characteristics]), values)
        pairs = list(zip(characteristics, filled.unbind(1), strict=True))
        if self._is_forest:
            bins = torch.stack([_bins(*pair) for pair in pairs], 1)
            nodes = self._roots.expand(bins.shape[0], -1)
            for _ in range(self._depth):
                nodes = self._left[nodes] + (bins.gather(1, self._tested[nodes]) > self._cuts[nodes]).long()
            return self._votes[nodes].mean(1)
        columns = [
            own[:, None] if c.is_continuous else (_bins(c, own)[:, None] == torch.arange(1, c.bins)).double()
            for c, own in pairs
        ]
        design = (torch.cat(columns, 1) - _floats(self._encoding.centres)) / _floats(self._encoding.scales)
        return (functional.pad(design, (1, 0), value=1) @ self._coefficients.T).sigmoid().mean(1)
