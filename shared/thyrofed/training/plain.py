"""A scan network's round without differential privacy: the whole of it, or its head alone."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from thyrofed.networks.scan_network import ScanNetwork
from thyrofed.training.augment import augment
from thyrofed.training.loop import Loss
from thyrofed.training.pictures import Pictures

# On the squared length of a head that is trained alone, which would else separate a thousand cases perfectly.
HEAD_PENALTY = 1e-4


def shuffled_batches(
    cases: NDArray[np.intp], *, epochs: int, batch_size: int, seed: int
) -> list[NDArray[np.intp]]:
    """An epoch shows one picture of each case, so that a cine loop weighs as much as a still.

    `cases` has the case of each picture, in rising order.
    """
    order, counts = np.random.default_rng(seed), np.bincount(cases)
    batches = []
    for _ in range(epochs):
        shown = order.permutation(counts.cumsum() - counts + order.integers(counts))
        batches += np.array_split(shown, math.ceil(len(shown) / batch_size))  # even, so none is left alone
    return batches


def network_loss(
    network: ScanNetwork, pictures: Pictures, labels: NDArray[np.bool_]
) -> Loss[NDArray[np.intp]]:
    def loss_of(batch: NDArray[np.intp]) -> Tensor:
        pixels, radii, truth = (
            torch.from_numpy(array).to(network.head.device)
            for array in (pictures.pixels[batch], pictures.radii[batch], labels[pictures.cases[batch]])
        )
        return binary_cross_entropy_with_logits(network(augment(pixels, pictures.size), radii), truth.float())

    return loss_of


def head_loss(
    head: Tensor, features: Tensor, pictures: Pictures, labels: NDArray[np.bool_]
) -> Loss[NDArray[np.intp]]:
    """From (pictures, views, features) that were computed once."""
    truth = torch.from_numpy(labels[pictures.cases]).float()[:, None].expand(features.shape[:2])

    def loss_of(batch: NDArray[np.intp]) -> Tensor:
        logits = (features[batch].to(head.device) * head).sum(2)
        fit = binary_cross_entropy_with_logits(logits, truth[batch].to(head.device))
        return fit + HEAD_PENALTY * head.square().sum()

    return loss_of
