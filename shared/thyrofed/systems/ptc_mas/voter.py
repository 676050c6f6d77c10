"""One of the networks that vote: the paper's augmentation, and training without one fold."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from thyrofed.cases import Case, Nodule, Scan
from thyrofed.federation import Weights
from thyrofed.query import SiteView
from thyrofed.systems.nodules.member import CropMember
from thyrofed.systems.ptc_mas.activation import activation_map
from thyrofed.systems.ptc_mas.folds import split_at
from thyrofed.training.augment import GAIN, centre
from thyrofed.training.loop import Loss, turn
from thyrofed.training.pictures import Pictures

CUTMIX_SHARE = 0.5  # of the batches


class Voter(CropMember):
    without_fold: tuple[int, int] | None = None  # which, of how many

    def without(self, fold: int, folds: int, name: str) -> "Voter":
        """It has the same network, and so the same start and the same keys among the weights."""
        twin = copy.copy(self)
        twin.name, twin.without_fold = name, (fold, folds)
        return twin

    def activation(
        self, weights: Weights, scan: Scan, finding: Nodule
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The picture that the network sees, and its class activation map."""
        pictures = self.crops.of([[(scan, finding)]])
        image, radii = (
            centre(torch.from_numpy(pictures.pixels), pictures.size),
            torch.from_numpy(pictures.radii),
        )
        with turn:
            network = self.network.load(weights)
            device = network.head.device
            return image[0, 0].numpy(), activation_map(network, image.to(device), radii.to(device))

    def pupils(self, site: SiteView) -> Sequence[Case]:
        return split_at(site, *self.without_fold)[0] if self.without_fold else site.cases

    def tuned_loss(self, pictures: Pictures, labels: NDArray[np.bool_]) -> Loss[NDArray[np.intp]]:
        network = self.network.module

        def loss_of(batch: NDArray[np.intp]) -> Tensor:
            images = centre(torch.from_numpy(pictures.pixels[batch]), pictures.size)
            truth = torch.from_numpy(labels[pictures.cases[batch]]).float()
            images, truth, radii = (
                x.to(network.head.device)
                for x in (*varied(images, truth), torch.from_numpy(pictures.radii[batch]))
            )
            return binary_cross_entropy_with_logits(network(images, radii), truth)

        return loss_of


def varied(images: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
    """Flips, brightness and CutMix (Yun et al. 2019). No zoom, which would undo what Method III keeps."""
    mirror, gain = torch.rand(2, len(images), 1, 1, 1) * 2 - 1
    images = (images.where(mirror < 0, images.flip(-1)) * GAIN**gain).clamp(max=1)
    if torch.rand(()) >= CUTMIX_SHARE:
        return images, truth
    size = images.shape[-1]
    half = size * torch.rand(()).sqrt() / 2
    middle = size * torch.rand(2)
    (x0, y0), (x1, y1) = ((middle + sign * half).round().clamp(0, size).int().tolist() for sign in (-1, 1))
    images[..., y0:y1, x0:x1] = images.roll(1, 0)[..., y0:y1, x0:x1]
    return images, truth.lerp(truth.roll(1), (x1 - x0) * (y1 - y0) / size**2)
