"""A timm backbone, pooled over the nodule or the whole picture, under a linear head."""

from collections.abc import Iterable
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.modules.batchnorm import _NormBase

from thyrofed.errors import InputError
from thyrofed.networks.backbone import create_backbone, texture_layers
from thyrofed.networks.flat import FlatTensors

CORE = 0.7  # of the ellipse in the nodule's box
# The head's bias is a weight on this constant feature, small so that it takes little of a clipped gradient.
BIAS_FEATURE = 0.3


def pool_core(maps: Tensor, radii: Tensor) -> Tensor:
    """The mean of (n, channels, h, w) over the core of each nodule, with cells on its edge counted in part.

    `radii` is (n, 2): the width and height of the centred nodule's box, as shares of the picture's.
    """
    fine = 8
    down, across = (
        (torch.arange(fine * n, device=maps.device) + 0.5) / (fine * n) * 2 - 1 for n in maps.shape[2:]
    )
    width, height = (CORE * radii).clamp(min=1.5 / min(len(down), len(across))).T[:, :, None, None, None]
    inside = (across / width) ** 2 + (down[:, None] / height) ** 2 < 1
    shares = functional.avg_pool2d(inside.float(), fine)
    return (maps * shares).sum((2, 3)) / shares.sum((2, 3))


class ScanNetwork(nn.Module):
    """logit = head(features(images, radii)). In evaluation mode no picture's logit depends on another.

    `fine_tune` is the share of the backbone's layers that is trained, counted from the last. BatchNorm
    learns statistics only in those layers, and with `fixed_statistics` nowhere.
    """

    grey_mean: Tensor
    grey_std: Tensor
    feature_mean: Tensor
    feature_std: Tensor

    def __init__(
        self,
        name: str,
        size: int,
        *,
        over_nodule: bool,
        fine_tune: float,
        fixed_statistics: bool,
        pretrained: bool,
    ) -> None:
        super().__init__()
        self.over_nodule, self.fine_tuned = over_nodule, fine_tune > 0
        self.side, layers, width = plan_backbone(name, size, inner_layers=over_nodule)
        self.backbone = create_backbone(name, self.side, layers=layers, pretrained=pretrained)
        config: Any = self.backbone.pretrained_cfg
        self.register_buffer("grey_mean", torch.tensor(config["mean"]).float().view(-1, 1, 1))
        self.register_buffer("grey_std", torch.tensor(config["std"]).float().view(-1, 1, 1))
        self.register_buffer("feature_mean", torch.zeros(width))
        self.register_buffer("feature_std", torch.ones(width))
        self.head = nn.Parameter(torch.zeros(width + 1))

        owners = [module for module in self.backbone.modules() if list(module.parameters(recurse=False))]
        frozen_count = int(len(owners) * (1 - fine_tune))
        for module in owners[:frozen_count]:
            for parameter in module.parameters(recurse=False):
                parameter.requires_grad_(False)
        self._learn_statistics = [] if fixed_statistics else owners[frozen_count:]
        self.has_batch_norm = any(isinstance(module, _NormBase) for module in owners)

    def flats(self) -> dict[str, FlatTensors]:
        """All that a model holds, as `trained` and `frozen`. Integer buffers are counters, and in neither."""
        moving = {id(buffer) for module in self._learn_statistics for buffer in module.buffers(recurse=False)}
        parts: dict[str, dict[str, Tensor]] = {"trained": {}, "frozen": {}}
        for name, tensor in self.state_dict(keep_vars=True).items():
            if tensor.is_floating_point():
                parts["trained" if tensor.requires_grad or id(tensor) in moving else "frozen"][name] = tensor
        return {part: FlatTensors(tensors) for part, tensors in parts.items()}

    def tuned_parameters(self) -> list[Tensor]:
        return [parameter for parameter in self.backbone.parameters() if parameter.requires_grad]

    def train(self, mode: bool = True) -> Self:
        super().train(False)
        for module in self._learn_statistics:
            module.training = mode
        return self

    def pooled(self, images: Tensor, radii: Tensor) -> Tensor:
        """`images` is (n, 1, size, size), from 0 to 1."""
        if images.shape[-1] != self.side:
            images = functional.interpolate(images, self.side, mode="bilinear")
        colour = ((images - self.grey_mean) / self.grey_std).contiguous(memory_format=torch.channels_last)
        output = self.backbone(colour)
        if not self.over_nodule:
            return torch.flatten(output, 1).float()
        if getattr(self.backbone, "output_fmt", None) == "NHWC":
            output = [maps.permute(0, 3, 1, 2) for maps in output]
        return torch.cat([pool_core(maps.float(), radii) for maps in output], dim=1)

    def features(self, images: Tensor, radii: Tensor) -> Tensor:
        """Standardised, scaled to length 1, and followed by the constant that carries the bias."""
        standard = (self.pooled(images, radii) - self.feature_mean) / self.feature_std
        return functional.pad(functional.normalize(standard), (0, 1), value=BIAS_FEATURE)

    def forward(self, images: Tensor, radii: Tensor) -> Tensor:
        # Not a matrix product, which mixed precision would round to 8 bits.
        return (self.features(images, radii) * self.head).sum(1)

    @torch.no_grad()
    def standardise_on(self, batches: Iterable[tuple[Tensor, Tensor]]) -> None:
        pooled = torch.cat([self.pooled(*batch) for batch in batches])
        spread = pooled.std(0)
        self.feature_mean.copy_(pooled.mean(0))
        # A feature that these pictures hardly move must not drown the others on real ones.
        self.feature_std.copy_(spread + 0.2 * spread.mean() + 1e-12)


def plan_backbone(name: str, size: int, *, inner_layers: bool) -> tuple[int, tuple[int, ...] | None, int]:
    """The side that the network takes, the layers to pool, and the number of features, found by trying."""

    def attempt(side: int) -> Any:
        return create_backbone(name, side, layers=(-1,) if inner_layers else None, pretrained=False).eval()

    try:
        trial = attempt(size)
        # A transformer takes whole patches only.
        patch = getattr(getattr(getattr(trial, "model", trial), "patch_embed", None), "patch_size", 1)
        patch_px = patch if isinstance(patch, int) else patch[0]
        side = round(size / patch_px) * patch_px
        trial = trial if side == size else attempt(side)
        with torch.no_grad():
            output = trial(torch.zeros(1, len(trial.pretrained_cfg["mean"]), side, side))
    except (RuntimeError, AssertionError, ValueError, TypeError, IndexError) as error:
        remedy = "Try another size" + (", or options.pooling: global." if inner_layers else ".")
        raise InputError(f"options: {name} does not work at size {size} ({error}). {remedy}") from None
    if not inner_layers:
        return side, None, output.numel()
    stages = trial.feature_info.info
    layers = texture_layers([stage["reduction"] for stage in stages])
    return side, layers, sum(stages[layer]["num_chs"] for layer in layers)
