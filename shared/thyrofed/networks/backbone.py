"""timm networks without their classification heads. Nothing is read or downloaded unless `pretrained`."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import timm
import torch
from torch import nn

from thyrofed.errors import InputError
from thyrofed.networks import from_torchvision
from thyrofed.settings import suggest

WEIGHTS_FOLDER = "THYROFED_WEIGHTS"

# It warns about the weights of the layers that are left out on purpose.
logging.getLogger("timm.models._builder").setLevel(logging.ERROR)


def check_name(name: str) -> None:
    """Accept only names in the installed timm's own list: `hf-hub:` and paths would fetch or open things."""
    known = timm.list_pretrained() if "." in name else timm.list_models()
    if name not in known:
        offer = suggest(name, known)
        offer = offer if len(offer) < 100 else "`timm.list_pretrained()` gives the names."
        raise InputError(f"options.network: timm has no '{name}'. {offer}")


def create_backbone(name: str, size: int, *, layers: Sequence[int] | None, pretrained: bool) -> nn.Module:
    """Gives the maps of `layers`, and ends after the last of them; without, the network's pooled output."""
    folder = os.environ.get(WEIGHTS_FOLDER)
    if name == "googlenet" and layers is None:
        return from_torchvision.create(name, pretrained=pretrained, folder=folder)
    check_name(name)
    config = timm.get_pretrained_cfg(name)
    shape: dict[str, Any] = {"img_size": size} if config and config.fixed_input_size else {}
    shape |= {"num_classes": 0} if layers is None else {"features_only": True, "out_indices": tuple(layers)}
    if not pretrained:
        return timm.create_model(name, **shape)
    file_name = f"{name}.safetensors"
    if folder:
        return _from_file(name, shape, Path(folder) / file_name)
    try:
        return timm.create_model(name, pretrained=True, **shape)
    except Exception as error:  # the hub's client, safetensors and torch each have their own kinds
        origin = f" from huggingface.co/{config.hf_hub_id}" if config and config.hf_hub_id else ""
        raise InputError(
            f"The pretrained weights of {name} cannot be had ({_in_short(error)}). Copy model.safetensors"
            f"{origin} into a folder as {file_name} and set {WEIGHTS_FOLDER} to that folder, or choose "
            "another options.network, or set options.pretrained to false to start from random weights."
        ) from None


def _from_file(name: str, shape: dict[str, Any], file: Path) -> nn.Module:
    if not file.is_file():
        raise InputError(f"{WEIGHTS_FOLDER} is set, but there is no {file}. Put the weights there.")
    wrong = f"{file} does not hold the weights of {name}"
    # timm passes over missing tensors in silence. They show by being equal to the same random start.
    with torch.random.fork_rng(devices=[]):
        random_start = timm.create_model(name, **shape).state_dict()
    try:
        source = {"file": str(file), "custom_load": False}
        backbone = timm.create_model(name, pretrained=True, pretrained_cfg_overlay=source, **shape)
    except Exception as error:
        raise InputError(f"{wrong} ({_in_short(error)}).") from None
    for key, tensor in backbone.named_parameters():
        if tensor.min() < tensor.max() and torch.equal(tensor, random_start[key]):
            raise InputError(f"{wrong}: it lacks {key}.")
    return backbone


def _in_short(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:160]}"


def texture_layers(reductions: Sequence[int]) -> tuple[int, ...]:
    """The layers that describe texture rather than objects, given how far each shrinks the picture."""
    count = len(reductions)
    if len(set(reductions)) == 1:  # a plain transformer
        return tuple(sorted({max(count // 3 - 1, 0), max(count // 2 - 1, 0)}))
    return tuple(place for place, times in enumerate(reductions) if 8 <= times <= 16) or (count - 1,)
