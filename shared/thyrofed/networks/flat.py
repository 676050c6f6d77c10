"""A network's tensors as one float32 vector: one array to send, mask and average instead of hundreds."""

from collections.abc import Mapping
from functools import cached_property
from itertools import accumulate, pairwise, starmap

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from thyrofed.blobs import Blob


class FlatTensors:
    """Reads and writes the given tensors in the order of their names, so that the order in which a version
    of timm builds its layers does not matter."""

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        self._tensors = {name: tensors[name].detach() for name in sorted(tensors)}
        self.shapes = {name: list(tensor.shape) for name, tensor in self._tensors.items()}
        self.lengths = tuple(tensor.numel() for tensor in self._tensors.values())
        self._held: str | None = None  # the digest of what the tensors hold, while nothing has changed them

    def _pieces(self, flat: Tensor) -> list[tuple[str, Tensor, Tensor]]:
        pairs = zip(self._tensors.items(), flat.split(list(self.lengths)), strict=True)
        return [(name, tensor, piece.view(tensor.shape)) for (name, tensor), piece in pairs]

    def place_of(self, tensor: Tensor) -> slice:
        """Where in the vector one of the tensors lies."""
        return self._places[tensor.data_ptr()]

    @cached_property
    def _places(self) -> dict[int, slice]:
        places = starmap(slice, pairwise(accumulate(self.lengths, initial=0)))
        return {x.data_ptr(): place for x, place in zip(self._tensors.values(), places, strict=True)}

    def read(self) -> NDArray[np.float32]:
        flat = torch.empty(sum(self.lengths), dtype=torch.float32)
        for _, tensor, piece in self._pieces(flat):
            piece.copy_(tensor)
        return flat.numpy()

    def load(self, weights: Blob) -> None:
        """`write`, unless the tensors hold these weights already."""
        if self._held != weights.digest:
            self.write(weights.array)
            self._held = weights.digest

    def release(self) -> None:
        """Before anything else, such as training, changes the tensors."""
        self._held = None

    def write(self, flat: NDArray[np.float32]) -> None:
        self.release()
        # `torch.tensor` copies: a received array may be read-only, which torch has no notion of.
        for name, tensor, piece in self._pieces(torch.tensor(flat)):
            tensor.copy_(piece)
            if name.endswith("running_var"):
                tensor.clamp_(min=0)  # the sum of changes is rounded, and may overshoot a variance near 0
