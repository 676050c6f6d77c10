"""The detector's augmentation: flips, scaling, shifts and mosaics, of pictures or of their maps alike."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

ZOOM = 1.35
SHIFT = 0.12  # of the side
MOSAIC_SHARE = 0.25  # of the batches
LEAST_VISIBLE = 0.35  # of a box, for it to stay a target


def vary(maps: Sequence[Tensor], truths: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
    """`maps` are (n, channels, h, w) on any grids, and `truths` each picture's boxes as shares of it.

    A mosaic takes each quarter from another picture of the batch, so that every picture is used exactly once.
    """
    count, device = len(truths), maps[0].device
    mirror, zoom, right, down = torch.rand(4, count) * 2 - 1
    scales = ZOOM ** zoom[:, None] * torch.stack([torch.where(mirror < 0, -1.0, 1.0), torch.ones(count)], 1)
    shifts = SHIFT * torch.stack([right, down], 1)
    # A point p of a picture lands on (p - 0.5) * scale + 0.5 + shift. A grid is the reverse, from -1 to 1.
    affine = torch.cat([torch.diag_embed(1 / scales), (-2 * shifts / scales)[:, :, None]], 2).to(device)
    with torch.autocast(device.type, enabled=False):
        moved = [
            functional.grid_sample(
                x.float(), functional.affine_grid(affine, list(x.shape), False), align_corners=False
            )
            for x in maps
        ]
    boxes = [
        ((truth.view(-1, 2, 2) - 0.5) * scale + 0.5 + shift).sort(1).values
        for truth, scale, shift in zip(truths, scales, shifts, strict=True)
    ]
    x, y = 1.0, 1.0
    if count > 1 and torch.rand(()) < MOSAIC_SHARE:
        cells = min(x.shape[-1] for x in maps)  # so that the seams lie between cells on every grid
        x, y = (((0.25 + torch.rand(2) / 2) * cells).round() / cells).tolist()
        moved = [_mosaic(each, x, y) for each in moved]
    quarters = torch.tensor([[0, 0, x, y], [x, 0, 1, y], [0, y, x, 1], [x, y, 1, 1]]).view(4, 2, 2)
    return moved, [
        torch.cat([_visible(boxes[(picture + q) % count], quarter) for q, quarter in enumerate(quarters)])
        for picture in range(count)
    ]


def _mosaic(maps: Tensor, x: float, y: float) -> Tensor:
    row, column = round(y * maps.shape[2]), round(x * maps.shape[3])
    top = torch.cat([maps[..., :row, :column], maps[..., :row, column:].roll(-1, 0)], 3)
    bottom = torch.cat([maps[..., row:, :column].roll(-2, 0), maps[..., row:, column:].roll(-3, 0)], 3)
    return torch.cat([top, bottom], 2)


def _visible(boxes: Tensor, window: Tensor) -> Tensor:
    cut = boxes.clamp(window[0], window[1])
    return cut[cut.diff(dim=1).prod(2)[:, 0] > LEAST_VISIBLE * boxes.diff(dim=1).prod(2)[:, 0]].view(-1, 4)
