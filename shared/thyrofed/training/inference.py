"""A network's features of pictures as they are and mirrored, from which scores and private steps are made."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from thyrofed.networks.scan_network import ScanNetwork
from thyrofed.training.augment import centre
from thyrofed.training.pictures import Pictures
from thyrofed.training.pieces import Pieces

BATCH_PIXELS = 32 * 112**2


def batches(pictures: Pictures, chosen: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    count = max(BATCH_PIXELS // (2 * pictures.size**2), 1)
    return [chosen[start : start + count] for start in range(0, len(chosen), count)]


def both_sides(network: ScanNetwork, pictures: Pictures, chosen: NDArray[np.intp]) -> Tensor:
    """(chosen, 2, features), on the network's device."""
    device = network.head.device
    images = centre(torch.from_numpy(pictures.pixels[chosen]).to(device), pictures.size)
    radii = torch.from_numpy(pictures.radii[chosen]).to(device)
    features = network.features(torch.cat([images, images.flip(-1)]), radii.repeat(2, 1))
    return torch.stack(features.chunk(2), dim=1)


@torch.no_grad()
def features_of(network: ScanNetwork, pictures: Pictures) -> Tensor:
    """(pictures, 2, features), on the CPU. Always in float32: a score must not depend on who computes it."""
    network.eval()
    features = torch.empty(len(pictures), 2, len(network.head))
    pieces = Pieces()
    for batch in batches(pictures, np.arange(len(pictures))):
        features[batch] = pieces.attempt(
            batch, lambda parts: torch.cat([both_sides(network, pictures, part).cpu() for part, _ in parts])
        )
    return features
