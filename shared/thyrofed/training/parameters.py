"""The parameters that a round trains, as a strategy sees them: tensors with places in the flat vector."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from thyrofed.networks.flat import FlatTensors


class Parameters:
    def __init__(self, flat: FlatTensors, optimiser: torch.optim.Optimizer) -> None:
        self.flat, self.length = flat, sum(flat.lengths)
        found = [(p, group) for group in optimiser.param_groups for p in group["params"] if p.requires_grad]
        self._trained, self._groups = [p for p, _ in found], [group for _, group in found]
        self._places = [flat.place_of(parameter) for parameter in self._trained]
        self.weights = [parameter.detach() for parameter in self._trained]

    @property
    def rates(self) -> list[float]:
        """The learning rate of each in the present step."""
        return [group["lr"] for group in self._groups]

    @property
    def gradients(self) -> list[Tensor]:
        """To be changed in place. Zero for a parameter that the batch did not reach."""
        gradients = []
        for parameter in self._trained:
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
            gradients.append(parameter.grad)
        return gradients

    def skip_step(self) -> None:
        """The optimiser then leaves the weights as they are, without even decaying them."""
        for parameter in self._trained:
            parameter.grad = None

    def split(self, vector: NDArray[np.float32]) -> list[Tensor]:
        """A flat vector as new tensors like `weights`, on their device."""
        return [
            torch.empty_like(weights).copy_(torch.tensor(vector[place]).view(weights.shape))
            for weights, place in zip(self.weights, self._places, strict=True)
        ]

    def join(self, tensors: Sequence[Tensor]) -> NDArray[np.float32]:
        """The reverse of `split`. Places that hold no trained parameter are zero."""
        vector = np.zeros(self.length, np.float32)
        for tensor, place in zip(tensors, self._places, strict=True):
            vector[place] = tensor.cpu().numpy().ravel()
        return vector
