"""The detector as a part of the system: what it learns from, and which of its boxes become findings."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from thyrofed.cases import Case, Scan
from thyrofed.export import Graph, Port
from thyrofed.federation import Weights
from thyrofed.networks.detector import Detector
from thyrofed.systems.nodules.found import Finding, Findings
from thyrofed.systems.nodules.maps import MapFinder, thinned
from thyrofed.systems.nodules.memory import Memory
from thyrofed.systems.nodules.network import Network
from thyrofed.systems.nodules.part import Lesson
from thyrofed.systems.nodules.settings import Rounds, Training
from thyrofed.systems.ptc_mas.anchors import ANCHORS, shares_of
from thyrofed.systems.ptc_mas.boxes import SAME_NODULE_IOU, VOTING_IOU, detection_loss, merged
from thyrofed.systems.ptc_mas.mosaic import vary
from thyrofed.systems.ptc_mas.settings import DetectorOptions
from thyrofed.training.augment import GAIN, GAMMA
from thyrofed.training.hardware import best_hardware
from thyrofed.training.loop import turn

RIVAL_SHARE = 0.5  # of the surest box's confidence, that another needs to be a finding too

Boxes = tuple[NDArray[np.float32], NDArray[np.float32]]  # as shares of the scan, and their confidences


class NoduleDetector(MapFinder[Detector]):
    """A frozen backbone's maps are computed once for each scan, and are what augmentation then moves."""

    def __init__(self, options: DetectorOptions, training: Training, *, pretrained: bool, seed: int) -> None:
        self.options = options

        def build(to_start: bool) -> Detector:
            return Detector(
                options.network,
                options.size,
                width=options.width,
                fine_tune=training.fine_tune,
                pretrained=pretrained and to_start,
            )

        network = Network("detector", build, seed, statistics=isinstance(training, Rounds))
        super().__init__(network, training, options.size)

    def lesson(self, weights: Weights, cases: Sequence[Case], memory: Memory) -> Lesson:
        rows = [(place, n) for place, x in enumerate(cases) for n, scan in enumerate(x.scans) if scan.nodules]
        detector, anchors = self.network.module, _anchors(weights)

        def loss_of(batch: NDArray[np.intp]) -> Tensor:
            chosen = [(cases[rows[row][0]], rows[row][1]) for row in batch]
            truths = [torch.from_numpy(shares_of(case.scans[n])) for case, n in chosen]
            if self.training.fine_tune:
                gamma, gain = (torch.rand(2, len(batch), 1, 1, 1) * 2 - 1).to(anchors.device)
                images = torch.cat([self.image(case, n, memory) for case, n in chosen])
                (images,), truths = vary([(images**GAMMA**gamma * GAIN**gain).clamp(max=1)], truths)
                narrowed = detector.head.narrowed(detector.maps(images))
            else:
                maps = [thinned(level) for level in self.maps(weights, chosen, memory)]
                # Moving and narrowing can be done in either order, and narrow maps are quicker to move.
                narrowed, truths = vary(detector.head.narrowed(maps), truths)
            proposals = detector.head.propose(narrowed, anchors)
            return detection_loss(proposals, [truth.to(anchors.device) for truth in truths])

        return Lesson(np.array([place for place, _ in rows], np.intp), loss_of)

    def detect(self, weights: Weights, cases: Sequence[Case], memory: Memory) -> list[list[Boxes]]:
        """For each scan of each case, all boxes with any confidence to speak of."""

        @torch.no_grad()
        def boxes_of(case: Case, n: int) -> Boxes:
            anchors = _anchors(weights)
            maps = self.maps(weights, [(case, n)], memory)
            proposals = self.network.module.head(maps, anchors)
            boxes, confidences = merged(proposals.boxes[0].cpu(), proposals.logits[0].cpu())
            return boxes.numpy(), confidences.numpy()

        def compute(new: Sequence[Case]) -> list[list[Boxes]]:
            with turn:
                self.network.load(weights)
                return [[boxes_of(case, n) for n in range(len(case.scans))] for case in new]

        return memory.each(("boxes", self.digest(weights)), cases, compute)

    def used(self, confidences: NDArray[np.float32]) -> NDArray[np.bool_]:
        return np.asarray(
            confidences >= max(self.options.confidence, RIVAL_SHARE * confidences.max(initial=0))
        )

    def find(self, weights: Weights, cases: Sequence[Case], memory: Memory) -> list[Findings]:
        return [
            tuple(self._findings(scan, *boxes) for scan, boxes in zip(case.scans, own, strict=True))
            for case, own in zip(cases, self.detect(weights, cases, memory), strict=True)
        ]

    def graph(self, weights: Weights) -> Graph:
        size = self.options.size
        return Graph(
            self.name,
            _Anchored(copy.deepcopy(self.network.load(weights)), _anchors(weights)),
            (torch.zeros(2, 1, size, size),),
            {
                "images": Port(
                    f"(n, 1, {size}, {size}), grey from 0 to 1: the scan area, stretched bilinearly"
                )
            },
            {
                "boxes": Port("(n, proposals, 4): x0, y0, x1, y1 as shares of the scan area"),
                "confidences": Port(
                    f"(n, proposals). Take the surest box, average it with those of IoU {VOTING_IOU} or more "
                    f"by squared confidence, drop all of IoU {SAME_NODULE_IOU} or more, and repeat. Nodules "
                    f"are those of at least {self.options.confidence} and {RIVAL_SHARE} of the surest. Each "
                    "weighs its squared confidence in a classifier's logit, and the model's probability is "
                    "the mean of the classifiers'."
                ),
            },
        )

    def _findings(
        self, scan: Scan, boxes: NDArray[np.float32], confidences: NDArray[np.float32]
    ) -> tuple[Finding, ...]:
        used = self.used(confidences)
        boxes_px = boxes[used] * np.tile(scan.pixels.shape[::-1], 2)
        return tuple(
            Finding(tuple(box), confidence=sure, weight=sure**2)
            for box, sure in zip(boxes_px.tolist(), confidences[used].tolist(), strict=True)
        )


class _Anchored(nn.Module):
    anchors: Tensor

    def __init__(self, detector: Detector, anchors: Tensor) -> None:
        super().__init__()
        self.detector = detector
        self.register_buffer("anchors", anchors)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        proposals = self.detector(images, self.anchors)
        return proposals.boxes.clamp(0, 1), proposals.logits.sigmoid()


def _anchors(weights: Weights) -> Tensor:
    return torch.tensor(weights[ANCHORS].array, device=best_hardware().device)
