"""The segmenter as a part of the system: what it learns from, and the region that it finds in a scan."""

import copy
from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from thyrofed.cases import Case
from thyrofed.export import Graph, Port
from thyrofed.federation import Weights
from thyrofed.networks.segmenters import Segmenter, create_segmenter, shrunk
from thyrofed.query import SiteView, Update
from thyrofed.systems.edlc_tn.overlap import is_outlined
from thyrofed.systems.edlc_tn.region import MASK_PX, MASK_SHARE, RUN_SHARE, drawn, region_of
from thyrofed.systems.edlc_tn.settings import SEGMENTER, SegmenterOptions
from thyrofed.systems.nodules.found import Finding, Findings
from thyrofed.systems.nodules.maps import MapFinder, thinned
from thyrofed.systems.nodules.memory import Memory
from thyrofed.systems.nodules.network import Network
from thyrofed.systems.nodules.part import Lesson
from thyrofed.systems.nodules.settings import Rounds, Training
from thyrofed.training.augment import GAMMA

ZOOM, STRETCH = 1.3, 1.2
SHIFT_ACROSS, SHIFT_DOWN = 0.1, 0.06  # of the side


class NoduleSegmenter(MapFinder[Segmenter]):
    def __init__(self, options: SegmenterOptions, training: Training, *, pretrained: bool, seed: int) -> None:
        self.options = options

        def build(to_start: bool) -> Segmenter:
            return create_segmenter(
                options.network,
                options.size,
                width=options.width,
                fine_tune=training.fine_tune,
                pretrained=pretrained and to_start,
            )

        network = Network(SEGMENTER, build, seed, statistics=isinstance(training, Rounds))
        super().__init__(network, training, options.size)

    def train(
        self, weights: Weights, number: int, site: SiteView, cases: Sequence[Case], memory: Memory
    ) -> Update:
        """Outlines are scarce and say more than boxes, so they are shown more often, and weigh more in the
        average. Under privacy a patient counts once, whatever they have."""
        repeats = self.options.outline_repeats if isinstance(self.training, Rounds) else 1
        outlined = [case for case in cases if any(map(is_outlined, case.scans))]
        return super().train(weights, number, site, [*cases, *outlined * (repeats - 1)], memory)

    def lesson(self, weights: Weights, cases: Sequence[Case], memory: Memory) -> Lesson:
        rows = [(place, n) for place, x in enumerate(cases) for n, scan in enumerate(x.scans) if scan.nodules]
        network = self.network.module

        def loss_of(batch: NDArray[np.intp]) -> Tensor:
            chosen, move = [(cases[rows[row][0]], rows[row][1]) for row in batch], random_move(len(batch))
            images = torch.cat([self.image(case, n, memory) for case, n in chosen])
            truth = torch.cat([self._truth(case, n, memory) for case, n in chosen]).to(images)
            gamma = GAMMA ** (torch.rand(len(batch), 1, 1, 1) * 2 - 1).to(images)
            if self.training.fine_tune:
                images = move(images) ** gamma
                narrowed = network.narrowed(network.maps(images))
            else:
                images = move(shrunk(images, network.side)) ** gamma
                maps = [thinned(level) for level in self.maps(weights, chosen, memory)]
                narrowed = [move(level) for level in network.narrowed(maps)]
            return mask_loss(network.decode(narrowed, images), move(truth))

        return Lesson(np.array([place for place, _ in rows], np.intp), loss_of)

    @torch.no_grad()
    def find(self, weights: Weights, cases: Sequence[Case], memory: Memory) -> list[Findings]:
        network = self.network.load(weights)

        def regions(case: Case, n: int) -> tuple[Finding, ...]:
            found = network.read(self.maps(weights, [(case, n)], memory), self.image(case, n, memory))
            probabilities, features = (x.squeeze().cpu().numpy() for x in found)
            region = region_of(probabilities, features, case.scans[n].pixels.shape, self.options.confidence)
            return () if region is None else (region,)

        return [tuple(regions(case, n) for n in range(len(case.scans))) for case in cases]

    def graph(self, weights: Weights) -> Graph:
        network, size = copy.deepcopy(self.network.load(weights)), self.size
        image = Port(f"(n, 1, {size}, {size}), grey from 0 to 1: the scan area, stretched bilinearly")
        probabilities = Port(
            f"(n, 1, {network.side}, {network.side}), over the scan area. Nothing is found unless the peak "
            f"is {self.options.confidence} or more. The mask is where the map, enlarged bilinearly to "
            f"{MASK_PX} px, is above {MASK_SHARE} of its peak. The region is the longest run of rows with "
            f"more than {RUN_SHARE} of the fullest row's mask; then that of the columns in those rows, and "
            "of the rows in those columns."
        )
        features = Port(f"(n, {network.feature_count}), for the in-mask classifier")
        outputs = {"probabilities": probabilities, "features": features}
        return Graph(self.name, network, (torch.zeros(2, 1, size, size),), {"images": image}, outputs)

    def _truth(self, case: Case, n: int, memory: Memory) -> Tensor:
        """(1, 1, side, side): the share of each cell that is nodule."""

        def draw(_: Sequence[Case]) -> list[Tensor]:
            scan = case.scans[n]
            mask = torch.from_numpy(drawn(scan.nodules, scan.pixels.shape).astype(np.float32))
            return [shrunk(mask[None, None], self.network.module.side).half()]

        return memory.each(("truth", n), [case], draw)[0]


def random_move(count: int) -> Callable[[Tensor], Tensor]:
    """Mirrors, zooms and shifts each of `count` pictures, in the same way whatever the size of their maps."""
    mirror, zoom, stretch, right, down = torch.rand(5, count) * 2 - 1
    width, height = (
        ZOOM**zoom * STRETCH**stretch * torch.where(mirror < 0, -1, 1),
        ZOOM**zoom / STRETCH**stretch,
    )
    none = torch.zeros(count)
    affine = torch.stack([width, none, 2 * SHIFT_ACROSS * right, none, height, 2 * SHIFT_DOWN * down], 1)

    def move(maps: Tensor) -> Tensor:
        with torch.autocast(maps.device.type, enabled=False):  # in bfloat16 the grid would be off by pixels
            grid = functional.affine_grid(affine.view(-1, 2, 3).to(maps.device), list(maps.shape), False)
            moved = functional.grid_sample(maps.float(), grid, padding_mode="reflection", align_corners=False)
        return moved.contiguous(memory_format=torch.channels_last)

    return move


def mask_loss(logits: Tensor, truth: Tensor) -> Tensor:
    """Cross-entropy, and each picture's soft Dice, so that a small nodule counts as much as a large one."""
    probabilities, pixels = logits.sigmoid(), (1, 2, 3)
    dice = (2 * (probabilities * truth).sum(pixels) + 1) / ((probabilities + truth).sum(pixels) + 1)
    return functional.binary_cross_entropy_with_logits(logits, truth) + 1 - dice.mean()
