"""Random variation of whole batches of scans, on the device. No picture depends on another."""

import math

import torch
from torch import Tensor
from torch.nn import functional

ZOOM = 1.2
STRETCH = 1.05  # slight, as are turns: a nodule that is taller than wide is a sign of cancer
TURN_DEGREES = 12
SHIFT = 0.06  # of the side
GAMMA = 1.35
GAIN = 1.25


def centre(pixels: Tensor, size: int) -> Tensor:
    """The middle of (n, side, side) bytes as (n, 1, size, size) from 0 to 1: what a model is scored on."""
    start = (pixels.shape[-1] - size) // 2
    return pixels[:, None, start : start + size, start : start + size] / 255


def augment(pixels: Tensor, size: int) -> Tensor:
    """Like `centre`, but mirrored, moved and lit at random. Never upside down: shadows fall downwards."""
    # Drawn on the CPU, so that one seed gives the same variations on every device.
    draws = torch.rand(8, len(pixels)).to(pixels.device) * 2 - 1
    mirror, zoom, stretch, turn, right, down, gamma, gain = draws
    share = size / pixels.shape[-1]
    width = share * ZOOM**zoom * STRETCH**stretch * torch.where(mirror < 0, -1, 1)
    height = share * ZOOM**zoom / STRETCH**stretch
    angle = turn * math.radians(TURN_DEGREES)
    reach = 2 * SHIFT * share  # the grid runs from -1 to 1
    across = [width * angle.cos(), -height * angle.sin(), right * reach]
    along = [width * angle.sin(), height * angle.cos(), down * reach]
    affine = torch.stack(across + along, dim=1).view(-1, 2, 3)
    with torch.autocast(pixels.device.type, enabled=False):  # in bfloat16 the grid would be off by pixels
        grid = functional.affine_grid(affine, [len(pixels), 1, size, size], align_corners=False)
        images = functional.grid_sample(pixels[:, None] / 255, grid, align_corners=False)
    lit = images ** (GAMMA**gamma).view(-1, 1, 1, 1) * (GAIN**gain).view(-1, 1, 1, 1)
    return torch.clamp(lit, max=1)
