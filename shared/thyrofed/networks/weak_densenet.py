"""The DenseNet of EDLC-TN's Supplementary Table 3: plain 3 x 3 layers, no bottlenecks and no compression."""

import torch
from torch import Tensor, nn

FIRST_WIDTH = 16


def _layer(before: int, after: int, size: int) -> nn.Sequential:
    convolution = nn.Conv2d(before, after, size, padding=size // 2, bias=False)
    return nn.Sequential(nn.BatchNorm2d(before), nn.ReLU(inplace=True), convolution)


class DenseBlock(nn.Module):
    def __init__(self, before: int, layers: int, growth: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(_layer(before + at * growth, growth, 3) for at in range(layers))

    def forward(self, maps: Tensor) -> Tensor:
        for layer in self.layers:
            maps = torch.cat([maps, layer(maps)], dim=1)
        return maps


class WeakDenseNet(nn.Module):
    """From (n, channels, side, side) to (n, width) features, which are the first fully connected layer's."""

    def __init__(self, channels: int, blocks: int = 5, layers: int = 17, growth: int = 12) -> None:
        super().__init__()
        parts: list[nn.Module] = [nn.Conv2d(channels, FIRST_WIDTH, 3, padding=1, bias=False)]
        self.width = FIRST_WIDTH
        for block in range(blocks):
            if block:
                parts += [_layer(self.width, self.width, 1), nn.AvgPool2d(2)]
            parts.append(DenseBlock(self.width, layers, growth))
            self.width += layers * growth
        self.body = nn.Sequential(*parts, nn.BatchNorm2d(self.width), nn.ReLU(inplace=True))
        self.connected = nn.Sequential(nn.Linear(self.width, self.width), nn.ReLU(inplace=True))

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor = self.connected(self.body(images).mean((2, 3)))
        return features


class RegionClassifier(nn.Module):
    """One logit, which is the same as the paper's softmax over two, from a grey region and its mask.

    If `masked`, it sees nothing of the region outside the mask.
    """

    def __init__(self, blocks: int, layers: int, growth: int, *, masked: bool) -> None:
        super().__init__()
        self.masked, self.backbone = masked, WeakDenseNet(2, blocks, layers, growth)
        self.head = nn.Linear(self.backbone.width, 1)

    def forward(self, images: Tensor, masks: Tensor) -> Tensor:
        """Both are (n, 1, side, side), from 0 to 1."""
        both = torch.cat([images * masks if self.masked else images, masks], dim=1)
        features = self.backbone((2 * both - 1).contiguous(memory_format=torch.channels_last))
        logits: Tensor = self.head(features)[:, 0].float()
        return logits
