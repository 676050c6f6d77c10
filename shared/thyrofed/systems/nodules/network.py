"""Any torch module under a name, with its tensors as the vectors `NAME.trained` and `NAME.frozen`."""

from collections.abc import Callable
from functools import cached_property
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase

from thyrofed.blobs import Blob
from thyrofed.federation import Weights
from thyrofed.networks.flat import FlatTensors
from thyrofed.training.hardware import best_hardware
from thyrofed.training.loop import same_bits, seed_of, seeded

Module = TypeVar("Module", bound=nn.Module, covariant=True)
Layout = dict[str, dict[str, list[int]]]


class Network(Generic[Module]):
    """Trained are the parameters that require a gradient and, with `statistics`, their BatchNorm statistics.

    `build(True)` gives the module as training starts, on the coordinator, and may download. `build(False)`
    gives one of the same shape, and must not. Simulated sites share the module: hold the `turn`.
    """

    def __init__(
        self, name: str, build: Callable[[bool], Module], seed: int, *, statistics: bool = True
    ) -> None:
        self.name, self.trained = name, f"{name}.trained"
        self._build, self._seed, self._statistics = build, seed_of(seed, name), statistics

    @cached_property
    def start(self) -> Weights:
        with same_bits(self._seed):
            return {key: Blob(flat.read()) for key, flat in self._flats_of(self._build(True)).items()}

    @cached_property
    def module(self) -> Module:
        with seeded(self._seed):
            return self._build(False).to(best_hardware().device, memory_format=torch.channels_last)  # type: ignore[call-overload, no-any-return]

    @cached_property
    def flats(self) -> dict[str, FlatTensors]:
        return self._flats_of(self.module)

    @property
    def layout(self) -> Layout:
        return {key: flat.shapes for key, flat in self.flats.items()}

    def load(self, weights: Weights) -> Module:
        """The module with these weights, in evaluation mode."""
        for key, flat in self.flats.items():
            flat.load(weights[key])
        return self.module.eval()

    def unlock(self) -> None:
        """Before training changes the loaded module. Puts it in training mode, but for fixed statistics."""
        self.flats[self.trained].release()
        for module in self.module.train().modules():
            if isinstance(module, _NormBase):
                module.training = self._learns(module)

    def _learns(self, module: nn.Module) -> bool:
        return self._statistics and isinstance(module, _NormBase) and module.weight.requires_grad

    def _flats_of(self, root: nn.Module) -> dict[str, FlatTensors]:
        moving = {id(x) for module in root.modules() if self._learns(module) for x in module.buffers(False)}
        parts: dict[str, dict[str, Tensor]] = {}
        for name, tensor in root.state_dict(keep_vars=True).items():
            if tensor.is_floating_point():  # the others are counters
                part = "trained" if tensor.requires_grad or id(tensor) in moving else "frozen"
                parts.setdefault(f"{self.name}.{part}", {})[name] = tensor
        return {key: FlatTensors(parts[key]) for key in sorted(parts)}
