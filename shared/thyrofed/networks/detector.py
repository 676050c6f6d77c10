"""A one-stage detector of one class with anchors, in the manner of YOLO, on the maps of any backbone."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from thyrofed.networks.map_encoder import MapEncoder

ANCHORS_PER_LEVEL = 3
REACH_CELLS = 2.0  # how far a box's centre may lie from that of its cell
SIZE_RANGE = 4.0  # a box is between a quarter of its anchor and four times it
PRIOR_LOGIT = -4.6  # one in a hundred, so that the background does not swamp the first steps


class Proposals(NamedTuple):
    """One for each anchor of each cell. All lengths are shares of the picture, as x then y."""

    boxes: Tensor  # (n, proposals, 4)
    logits: Tensor  # (n, proposals)
    centres: Tensor  # (proposals, 2): of its cell
    cells: Tensor  # (proposals, 2): its cell's size
    anchors: Tensor  # (proposals, 2)


class _Block(nn.Module):
    """With GroupNorm, under which no picture depends on another and no statistics differ between sites."""

    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.norm = nn.GroupNorm(8, width)
        self.conv = nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation)

    def forward(self, maps: Tensor) -> Tensor:
        change: Tensor = self.conv(functional.silu(self.norm(maps)))
        return maps + change


def _blocks(width: int, dilations: Sequence[int]) -> nn.Sequential:
    return nn.Sequential(*(_Block(width, dilation) for dilation in dilations))


class DetectionHead(nn.Module):
    """Takes maps with these numbers of `channels`, from the finest grid to the coarsest.

    Information flows down to the finest level and up again (Liu et al. 2018), and each level proposes boxes.
    """

    def __init__(self, channels: Sequence[int], width: int, dilations: Sequence[int] = (1, 2, 4, 1)) -> None:
        super().__init__()
        self.lateral = nn.ModuleList(nn.Conv2d(count, width, 1) for count in channels)
        self.context = _blocks(width, dilations)
        self.down = nn.ModuleList(_blocks(width, (1, 1)) for _ in channels[1:])
        self.up = nn.ModuleList(_blocks(width, (1, 1)) for _ in channels[1:])
        self.norm = nn.ModuleList(nn.GroupNorm(8, width) for _ in channels)
        self.out = nn.ModuleList(nn.Conv2d(width, 5 * ANCHORS_PER_LEVEL, 1) for _ in channels)
        for parameter in self.out.parameters():
            nn.init.normal_(parameter, std=0.01)

    def narrowed(self, maps: Sequence[Tensor]) -> list[Tensor]:
        return [lateral(x) for lateral, x in zip(self.lateral, maps, strict=True)]

    def propose(self, narrowed: Sequence[Tensor], anchors: Tensor) -> Proposals:
        """`anchors` is (levels * ANCHORS_PER_LEVEL, 2), from the smallest up."""
        levels = [self.context(narrowed[-1])]
        for finer, blocks in zip(reversed(narrowed[:-1]), self.down, strict=True):
            levels.insert(0, blocks(finer + functional.interpolate(levels[0], finer.shape[2:])))
        for place, blocks in enumerate(self.up, 1):
            levels[place] = blocks(levels[place] + functional.max_pool2d(levels[place - 1], 2))
        parts = [
            _decoded(out(functional.silu(norm(level))).float(), own)
            for level, norm, out, own in zip(
                levels, self.norm, self.out, anchors.split(ANCHORS_PER_LEVEL), strict=True
            )
        ]
        boxes, logits, *grid = zip(*parts, strict=True)
        return Proposals(torch.cat(boxes, 1), torch.cat(logits, 1), *map(torch.cat, grid))

    def forward(self, maps: Sequence[Tensor], anchors: Tensor) -> Proposals:
        return self.propose(self.narrowed(maps), anchors)


class Detector(MapEncoder):
    def __init__(self, name: str, size: int, *, width: int, fine_tune: float, pretrained: bool) -> None:
        super().__init__(name, size, fine_tune=fine_tune, pretrained=pretrained, where="options.detector")
        self.head = DetectionHead(self.channels, width)
        self.anchor_count = ANCHORS_PER_LEVEL * len(self.head.out)

    def forward(self, images: Tensor, anchors: Tensor) -> Proposals:
        proposals: Proposals = self.head(self.maps(images), anchors)
        return proposals


def _decoded(output: Tensor, anchors: Tensor) -> Proposals:
    rows, columns = output.shape[2:]
    raw = output.permute(0, 2, 3, 1).reshape(-1, rows * columns * len(anchors), 5)
    down, across = (torch.arange(count, device=raw.device) + 0.5 for count in (rows, columns))
    places = torch.stack(torch.meshgrid(across, down, indexing="xy"), 2).view(-1, 1, 2)
    cell = raw.new_tensor([1 / columns, 1 / rows])
    centres = (places * cell).expand(-1, len(anchors), 2).reshape(-1, 2)
    anchors = anchors.repeat(rows * columns, 1)
    middle = centres + REACH_CELLS * cell * raw[..., :2].tanh()
    half = anchors * SIZE_RANGE ** raw[..., 2:4].tanh() / 2
    boxes = torch.cat([middle - half, middle + half], 2)
    return Proposals(boxes, raw[..., 4] + PRIOR_LOGIT, centres, cell.expand_as(centres), anchors)
