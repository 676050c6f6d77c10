"""AlexNet (Krizhevsky et al. 2012) and GoogLeNet (Szegedy et al. 2015), which timm lacks, without heads."""

from pathlib import Path
from typing import Any

import torch
from torch import nn

from thyrofed.errors import InputError

WIDTHS = {"alexnet": 256, "googlenet": 1024}


def create(name: str, *, pretrained: bool, folder: str | None) -> nn.Module:
    """AlexNet gives its last maps, and GoogLeNet its pooled output.

    The weights are torchvision's own file: in `folder` as NAME.pth, or else downloaded.
    """
    from torchvision import models

    source = models.get_model_weights(name).IMAGENET1K_V1
    if name == "alexnet":
        whole = models.AlexNet()
        whole.classifier = nn.Identity()
        network, mean, std = whole.features, source.transforms().mean, source.transforms().std
    else:
        network = whole = models.GoogLeNet(aux_logits=False, init_weights=False, dropout=0)
        whole.fc = nn.Identity()
        mean = std = (0.5,) * 3  # the weights come from TensorFlow, where pixels run from -1 to 1
    network.pretrained_cfg = {"mean": mean, "std": std}
    if pretrained:
        _load(whole, name, source, folder)
    headless: nn.Module = network
    return headless


def _load(network: nn.Module, name: str, source: Any, folder: str | None) -> None:
    try:
        state = (
            torch.load(Path(folder) / f"{name}.pth", "cpu", weights_only=True)
            if folder
            else source.get_state_dict(progress=False, check_hash=True, weights_only=True)
        )
        heads = ("aux", "fc", "classifier")
        network.load_state_dict({key: value for key, value in state.items() if not key.startswith(heads)})
    except Exception as error:  # the download, the file and torch each have their own kinds
        raise InputError(
            f"The pretrained weights of {name} cannot be had ({type(error).__name__}). Copy {source.url} "
            f"into a folder as {name}.pth and set THYROFED_WEIGHTS to that folder, or choose another "
            "network, or set options.pretrained to false to start from random weights."
        ) from None
