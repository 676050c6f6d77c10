"""A one-stage detector of one class with anchors, in the manner of YOLO, on the maps of any backbone."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from thyrofed.errors import InputError
from thyrofed.networks.backbone import create_backbone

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


class Detector(nn.Module):
    """`fine_tune` is the share of the backbone's layers that is trained, counted from the last."""

    grey_mean: Tensor
    grey_std: Tensor

    def __init__(self, name: str, size: int, *, width: int, fine_tune: float, pretrained: bool) -> None:
        super().__init__()
        self.backbone = create_backbone(name, size, layers=_layers(name, size), pretrained=pretrained)
        config: Any = self.backbone.pretrained_cfg
        self.register_buffer("grey_mean", torch.tensor(config["mean"]).float().view(-1, 1, 1))
        self.register_buffer("grey_std", torch.tensor(config["std"]).float().view(-1, 1, 1))
        stages: Any = self.backbone.feature_info
        self._one_grid = len(set(stages.reduction())) == 1
        self.head = DetectionHead([sum(stages.channels())] if self._one_grid else stages.channels(), width)
        self.anchor_count = ANCHORS_PER_LEVEL * len(self.head.out)
        owners = [own for module in self.backbone.modules() if (own := list(module.parameters(False)))]
        for own in owners[: int(len(owners) * (1 - fine_tune))]:
            for parameter in own:
                parameter.requires_grad_(False)

    def maps(self, images: Tensor) -> list[Tensor]:
        """Of (n, 1, size, size) from 0 to 1. Each channel is standardised over its own picture, which takes
        out much of what sets one scanner apart from another."""
        colour = ((images - self.grey_mean) / self.grey_std).contiguous(memory_format=torch.channels_last)
        levels = [x.float() for x in self.backbone(colour)]
        if getattr(self.backbone, "output_fmt", None) == "NHWC":
            levels = [x.permute(0, 3, 1, 2) for x in levels]
        if self._one_grid:  # a transformer, a few of whose tokens are far longer than the rest
            levels = [torch.cat([_standardised(x, (1,)) for x in levels], 1)]
        return [_standardised(x, (2, 3)) for x in levels]

    def forward(self, images: Tensor, anchors: Tensor) -> Proposals:
        proposals: Proposals = self.head(self.maps(images), anchors)
        return proposals


def _standardised(maps: Tensor, axes: tuple[int, ...]) -> Tensor:
    centred = maps - maps.mean(axes, keepdim=True)
    return centred * (centred.square().mean(axes, keepdim=True) + 1e-5).rsqrt()


def _layers(name: str, size: int) -> tuple[int, ...]:
    """Three from the middle of a plain transformer. Of another network, those of stride 8 and more."""
    try:
        with torch.device("meta"):
            stages: Any = create_backbone(name, size, layers=(-1,), pretrained=False).feature_info
    except (RuntimeError, AssertionError, ValueError, TypeError, IndexError) as error:
        raise InputError(f"options.detector: {name} gives no maps at size {size} ({error}).") from None
    strides = [stage["reduction"] for stage in stages.info]
    if size % max(strides):
        raise InputError(f"options.detector.size: {name} needs a multiple of {max(strides)}.")
    if len(set(strides)) == 1:
        return tuple(sorted({max(len(strides) * sixths // 6 - 1, 0) for sixths in (2, 3, 4)}))
    last_of = {stride: place for place, stride in enumerate(strides) if stride >= min(8, max(strides))}
    return tuple(last_of.values())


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
