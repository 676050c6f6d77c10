"""The maps of any timm backbone, from which a head finds nodules."""

from typing import Any

import torch
from torch import Tensor, nn

from thyrofed.errors import InputError
from thyrofed.networks.backbone import create_backbone


class MapEncoder(nn.Module):
    """`fine_tune` is the share of the backbone's layers that is trained, counted from the last.

    `where` is the study's key for this network, for messages.
    """

    SIXTHS: tuple[int, ...] = (2, 3, 4)  # of a plain transformer's depth, at which its maps are read

    grey_mean: Tensor
    grey_std: Tensor

    def __init__(self, name: str, size: int, *, fine_tune: float, pretrained: bool, where: str) -> None:
        super().__init__()
        layers = _layers(name, size, self.SIXTHS, where)
        self.backbone = create_backbone(name, size, layers=layers, pretrained=pretrained)
        config: Any = self.backbone.pretrained_cfg
        self.register_buffer("grey_mean", torch.tensor(config["mean"]).float().view(-1, 1, 1))
        self.register_buffer("grey_std", torch.tensor(config["std"]).float().view(-1, 1, 1))
        stages: Any = self.backbone.feature_info
        self._one_grid = len(set(stages.reduction())) == 1
        # Of each of the `maps`, from the finest to the coarsest.
        self.channels: list[int] = [sum(stages.channels())] if self._one_grid else stages.channels()
        self.finest_stride: int = stages.reduction()[0]
        owners = [own for module in self.backbone.modules() if (own := list(module.parameters(False)))]
        for own in owners[: int(len(owners) * (1 - fine_tune))]:
            for parameter in own:
                parameter.requires_grad_(False)

    def levels(self, images: Tensor) -> list[Tensor]:
        """The backbone's own maps of (n, 1, size, size) from 0 to 1."""
        colour = ((images - self.grey_mean) / self.grey_std).contiguous(memory_format=torch.channels_last)
        levels = [x.float() for x in self.backbone(colour)]
        if getattr(self.backbone, "output_fmt", None) == "NHWC":
            levels = [x.permute(0, 3, 1, 2) for x in levels]
        return levels

    def maps(self, images: Tensor) -> list[Tensor]:
        """Each channel is standardised over its own picture, which takes out much of what sets one scanner
        apart from another."""
        levels = self.levels(images)
        if self._one_grid:  # a transformer, a few of whose tokens are far longer than the rest
            levels = [torch.cat([_standardised(x, (1,)) for x in levels], 1)]
        return [_standardised(x, (2, 3)) for x in levels]


def _standardised(maps: Tensor, axes: tuple[int, ...]) -> Tensor:
    centred = maps - maps.mean(axes, keepdim=True)
    return centred * (centred.square().mean(axes, keepdim=True) + 1e-5).rsqrt()


def _layers(name: str, size: int, depths: tuple[int, ...], where: str) -> tuple[int, ...]:
    """Those at these sixths of a plain transformer. Of another network, those of stride 8 and more."""
    try:
        with torch.device("meta"):
            stages: Any = create_backbone(name, size, layers=(-1,), pretrained=False).feature_info
    except (RuntimeError, AssertionError, ValueError, TypeError, IndexError) as error:
        raise InputError(f"{where}: {name} gives no maps at size {size} ({error}).") from None
    strides = [stage["reduction"] for stage in stages.info]
    if size % max(strides):
        raise InputError(f"{where}.size: {name} needs a multiple of {max(strides)}.")
    if len(set(strides)) == 1:
        return tuple(sorted({max(len(strides) * sixths // 6 - 1, 0) for sixths in depths}))
    last_of = {stride: place for place, stride in enumerate(strides) if stride >= min(8, max(strides))}
    return tuple(last_of.values())
