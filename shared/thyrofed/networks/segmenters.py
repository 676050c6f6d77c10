"""Two networks that outline nodules: EDLC-TN's fully convolutional VGG, and a U-Net on any timm encoder."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial

from torch import Tensor, nn
from torch.nn import functional

from thyrofed.networks.map_encoder import MapEncoder
from thyrofed.networks.unet import layer

PRIOR_LOGIT = -2.5  # a nodule covers little of a scan
DETAIL_WIDTH = 16
LEVELS = 3
FCN_WIDTH = 4096
WHERE = "options.segmenter"


class Segmenter(MapEncoder, ABC):
    """`maps` is the encoder, whose output a site keeps while it is frozen. Then `narrowed`, and `decode`."""

    side: int  # of the logits

    @property
    def feature_count(self) -> int:
        return self.channels[0]

    @abstractmethod
    def narrowed(self, maps: Sequence[Tensor]) -> list[Tensor]:
        """With few enough channels to be moved about cheaply."""

    @abstractmethod
    def decode(self, narrowed: Sequence[Tensor], images: Tensor) -> Tensor:
        """(n, 1, side, side) logits. `images` may have been shrunk to that side."""

    def read(self, maps: Sequence[Tensor], images: Tensor) -> tuple[Tensor, Tensor]:
        """Each pixel's probability, and the direction in which the finest maps stand out inside the mask."""
        probabilities, finest = self.decode(self.narrowed(maps), images).sigmoid(), maps[0]
        inside = shrunk(probabilities, finest.shape[-1]).square()
        inside = inside / inside.sum((2, 3), keepdim=True).clamp(min=1e-12)
        return probabilities, functional.normalize((finest * inside).sum((2, 3)) - finest.mean((2, 3)))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """`images` is (n, 1, size, size), from 0 to 1."""
        return self.read(self.maps(images), images)


def shrunk(maps: Tensor, side: int) -> Tensor:
    return functional.adaptive_avg_pool2d(maps, side)


def _like(maps: Tensor, other: Tensor) -> Tensor:
    return functional.interpolate(maps, other.shape[2:], mode="bilinear")


class EncoderUNet(Segmenter):
    """A U-Net whose way down is the encoder's. A transformer has one grid, and gets coarser ones added."""

    SIXTHS = (2, 3, 4, 5)

    def __init__(self, name: str, size: int, *, width: int, fine_tune: float, pretrained: bool) -> None:
        super().__init__(name, size, fine_tune=fine_tune, pretrained=pretrained, where=WHERE)
        self.side, steps = 4 * (size // self.finest_stride), max(LEVELS, len(self.channels)) - 1
        grouped = partial(layer, grouped=True)
        self.lateral = nn.ModuleList(grouped(count, width, 1) for count in self.channels)
        self.first = grouped(width, width)
        self.down = nn.ModuleList(
            nn.Sequential(nn.AvgPool2d(2, ceil_mode=True), grouped(width, width), grouped(width, width))
            for _ in range(steps)
        )
        self.up = nn.ModuleList(grouped(width, width) for _ in range(steps))
        self.finer = nn.Sequential(nn.Conv2d(width, 4 * DETAIL_WIDTH, 1), nn.PixelShuffle(2))
        self.pixels = grouped(1, DETAIL_WIDTH, 4, 2)
        self.detail = nn.Sequential(
            grouped(DETAIL_WIDTH, DETAIL_WIDTH), nn.Conv2d(DETAIL_WIDTH, 1, 3, padding=1)
        )
        self.coarse = nn.Conv2d(width, 1, 1)

    def narrowed(self, maps: Sequence[Tensor]) -> list[Tensor]:
        return [lateral(x) for lateral, x in zip(self.lateral, maps, strict=True)]

    def decode(self, narrowed: Sequence[Tensor], images: Tensor) -> Tensor:
        levels = [narrowed[0] + self.first(narrowed[0])]
        for place, down in enumerate(self.down, 1):
            levels.append(down(levels[-1]) + (narrowed[place] if place < len(narrowed) else 0))
        maps, images = levels.pop(), shrunk(images, self.side)
        for up, skipped in zip(self.up, reversed(levels), strict=True):
            maps = up(skipped + _like(maps, skipped))
        detail = self.detail(self.finer(maps) + self.pixels(4 * images - 1))
        return _like(detail + _like(self.coarse(maps), detail), images).float() + PRIOR_LOGIT


class VggFcn(Segmenter):
    """Supplementary Table 2, which is FCN-8s (Long et al. 2015). It gives no widths: they are FCN's."""

    def __init__(self, name: str, size: int, *, fine_tune: float, pretrained: bool) -> None:
        super().__init__(name, size, fine_tune=fine_tune, pretrained=pretrained, where=WHERE)
        self.side, (at_8, at_16, at_32) = size, self.channels

        def rectified(before: int, after: int, side: int) -> nn.Sequential:
            return nn.Sequential(nn.Conv2d(before, after, side, padding=side // 2), nn.ReLU(inplace=True))

        self.conv6, self.conv7 = rectified(at_32, FCN_WIDTH, 7), rectified(FCN_WIDTH, FCN_WIDTH, 1)
        self.conv8 = rectified(FCN_WIDTH, 2, 1)
        self.deconv1 = nn.ConvTranspose2d(2, at_16, 4, 2, 1)
        self.deconv2 = nn.ConvTranspose2d(at_16, at_8, 4, 2, 1)
        self.deconv3 = nn.ConvTranspose2d(at_8, 1, 16, 8, 4)
        nn.init.normal_(self.deconv3.weight, std=1e-4)  # VGG's maps are not normalised

    def maps(self, images: Tensor) -> list[Tensor]:
        return self.levels(images)

    def narrowed(self, maps: Sequence[Tensor]) -> list[Tensor]:
        return [*maps[:2], self.conv8(self.conv7(self.conv6(maps[2])))]

    def decode(self, narrowed: Sequence[Tensor], images: Tensor) -> Tensor:
        at_8, at_16, scores = narrowed
        logits: Tensor = self.deconv3(self.deconv2(self.deconv1(scores) + at_16) + at_8)
        return logits.float() + PRIOR_LOGIT


def create_segmenter(name: str, size: int, *, width: int, fine_tune: float, pretrained: bool) -> Segmenter:
    if name.startswith("vgg"):
        return VggFcn(name, size, fine_tune=fine_tune, pretrained=pretrained)
    return EncoderUNet(name, size, width=width, fine_tune=fine_tune, pretrained=pretrained)
