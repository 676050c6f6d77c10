"""Class activation maps, which `predict` draws at the site. No query reads them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor, nn
from torch.nn import functional

from thyrofed.networks.scan_network import ScanNetwork
from thyrofed.systems.nodules.overlay import captioned

PANEL_PX = 224
OPACITY = 0.6
FOR, AGAINST = np.array([255, 60, 30]), np.array([40, 130, 255])


def activation_map(network: ScanNetwork, image: Tensor, radii: Tensor) -> NDArray[np.float32]:
    """How much each place of (1, 1, size, size) speaks for the label, on the picture's own grid.

    The pooled layers' maps, each channel weighted by the logit's slope along it (Selvaraju et al. 2017).
    Under a linear head these are the head's weights, as in Zhou et al. 2016.
    """
    seen: list[Tensor] = []

    def note(_module: nn.Module, _inputs: Any, output: Any) -> None:
        if isinstance(output, list):
            seen[:] = output
        elif isinstance(output, Tensor) and output.ndim == 4 and min(output.shape[1:]) > 1:
            seen[:] = [output]

    watched = [network.backbone] if network.over_nodule else list(network.backbone.modules())
    hooks = [module.register_forward_hook(note) for module in watched]
    try:
        with torch.enable_grad():
            slopes = torch.autograd.grad(network(image.clone().requires_grad_(), radii).sum(), seen)
    finally:
        for hook in hooks:
            hook.remove()
    channels, places = (3, (1, 2)) if getattr(network.backbone, "output_fmt", None) == "NHWC" else (1, (2, 3))
    layers = []
    for maps, slope in zip(seen, slopes, strict=True):
        heat = (maps.detach() * slope.sum(places, keepdim=True)).sum(channels)[None]
        # Places that the pooling leaves out must show no colour, whatever their features would have said.
        read = slope.abs().sum(channels)[None]
        read = read / read.max().clamp(min=1e-30)
        heat = (heat - (heat * read).sum() / read.sum().clamp(min=1)) * read
        layers.append(functional.interpolate(heat, image.shape[2:], mode="bilinear"))
    return torch.cat(layers).sum(0)[0].cpu().numpy()


def panels(maps: Sequence[tuple[str, NDArray[np.float32], NDArray[np.float32]]], target: str) -> bytes:
    """From each network's name, picture (0 to 1) and map."""
    sheet = Image.new("RGB", (PANEL_PX * len(maps), PANEL_PX + 20))
    for place, (name, picture, heat) in enumerate(maps):
        strength = OPACITY * np.abs(heat)[..., None] / max(np.abs(heat).max(), 1e-12)
        colours = (
            255 * picture[..., None] * (1 - strength) + np.where(heat[..., None] > 0, FOR, AGAINST) * strength
        )
        panel = Image.fromarray(colours.astype(np.uint8)).resize((PANEL_PX,) * 2, Image.Resampling.BICUBIC)
        sheet.paste(panel, (place * PANEL_PX, 20))
        ImageDraw.Draw(sheet).text((place * PANEL_PX + 4, 3), name, "white", ImageFont.load_default(13))
    return captioned(sheet, f"Red speaks more for '{target}' than the average place, and blue less.")
