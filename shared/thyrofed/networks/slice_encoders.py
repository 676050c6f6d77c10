"""Networks that turn grey pictures (n, 1, height, width), from 0 to 1, into tokens (n, places, `width`)."""

import os
from typing import Any

import torch
from timm.models import VisionTransformer
from torch import Tensor, nn

from thyrofed.errors import InputError
from thyrofed.networks import from_torchvision
from thyrofed.networks.backbone import WEIGHTS_FOLDER, create_backbone


class Encoder(nn.Module):
    width: int


def _coloured(pictures: Tensor, config: Any) -> Tensor:
    mean, std = (pictures.new_tensor(config[key]).view(-1, 1, 1) for key in ("mean", "std"))
    return (pictures - mean) / std


class Vit(Encoder):
    """The first `depth` blocks of a timm ViT."""

    def __init__(self, name: str, size: tuple[int, int], depth: int | None, *, pretrained: bool) -> None:
        super().__init__()
        vit: Any = create_backbone(name, 224, layers=None, pretrained=pretrained)
        if not isinstance(vit, VisionTransformer):
            raise InputError(f"options.network: {name} is no plain ViT, such as vit_tiny_patch16_224.")
        self.vit: Any = vit
        patch = self.vit.patch_embed.patch_size[0]
        if size[0] % patch or size[1] % patch:
            raise InputError(f"options.size: {name} needs multiples of {patch}, its patches' side.")
        self.vit.set_input_size(img_size=size)
        if depth and depth < len(vit.blocks):
            self.vit.blocks, self.vit.norm = vit.blocks[:depth], nn.LayerNorm(vit.embed_dim)
        self.width = vit.embed_dim

    def forward(self, pictures: Tensor) -> Tensor:
        tokens: Tensor = self.vit.forward_features(_coloured(pictures, self.vit.pretrained_cfg))
        return tokens


class LiteralPatches(Encoder):
    """Equations 1 to 5 of Han et al.: 16 patches, each taken as it is for a token, one encoder layer, and
    all tokens end to end. At 224 pixels a token has 3,136 numbers, and the features 50,176."""

    def __init__(self, size: tuple[int, int]) -> None:
        super().__init__()
        self.patch, self.width = (size[0] // 4, size[1] // 4), size[0] * size[1]
        self.layer = nn.TransformerEncoderLayer(self.width // 16, 8, dropout=0, batch_first=True)

    def forward(self, pictures: Tensor) -> Tensor:
        tokens = nn.functional.unfold(pictures * 2 - 1, self.patch, stride=self.patch).mT
        return torch.flatten(self.layer(tokens), 1)[:, None]


class Cnn(Encoder):
    """A network's convolutional layers, with a token for each place."""

    def __init__(self, name: str, *, pretrained: bool) -> None:
        super().__init__()
        self.trunk: Any
        if name in from_torchvision.WIDTHS:
            self.trunk = from_torchvision.create(
                name, pretrained=pretrained, folder=os.environ.get(WEIGHTS_FOLDER)
            )
            self.width = from_torchvision.WIDTHS[name]
        else:
            self.trunk = create_backbone(name, 224, layers=(-1,), pretrained=pretrained)
            self.width = self.trunk.feature_info.channels()[-1]

    def forward(self, pictures: Tensor) -> Tensor:
        output = self.trunk(_coloured(pictures, self.trunk.pretrained_cfg))
        maps: Tensor = output[-1] if isinstance(output, list) else output
        return maps.flatten(2).mT if maps.ndim == 4 else maps[:, None]
