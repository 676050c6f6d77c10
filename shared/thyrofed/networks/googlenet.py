"""GoogLeNet (Szegedy et al. 2015), which timm lacks, from torchvision and without its heads."""

from pathlib import Path

import torch
from torch import nn

from thyrofed.errors import InputError

GOOGLENET = "googlenet"


def create_googlenet(*, pretrained: bool, folder: str | None) -> nn.Module:
    """Its weights are torchvision's own file: in `folder` as googlenet.pth, or else downloaded."""
    from torchvision.models import GoogLeNet, GoogLeNet_Weights

    network: nn.Module = GoogLeNet(aux_logits=False, init_weights=False, dropout=0)
    network.fc = nn.Identity()
    # The weights were converted from TensorFlow, where pixels run from -1 to 1.
    network.pretrained_cfg = {"mean": (0.5,) * 3, "std": (0.5,) * 3}  # type: ignore[assignment]
    if pretrained:
        source = GoogLeNet_Weights.IMAGENET1K_V1
        try:
            state = (
                torch.load(Path(folder) / "googlenet.pth", "cpu", weights_only=True)
                if folder
                else source.get_state_dict(progress=False, check_hash=True, weights_only=True)
            )
            network.load_state_dict({k: v for k, v in state.items() if not k.startswith(("aux", "fc"))})
        except Exception as error:  # the download, the file and torch each have their own kinds
            raise InputError(
                f"The pretrained weights of googlenet cannot be had ({type(error).__name__}). Copy "
                f"{source.url} into a folder as googlenet.pth and set THYROFED_WEIGHTS to that folder, or "
                "choose another network, or set options.pretrained to false to start from random weights."
            ) from None
    return network
