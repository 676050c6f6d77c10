"""A member that judges crops of the findings with a timm network: its head alone, or fine-tuned."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from thyrofed.cases import Case, Nodule, Scan
from thyrofed.export import Graph, Port
from thyrofed.federation import Weights
from thyrofed.networks.scan_network import ScanNetwork
from thyrofed.systems.classifier.crops import BORDER
from thyrofed.systems.classifier.speckle import speckle_scans
from thyrofed.systems.nodules.found import findings_of, surest_only
from thyrofed.systems.nodules.memory import Memory
from thyrofed.systems.nodules.network import Network
from thyrofed.systems.nodules.part import Lesson, Member
from thyrofed.systems.nodules.settings import Rounds, Training
from thyrofed.training.augment import centre
from thyrofed.training.inference import features_of
from thyrofed.training.loop import Loss
from thyrofed.training.pictures import Pictures
from thyrofed.training.plain import head_loss, network_loss

SPECKLE_SCANS = 64
SPECKLE_MM_PER_PX = 0.15
LONGEST_WINDOW_PX = 4096  # a very fine scale must not ask for gigabytes of black

# From a scan and a nodule to the pixels to cut from, and the width and height in them that the network sees.
# As text, it says how it cuts.
Cut = Callable[[Scan, Nodule], tuple[NDArray[np.uint8], tuple[float, float]]]


@dataclass(frozen=True)
class Crops:
    """Pictures that are centred on a nodule. Equal ones share what a site has computed for them."""

    size: int
    cut: Cut

    def of(self, cases: Sequence[Sequence[tuple[Scan, Nodule]]]) -> Pictures:
        pairs = [pair for own in cases for pair in own]
        side = self.size + 2 * round(BORDER * self.size)
        pixels, radii = np.empty((len(pairs), side, side), np.uint8), np.empty((len(pairs), 2), np.float32)
        for row, (scan, nodule) in enumerate(pairs):
            source, seen_px = self.cut(scan, nodule)
            near, far = np.reshape(nodule.box, (2, 2))
            pixels[row] = window(source, (near + far) / 2, np.multiply(seen_px, side / self.size), side)
            radii[row] = (far - near) / seen_px
        return Pictures(pixels, radii, np.repeat(np.arange(len(cases)), list(map(len, cases))), self.size)


def window(
    pixels: NDArray[np.uint8], middle: NDArray[np.float64], extent_px: NDArray[np.float64], side: int
) -> NDArray[np.uint8]:
    """The rectangle of this width and height, resized to a square. Black where the pixels end."""
    shrink = 1 + int(extent_px.max() // LONGEST_WINDOW_PX)
    near, far = (middle - extent_px / 2) / shrink, (middle + extent_px / 2) / shrink
    # Whole pixels are cut, and the resize takes the fraction, which matters when a nodule is small.
    corner = np.floor(near)
    whole = Image.fromarray(pixels).reduce(shrink).crop((*corner, *np.ceil(far)))
    return np.asarray(whole.resize((side, side), Image.Resampling.BILINEAR, (*near - corner, *far - corner)))


@dataclass(frozen=True)
class Backbone:
    network: str
    over_nodule: bool  # early layers pooled inside the finding, or else the network's own pooled output
    pretrained: bool


class CropMember(Member[ScanNetwork]):
    """Learns from the surest finding of each scan. A case's logit is the weighted mean over all of them."""

    def __init__(
        self, name: str, backbone: Backbone, crops: Crops, training: Training, *, target: str, seed: int
    ) -> None:
        self.backbone, self.crops, self.target = backbone, crops, target
        network = Network(name, self._build, seed, statistics=isinstance(training, Rounds))
        super().__init__(network, training)

    def lesson(self, weights: Weights, cases: Sequence[Case], memory: Memory) -> Lesson:
        labels = np.array([case.labels[self.target] for case in cases])
        cases = [surest_only(case) for case in cases]
        pictures = self._pictures(cases, memory)
        if self.training.fine_tune:
            return Lesson(pictures.cases, self.tuned_loss(pictures, labels))
        features = torch.cat(list(self._features(weights, cases, memory)))
        return Lesson(pictures.cases, head_loss(self.network.module.head, features, pictures, labels))

    def tuned_loss(self, pictures: Pictures, labels: NDArray[np.bool_]) -> Loss[NDArray[np.intp]]:
        return network_loss(self.network.module, pictures, labels)

    def logits(self, weights: Weights, cases: Sequence[Case], memory: Memory) -> NDArray[np.float64]:
        head = self.network.load(weights).head.detach().cpu()
        return np.array(
            [
                np.average((own @ head).mean(1).double(), weights=[x.weight for _, x in findings_of(case)])
                for case, own in zip(cases, self._features(weights, cases, memory), strict=True)
            ]
        )

    def graph(self, weights: Weights) -> Graph:
        size = self.crops.size
        return Graph(
            self.name,
            copy.deepcopy(self.network.load(weights)),
            (torch.zeros(2, 1, size, size), torch.ones(2, 2)),
            {
                "images": Port(
                    f"(n, 1, {size}, {size}), grey from 0 to 1, centred on a nodule. {self.crops.cut}"
                ),
                "radii": Port("(n, 2): the width and height of the nodule's box, as shares of the picture's"),
            },
            {
                "logit": Port(
                    "(n,). A case's is the weighted mean over its nodules, each as it is and mirrored. The "
                    "metadata's `threshold` is for the combination of all the classifiers."
                )
            },
        )

    def _pictures(self, cases: Sequence[Case], memory: Memory) -> Pictures:
        kept = memory.each(
            self.crops, cases, lambda new: [_Sized(self.crops.of([findings_of(x)])) for x in new]
        )
        own = [each.pictures for each in kept]
        pixels, radii = np.concatenate([x.pixels for x in own]), np.concatenate([x.radii for x in own])
        return Pictures(pixels, radii, np.repeat(np.arange(len(own)), list(map(len, own))), self.crops.size)

    def _features(self, weights: Weights, cases: Sequence[Case], memory: Memory) -> Sequence[Tensor]:
        """For each case, (findings, 2, features)."""

        def compute(new: Sequence[Case]) -> list[Tensor]:
            pictures = self._pictures(new, memory)
            features = features_of(self.network.load(weights), pictures)
            return list(features.split(np.bincount(pictures.cases).tolist()))

        if self.training.fine_tune:
            return compute(cases)
        key = (self.backbone, self.crops, weights[f"{self.network.name}.frozen"].digest)
        return memory.across_runs.each(key, cases, compute)

    def _build(self, to_start: bool) -> ScanNetwork:
        network = ScanNetwork(
            self.backbone.network,
            self.crops.size,
            over_nodule=self.backbone.over_nodule,
            fine_tune=self.training.fine_tune,
            fixed_statistics=not isinstance(self.training, Rounds),
            pretrained=to_start and self.backbone.pretrained,
        )
        if to_start:
            scans = [replace(scan, mm_per_px=SPECKLE_MM_PER_PX) for scan in speckle_scans(SPECKLE_SCANS)]
            pictures = self.crops.of([[(scan, scan.nodules[0])] for scan in scans])
            images = centre(torch.from_numpy(pictures.pixels), pictures.size)
            radii = torch.from_numpy(pictures.radii)
            network.train().standardise_on(zip(images.split(16), radii.split(16), strict=True))
        return network


@dataclass(frozen=True)
class _Sized:
    pictures: Pictures

    @property
    def nbytes(self) -> int:
        return self.pictures.pixels.nbytes
