"""A round of local training without differential privacy."""

import math
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from thyrofed.networks.scan_network import ScanNetwork
from thyrofed.training.augment import augment
from thyrofed.training.hardware import Hardware
from thyrofed.training.pictures import Pictures

WEIGHT_DECAY = 0.05
# Adam starts anew in each round, which spares a site from storing it. Its first steps are all of full
# length, however small the gradient, so they are taken gently.
WARM_UP_STEPS = 4


def train_plainly(
    network: ScanNetwork,
    pictures: Pictures,
    labels: NDArray[np.bool_],
    *,
    epochs: int,
    batch_size: int,
    rate: float,
    head_rate: float,
    schedule: Callable[[float], float],
    seed: int,
    hardware: Hardware,
) -> float:
    """AdamW on augmented batches; returns the mean loss. `schedule` maps the share of the round that is done
    to a factor on the rates. An epoch shows one picture of each case, so a cine loop weighs as a still does.
    """
    tuned = network.tuned_parameters()
    groups = [
        {"params": [each for each in tuned if each.ndim > 1], "lr": rate, "weight_decay": WEIGHT_DECAY},
        {"params": [each for each in tuned if each.ndim <= 1], "lr": rate},
        {"params": [network.head], "lr": head_rate},
    ]
    optimiser = torch.optim.AdamW(groups, weight_decay=0, fused=True)
    order, generator = np.random.default_rng(seed), torch.Generator().manual_seed(seed)
    counts = np.bincount(pictures.cases)
    batches = []
    for _ in range(epochs):
        shown = order.permutation(counts.cumsum() - counts + order.integers(counts))
        batches += np.array_split(
            shown, math.ceil(len(shown) / batch_size)
        )  # even, so none is a lone picture
    rates = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: schedule(step / len(batches)) * min(1, (step + 1) / WARM_UP_STEPS)
    )
    scaler, total = hardware.scaler(), torch.zeros((), device=hardware.device)
    network.train()
    for batch in batches:
        pixels, radii, truth = (
            torch.from_numpy(array).to(hardware.device, non_blocking=True)
            for array in (pictures.pixels[batch], pictures.radii[batch], labels[pictures.cases[batch]])
        )
        images = augment(pixels, pictures.size, generator)
        with hardware.autocast():
            logits = network(images, radii)
        loss = functional.binary_cross_entropy_with_logits(logits, truth.float())
        scaler.scale(loss).backward()
        scaler.step(optimiser)
        scaler.update()
        rates.step()
        optimiser.zero_grad()
        total += loss.detach()
    return float(total) / len(batches)
