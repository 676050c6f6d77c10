"""A finder that works on a backbone's maps of the whole scan. Those of a frozen one are computed once."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from thyrofed.cases import Case
from thyrofed.federation import Weights
from thyrofed.networks.map_encoder import MapEncoder
from thyrofed.systems.nodules.memory import Memory
from thyrofed.systems.nodules.network import Network
from thyrofed.systems.nodules.part import Finder
from thyrofed.systems.nodules.settings import Training
from thyrofed.training.hardware import best_hardware

Encoder = TypeVar("Encoder", bound=MapEncoder, covariant=True)

DROPPED_CHANNELS = 0.1


class MapFinder(Finder[Encoder]):
    def __init__(self, network: Network[Encoder], training: Training, size: int) -> None:
        super().__init__(network, training)
        self.size = size

    def image(self, case: Case, n: int, memory: Memory) -> Tensor:
        """Scan `n` stretched to a square: (1, 1, size, size), from 0 to 1."""

        def resized(_: Sequence[Case]) -> list[Tensor]:
            whole = Image.fromarray(case.scans[n].pixels)
            return [torch.tensor(np.asarray(whole.resize((self.size,) * 2, Image.Resampling.BILINEAR)))]

        (pixels,) = memory.each(("image", n), [case], resized)
        return pixels[None, None].to(best_hardware().device) / 255

    def maps(self, weights: Weights, scans: Sequence[tuple[Case, int]], memory: Memory) -> list[Tensor]:
        """Of the loaded network, for scans that are given by their case and their place in it."""
        each = [self._maps(weights, case, n, memory) for case, n in scans]
        return [torch.cat(level).to(best_hardware().device).float() for level in zip(*each, strict=True)]

    def _maps(self, weights: Weights, case: Case, n: int, memory: Memory) -> "_Maps":
        """Of one scan at a time, in float32: the bits must not depend on which other scans were at hand."""

        def compute(_: Sequence[Case]) -> list[_Maps]:
            image, encoder = self.image(case, n, memory), self.network.module
            with torch.no_grad(), torch.autocast(image.device.type, enabled=False):
                encoder.backbone.eval()
                maps = encoder.maps(image)
            return [_Maps(x.cpu().half().contiguous(memory_format=torch.channels_last) for x in maps)]

        if self.training.fine_tune:
            return compute([case])[0]
        key = ("maps", weights[f"{self.name}.frozen"].digest, self.size, n)
        return memory.across_runs.each(key, [case], compute)[0]


class _Maps(list[Tensor]):
    @property
    def nbytes(self) -> int:
        return sum(level.nbytes for level in self)


def thinned(maps: Tensor) -> Tensor:
    """Without some channels of each picture. It changes `maps`."""
    kept = torch.rand(*maps.shape[:2], 1, 1) >= DROPPED_CHANNELS
    return maps.mul_((kept / (1 - DROPPED_CHANNELS)).to(maps.device))
