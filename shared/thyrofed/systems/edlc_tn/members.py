"""EDLC-TN's own weak classifiers: the paper's DenseNet, and a head on the segmenter's features."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from thyrofed.cases import Case, Nodule, Scan
from thyrofed.export import Graph, Port
from thyrofed.federation import Weights
from thyrofed.networks.scan_network import BIAS_FEATURE
from thyrofed.networks.weak_densenet import RegionClassifier
from thyrofed.systems.edlc_tn.region import Region, mask_of
from thyrofed.systems.edlc_tn.settings import DenseNetOptions
from thyrofed.systems.nodules.found import findings_of
from thyrofed.systems.nodules.member import Crops
from thyrofed.systems.nodules.memory import Memory
from thyrofed.systems.nodules.network import Network
from thyrofed.systems.nodules.part import Lesson, Member
from thyrofed.systems.nodules.settings import Training
from thyrofed.training.augment import augment, centre
from thyrofed.training.hardware import best_hardware
from thyrofed.training.plain import HEAD_PENALTY

_LOGIT = "(n,). The metadata's `threshold` is for the combination of all the classifiers. A case's logit is"


@dataclass(frozen=True)
class Square:
    """Around the region, so that the nodule keeps its shape. It is cut from the scan, or from the mask."""

    margin: float
    of_mask: bool = False

    def __str__(self) -> str:
        return f"It is a square of {1 + self.margin:g} times the region's longer side, resized."

    def __call__(self, scan: Scan, region: Nodule) -> tuple[NDArray[np.uint8], tuple[float, float]]:
        x0, y0, x1, y1 = region.box
        side_px, pixels = max(x1 - x0, y1 - y0, 1) * (1 + self.margin), scan.pixels
        if self.of_mask:
            mask = mask_of(region.levels, pixels.shape) if isinstance(region, Region) else False
            pixels = np.zeros_like(pixels) + np.uint8(255) * mask
        return pixels, (side_px, side_px)


class DenseMember(Member[RegionClassifier]):
    def __init__(
        self,
        name: str,
        options: DenseNetOptions,
        training: Training,
        *,
        masked: bool,
        margin: float,
        target: str,
        seed: int,
    ) -> None:
        self._size, self._target = options.size, target
        self._crops = tuple(Crops(options.size, Square(margin, of_mask)) for of_mask in (False, True))

        def build(_: bool) -> RegionClassifier:
            return RegionClassifier(options.blocks, options.layers, options.growth, masked=masked)

        super().__init__(Network(name, build, seed), training)

    def lesson(self, weights: Weights, cases: Sequence[Case], memory: Memory) -> Lesson:
        pixels, (owners, truth) = torch.cat(self._pixels(cases, memory)), _rows(cases, self._target)

        def loss_of(batch: NDArray[np.intp]) -> Tensor:
            scans, masks = pixels[batch].to(best_hardware().device).unbind(1)
            with torch.random.fork_rng(devices=[]):  # so that the mask is moved as its scan is
                images = augment(scans, self._size)
            logits = self.network.module(images, _sharp(augment(masks, self._size)))
            return functional.binary_cross_entropy_with_logits(logits, truth[batch].to(logits.device))

        return Lesson(owners, loss_of)

    @torch.no_grad()
    def logits(self, weights: Weights, cases: Sequence[Case], memory: Memory) -> NDArray[np.float64]:
        network, logits = self.network.load(weights), []
        for own in self._pixels(cases, memory):
            scans, masks = torch.cat([own, own.flip(-1)]).to(best_hardware().device).unbind(1)
            logits.append(float(network(centre(scans, self._size), _sharp(centre(masks, self._size))).mean()))
        return np.array(logits)

    def graph(self, weights: Weights) -> Graph:
        shape = f"(n, 1, {self._size}, {self._size})"
        return Graph(
            self.name,
            copy.deepcopy(self.network.load(weights)),
            tuple(torch.zeros(2, 1, self._size, self._size) for _ in self._crops),
            {
                "images": Port(f"{shape}, grey from 0 to 1, centred on the region. {self._crops[0].cut}"),
                "masks": Port(f"{shape}: the same square of the segmenter's mask, as 0 and 1"),
            },
            {"logit": Port(f"{_LOGIT} the mean over its scans, each as it is and mirrored.")},
        )

    def _pixels(self, cases: Sequence[Case], memory: Memory) -> list[Tensor]:
        """For each case, (regions, 2, side, side): of the scan, and of the mask."""

        def cut(case: Case) -> Tensor:
            return torch.from_numpy(np.stack([x.of([findings_of(case)]).pixels for x in self._crops], axis=1))

        return memory.each(self._crops, cases, lambda new: [cut(case) for case in new])


class _Head(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.head = nn.Parameter(torch.zeros(width + 1))

    def forward(self, features: Tensor) -> Tensor:
        return (functional.pad(features, (0, 1), value=BIAS_FEATURE) * self.head).sum(1)


class MaskMember(Member[_Head]):
    """A linear head on what the segmenter's encoder saw inside the mask. It costs no further pass."""

    def __init__(self, name: str, width: int, training: Training, *, target: str, seed: int) -> None:
        self._width, self._target = width, target
        super().__init__(Network(name, lambda _: _Head(width), seed), training)

    def lesson(self, weights: Weights, cases: Sequence[Case], memory: Memory) -> Lesson:
        features, (owners, truth) = torch.cat([self._features(x) for x in cases]), _rows(cases, self._target)
        network = self.network.module

        def loss_of(batch: NDArray[np.intp]) -> Tensor:
            logits = network(features[batch])
            fit = functional.binary_cross_entropy_with_logits(logits, truth[batch].to(logits.device))
            return fit + HEAD_PENALTY * network.head.square().sum()

        return Lesson(owners, loss_of)

    @torch.no_grad()
    def logits(self, weights: Weights, cases: Sequence[Case], memory: Memory) -> NDArray[np.float64]:
        network = self.network.load(weights)
        return np.array([float(network(self._features(case)).mean()) for case in cases])

    def graph(self, weights: Weights) -> Graph:
        return Graph(
            self.name,
            copy.deepcopy(self.network.load(weights)),
            (torch.zeros(2, self._width),),
            {"features": Port(f"(n, {self._width}): the segmenter's output of that name")},
            {"logit": Port(f"{_LOGIT} the mean over its scans.")},
        )

    def _features(self, case: Case) -> Tensor:
        """Zeros for the whole scan that stands in, in training, where nothing is found."""
        none = np.zeros(self._width, np.float32)
        rows = [each.features if isinstance(each, Region) else none for _, each in findings_of(case)]
        return torch.from_numpy(np.stack(rows)).to(best_hardware().device)


def _rows(cases: Sequence[Case], target: str) -> tuple[NDArray[np.intp], Tensor]:
    """For each region, the place of its case and its label."""
    owners = np.repeat(np.arange(len(cases)), [len(findings_of(case)) for case in cases])
    return owners, torch.tensor([float(case.labels[target]) for case in cases])[owners]


def _sharp(masks: Tensor) -> Tensor:
    return (masks > 0.5).float()
