"""The system's work in torch: a site's round of training, and probabilities from pixels."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from thyrofed.blobs import Blob
from thyrofed.cases import Case
from thyrofed.networks.unet import UNet
from thyrofed.query import Update
from thyrofed.systems.frozen_triage.patches import Sampler, allot
from thyrofed.systems.frozen_triage.settings import NETWORKS, Options, Training
from thyrofed.training.hardware import best_hardware
from thyrofed.training.loop import optimise

SHUFFLED_TOGETHER = 1024  # patches, which bounds a site's memory


class _Heat(nn.Module):
    def __init__(self, unet: UNet, cell_px: int) -> None:
        super().__init__()
        self.unet, self.cell_px = unet, cell_px

    def forward(self, pixels: Tensor) -> Tensor:
        return functional.avg_pool2d(self.unet(_darkness(pixels)).sigmoid(), self.cell_px // self.unet.stem)[
            :, 0
        ]


class Segmenter:
    def __init__(self, options: Options, weights: Blob | None = None, seed: int = 0) -> None:
        self._hardware, self._mpp = best_hardware(), options.mpp
        self._network = UNet(*NETWORKS[options.network], seed).eval()
        self._network.to(self._hardware.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.flat = self._network.flat()
        if weights:
            self.flat.write(weights.array)

    @torch.no_grad()
    def __call__(self, pixels: NDArray[np.uint8], cell_px: int) -> NDArray[np.float32]:
        """For (n, height, width, 3) pixels. Always in float32: a score must not depend on who computes it."""
        heat: Tensor = self.heat_network(cell_px)(torch.from_numpy(pixels).to(self._hardware.device))
        return heat.cpu().numpy()

    def heat_network(self, cell_px: int) -> nn.Module:
        return _Heat(self._network, cell_px)

    def train(self, cases: Sequence[Case], training: Training, number: int, seed: int) -> Update:
        rng, size, before = np.random.default_rng(seed), training.batch_size, self.flat.read()
        each = max(training.patches, math.ceil(training.steps * size / len(cases)))
        patches = _shuffled(cases, each, Sampler(self._mpp, training.patch_px, self._network.stem), rng)
        patch = lru_cache(2 * size)(lambda _: next(patches))  # a batch that did not fit is asked for again

        def loss_of(batch: NDArray[np.intp]) -> Tensor:
            drawn = [patch(place) for place in batch.tolist()]
            pixels, truth = (
                torch.from_numpy(np.stack(part)).to(self._hardware.device)
                for part in zip(*drawn, strict=True)
            )
            images = _restained(_darkness(pixels), training.stain_jitter, rng)
            return functional.binary_cross_entropy_with_logits(self._network(images)[:, 0], truth.float())

        self._network.train()
        total = each * len(cases)
        loss = optimise(
            [(list(self._network.parameters()), training.rate)],
            np.array_split(np.arange(total), math.ceil(total / size)),
            loss_of,
            schedule=lambda done: training.decay ** ((number + done) / training.rounds),
            hardware=self._hardware,
            flat=self.flat,
        )
        self._network.eval()
        return Update(self.flat.read() - before, len(cases), loss)


def _shuffled(
    cases: Sequence[Case], each: int, sampler: Sampler, rng: np.random.Generator
) -> Iterator[tuple[NDArray[np.uint8], NDArray[np.bool_]]]:
    """Turned and mirrored at random, since tissue has no top."""
    malignant = allot(np.array([case.labels["malignant"] for case in cases]), each, rng)
    groups = min(math.ceil(each * len(cases) / SHUFFLED_TOGETHER), len(cases))
    for group in np.array_split(rng.permutation(len(cases)), groups):
        drawn = [patch for at in group for patch in sampler.draw(cases[at], each, malignant[at], rng)]
        for at in rng.permutation(len(drawn)):
            turns, way = int(rng.integers(4)), rng.choice([1, -1])
            yield np.rot90(drawn[at][0][::way], turns), np.rot90(drawn[at][1][::way], turns)


def _darkness(pixels: Tensor) -> Tensor:
    """Glass is 0, and so is the convolutions' padding."""
    return (
        pixels.permute(0, 3, 1, 2).to(torch.float32, memory_format=torch.contiguous_format).div_(-255).add_(1)
    )


def _restained(darkness: Tensor, jitter: float, rng: np.random.Generator) -> Tensor:
    """Another laboratory's stain: optical densities add up, so it is a linear map of them."""
    if not jitter:
        return darkness
    count = len(darkness)
    mixing = np.eye(3) + rng.uniform(-1, 1, (count, 3, 3)) * jitter / 2
    mixing *= np.exp(rng.uniform(-2, 2, (count, 1, 1)) * jitter)
    log_light = (1.004 - darkness).log().flatten(2)
    mixed = torch.from_numpy(mixing).to(log_light) @ log_light
    return 1.004 - mixed.float().clamp_(max=0.004).exp_().view_as(darkness)
