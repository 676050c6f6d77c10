"""A U-Net (Ronneberger et al. 2015) with padded convolutions and BatchNorm, for one class."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from thyrofed.networks.flat import FlatTensors


def layer(before: int, after: int, size: int = 3, stride: int = 1, *, grouped: bool = False) -> nn.Sequential:
    """With GroupNorm no picture depends on another, and no statistics differ between sites."""
    convolution = nn.Conv2d(before, after, size, stride, (size - stride) // 2, bias=False)
    norm = nn.GroupNorm(after // 8, after) if grouped else nn.BatchNorm2d(after)
    return nn.Sequential(convolution, norm, nn.ReLU(inplace=True))


def _block(before: int, after: int) -> nn.Sequential:
    return nn.Sequential(layer(before, after), layer(after, after))


def local_contrast(images: Tensor) -> Tensor:
    """Four channels: each colour less its mean over 8 px, in units of the green's spread over 40 px; and that
    mean of the green against its mean over 56 px.

    It takes out most of a laboratory's stain, and leaves the texture. Unlike a normalisation of the whole
    picture, it gives the same result in a window of any size.
    """

    def enlarged(maps: Tensor) -> Tensor:
        return functional.interpolate(maps, scale_factor=8, mode="bilinear")

    def around(maps: Tensor, side: int) -> Tensor:
        return functional.avg_pool2d(maps, side, 1, side // 2, count_include_pad=False)

    means = functional.avg_pool2d(images, 8)
    detail, tone = images - enlarged(means), around(means[:, 1:2], 7)
    spread = around(functional.avg_pool2d(detail[:, 1:2].square(), 8), 5).sqrt()
    parts = [detail.div_(enlarged(spread + 0.02)), enlarged(2 * (means[:, 1:2] - tone) / (tone + 0.1))]
    return torch.cat(parts, 1).contiguous(memory_format=torch.channels_last)


class UNet(nn.Module):
    """From (n, 3, height, width) to (n, 1, height / stem, width / stem) logits.

    One logit with its sigmoid is the same as a softmax over two. With a `stem` over 1 the network is one
    for textures: it reads `local_contrast`, shrinks it at once, and pools by the mean instead of the maximum.
    """

    def __init__(self, widths: Sequence[int], stem: int = 1, seed: int = 0) -> None:
        super().__init__()
        self.stem = stem
        first = _block(3, widths[0])
        if stem > 1:
            first[0] = layer(4, widths[0], 2 * stem, stem)
        self.down = nn.ModuleList([first, *(_block(a, b) for a, b in pairwise(widths))])
        rising = list(pairwise(reversed(widths)))
        self.narrow = nn.ModuleList(nn.Conv2d(a, b, 1, bias=False) for a, b in rising)
        self.up = nn.ModuleList(_block(2 * b, b) for _, b in rising)
        self.head = nn.Conv2d(widths[0], 1, 1)
        generator = torch.Generator().manual_seed(seed)
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_uniform_(module.weight, generator=generator)
        assert self.head.bias is not None
        nn.init.constant_(self.head.bias, -1.1)  # the odds of one to three

    def forward(self, images: Tensor) -> Tensor:
        pool = functional.avg_pool2d if self.stem > 1 else functional.max_pool2d
        maps, skipped = self.down[0](local_contrast(images) if self.stem > 1 else images), []
        for block in self.down[1:]:
            skipped.append(maps)
            maps = block(pool(maps, 2))
        for narrow, block in zip(self.narrow, self.up, strict=True):
            maps = block(torch.cat([skipped.pop(), functional.interpolate(narrow(maps), scale_factor=2)], 1))
        logits: Tensor = self.head(maps)
        return logits

    def flat(self) -> FlatTensors:
        """The weights and BatchNorm's statistics. Its integer counters are never sent or averaged."""
        return FlatTensors(
            {name: each for name, each in self.state_dict().items() if each.is_floating_point()}
        )
