"""The local training loop without differential privacy, for any network, and what any round starts from."""

import hashlib
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import torch
from torch import Tensor

from thyrofed.networks.flat import FlatTensors
from thyrofed.strategies.local import local_round
from thyrofed.training.hardware import Hardware
from thyrofed.training.parameters import Parameters
from thyrofed.training.pieces import Pieces

Batch = TypeVar("Batch")
Groups = Sequence[tuple[Sequence[Tensor], float]]  # parameters, and their learning rate
Loss = Callable[[Batch], Tensor]
Schedule = Callable[[float], float]  # from the share of a round that is done to a factor on the rates

WEIGHT_DECAY = 0.05
# Adam starts anew in each round, which spares a site from storing it. Its first steps are all of full
# length, however small the gradient, so they are taken gently.
WARM_UP_STEPS = 4

# Simulated sites share one network, and all threads share torch's generator.
turn = threading.RLock()


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Takes the `turn`, seeds torch, and puts the CPU's generator back afterwards."""
    with turn, torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        yield


@contextmanager
def same_bits(seed: int) -> Iterator[None]:
    """For first weights, which a resumed run must find again: the order of a sum follows the threads."""
    with seeded(seed):
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(threads)


def seed_of(*names: object) -> int:
    """The same in every process, for such names as the study's seed, the site and the round."""
    return int.from_bytes(hashlib.sha256("/".join(map(str, names)).encode()).digest()[:4])


def cosine(number: int, rounds: int) -> Schedule:
    """One round's part of a fall from 1 to 0 over all the rounds."""
    return lambda done: (1 + math.cos(math.pi * min((number + done) / rounds, 1))) / 2


def optimise(
    groups: Groups,
    batches: Sequence[Batch],
    loss_of: Loss[Batch],
    *,
    schedule: Schedule,
    hardware: Hardware,
    flat: FlatTensors | None = None,
    weight_decay: float = WEIGHT_DECAY,
) -> float:
    """One step of fused AdamW for each batch; returns the mean loss.

    `loss_of` runs in mixed precision where the hardware gains from it. Biases and other vectors do not decay.
    It must be a mean over its batch: an array that does not fit in memory is given to it again in pieces.
    In a round, `flat` is what the stage averages. Through it the study's strategy reaches the steps.
    """
    optimiser = torch.optim.AdamW(
        [
            {
                "params": [p for p in group if (p.ndim > 1) == decays],
                "lr": rate,
                "weight_decay": weight_decay * decays,
            }
            for group, rate in groups
            for decays in (True, False)
        ],
        fused=True,
    )
    full_rates = [group["lr"] for group in optimiser.param_groups]
    scaler, losses, pieces = hardware.scaler(), [], Pieces()
    local = local_round.get()
    correction = local.begin(Parameters(flat, optimiser)) if local and flat else None

    def backward(parts: Sequence[tuple[Batch, float]]) -> Tensor:
        optimiser.zero_grad()  # of an attempt that ran out of memory
        total = []
        for part, share in parts:
            with hardware.autocast():
                loss = loss_of(part) * share
            scaler.scale(loss).backward()
            total.append(loss.detach())  # left on the device: reading each would stall a GPU
        return torch.stack(total).sum()

    for step, batch in enumerate(batches):
        for group, rate in zip(optimiser.param_groups, full_rates, strict=True):
            group["lr"] = rate * schedule(step / len(batches)) * min(1, (step + 1) / WARM_UP_STEPS)
        losses.append(pieces.attempt(batch, backward))
        if correction:
            scaler.unscale_(optimiser)
            correction.before_step()
        scaler.step(optimiser)
        if correction:
            correction.after_step()
        scaler.update()
        optimiser.zero_grad()
    if local and correction:
        local.finish(correction)
    return float(torch.stack(losses).mean())
