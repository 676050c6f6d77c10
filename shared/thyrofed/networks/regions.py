"""A classifier of whole scans that learns where to look, from nothing but each scan's label.

A frozen backbone describes the texture of each cell of the picture. A small head scores every region of
3 x 3 cells for the label and against it, and the logit is the soft maximum for, less that against.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from thyrofed.networks.backbone import create_backbone
from thyrofed.networks.flat import FlatTensors
from thyrofed.networks.scan_network import plan_backbone

CHANNELS = 128  # that are kept of each cell
# One member's AUC varies by 0.03 with its seed. Several, each with its own loss, agree to within 0.01.
MEMBERS, HIDDEN = 4, 16
DROPOUT = 0.3  # of the channels, and of the regions
# With small first scores the soft maximum is a mean, in which a nodule is too small to give any gradient.
FIRST_SPREAD = 0.5


class RegionHead(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(channels, MEMBERS * HIDDEN)
        self.scores = nn.Parameter(torch.randn(MEMBERS, HIDDEN, 2) * FIRST_SPREAD)
        self.bias = nn.Parameter(torch.zeros(MEMBERS))
        # Of depth, its square, and the second and fourth powers of the way across. Nodules are centred.
        self.place = nn.Parameter(torch.tensor([0.0, -1, -1, 0]))

    def forward(self, maps: Tensor) -> Tensor:
        """From (n, side, side, channels) to each member's logit, (n, members)."""
        count, side, weights = maps.shape[0], maps.shape[1], self.hidden.weight
        if self.training:
            kept = functional.dropout(weights.new_ones(MEMBERS, weights.shape[1]), DROPOUT)
            weights = weights * kept.repeat_interleave(HIDDEN, 0)
        hidden = functional.linear(maps, weights, self.hidden.bias).relu_()
        cells = (hidden @ self._by_member()).permute(0, 3, 1, 2)
        line = torch.arange(side, device=maps.device)
        near = ((line[:, None] - line).abs() <= 1).float()
        mean = near / near.sum(1, keepdim=True)  # two small products are faster than pooling
        regions = (2 * mean @ cells @ mean.T).float() + self._prior(side)
        regions = regions.reshape(count, MEMBERS, 2, side * side)
        if self.training:
            regions = regions - 30 * (torch.rand_like(regions[:, :, :1]) < DROPOUT)
        best = regions.logsumexp(3)
        return best[..., 0] - best[..., 1] + self.bias

    def _by_member(self) -> Tensor:
        """(members * hidden, members * 2), in which no member reads another's units."""
        own = torch.eye(MEMBERS, device=self.scores.device)[:, None, :, None]
        return (self.scores[:, :, None] * own).reshape(MEMBERS * HIDDEN, MEMBERS * 2)

    def _prior(self, side: int) -> Tensor:
        across = torch.linspace(-1, 1, side, device=self.place.device)
        down, weights = across[:, None], 3 * self.place
        return weights[0] * down + weights[1] * down**2 + weights[2] * across**2 + weights[3] * across**4


class RegionNetwork(nn.Module):
    """logit = mean of head(maps(images)). Only the head is trained, so a picture's maps are computed once."""

    grey_mean: Tensor
    grey_std: Tensor
    projection: Tensor

    def __init__(self, name: str, size: int, *, pretrained: bool) -> None:
        super().__init__()
        self.side, layers, width = plan_backbone(name, size, inner_layers=True)
        self.backbone = create_backbone(name, self.side, layers=layers, pretrained=pretrained)
        config: Any = self.backbone.pretrained_cfg
        self.register_buffer("grey_mean", torch.tensor(config["mean"]).float().view(-1, 1, 1))
        self.register_buffer("grey_std", torch.tensor(config["std"]).float().view(-1, 1, 1))
        self.register_buffer("projection", torch.zeros(width, min(width, CHANNELS)))
        self.backbone.requires_grad_(False)
        self.head = RegionHead(min(width, CHANNELS))
        self.eval()

    def flats(self) -> dict[str, FlatTensors]:
        state = {name: x for name, x in self.state_dict().items() if x.is_floating_point()}
        trained = {name: state.pop(name) for name in list(state) if name.startswith("head.")}
        return {"trained": FlatTensors(trained), "frozen": FlatTensors(state)}

    def maps(self, images: Tensor) -> Tensor:
        """From (n, 1, size, size), between 0 and 1, to (n, side, side, channels)."""
        return self._cells(images) @ self.projection

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.head(self.maps(images))
        return logits.mean(1)

    @torch.no_grad()
    def whiten_on(self, batches: Iterable[Tensor]) -> None:
        """Keep the principal components of these pictures' cells, each with a variance of 1."""
        cells = torch.cat([self._cells(batch).flatten(0, 2) for batch in batches]).double()
        spread = cells.std(0)
        spread = spread + 0.2 * spread.mean() + 1e-12
        variances, axes = torch.linalg.eigh((cells / spread).T.cov())
        kept = slice(-self.projection.shape[1], None)
        sizes = variances[kept].clamp(min=1e-6 * float(variances[-1]) + 1e-12).sqrt()
        self.projection.copy_(axes[:, kept] / sizes / spread[:, None])

    def _cells(self, images: Tensor) -> Tensor:
        if images.shape[-1] != self.side:
            images = functional.interpolate(images, self.side, mode="bilinear")
        layers = self.backbone((images - self.grey_mean) / self.grey_std)
        if getattr(self.backbone, "output_fmt", None) == "NHWC":
            layers = [maps.permute(0, 3, 1, 2) for maps in layers]
        coarsest = layers[-1].shape[2:]
        cells = torch.cat(
            [x if x.shape[2:] == coarsest else functional.adaptive_avg_pool2d(x, coarsest) for x in layers], 1
        )
        # What a whole picture has in common tells the scanner and its settings, more than the nodule.
        return (cells - cells.mean((2, 3), keepdim=True)).permute(0, 2, 3, 1)
