"""DP-SGD with the patient as the unit: one clipped gradient for each, however many pictures they have."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from opacus.optimizers import DPOptimizer
from torch import Tensor

from thyrofed.noise import gaussian, poisson_sample
from thyrofed.query import Mechanism
from thyrofed.training.loop import Groups, Schedule

# From the patients drawn to their gradients, in parts: for each parameter, a tensor with a row a patient.
Gradients = Callable[[NDArray[np.intp]], Iterator[Sequence[Tensor]]]


class _SecretNoise(DPOptimizer):  # type: ignore[misc]
    """Opacus draws from torch's generator, whose 32-bit seed a coordinator knows or can search for."""

    def add_noise(self) -> None:
        for parameter in self.params:
            total = parameter.summed_grad.cpu().double()
            total += torch.from_numpy(
                gaussian(tuple(total.shape), self.noise_multiplier * self.max_grad_norm)
            )
            parameter.grad = total.to(parameter)


def train_privately(
    groups: Groups,
    gradients: Gradients,
    *,
    patients: int,
    declared_patients: int,
    mechanism: Mechanism,
    noise_multiplier: float,
    clip: float,
    schedule: Schedule,
) -> None:
    """Take the mechanism's steps on groups of parameters, each with its rate.

    A step is rate * (sum of clipped gradients + noise) / (clip * expected number drawn), so a rate keeps its
    meaning when `clip` changes. Only the declared number of patients enters it, never the true one.
    """
    plain = torch.optim.SGD([{"params": list(group), "lr": rate / clip} for group, rate in groups])
    optimiser = _SecretNoise(
        plain,
        noise_multiplier=noise_multiplier,
        max_grad_norm=clip,
        expected_batch_size=mechanism.sample_rate * declared_patients,
    )

    def hand_over(rows: Sequence[Tensor], *, last: bool) -> None:
        for parameter, tensor in zip(optimiser.params, rows, strict=True):
            parameter.grad_sample = tensor
        optimiser.signal_skip_step(not last)
        optimiser.step()
        optimiser.zero_grad(set_to_none=True)

    for step in range(mechanism.steps):
        for group, (_, rate) in zip(plain.param_groups, groups, strict=True):
            group["lr"] = rate / clip * schedule(step / mechanism.steps)
        for rows in gradients(poisson_sample(patients, mechanism.sample_rate)):
            hand_over(_zero_unless_finite(rows), last=False)
        # Every step ends on an empty part, so an empty draw takes the same path as any other.
        hand_over([parameter.new_zeros((0, *parameter.shape)) for parameter in optimiser.params], last=True)


def _zero_unless_finite(rows: Sequence[Tensor]) -> list[Tensor]:
    """NaN would pass through clipping, and tell that its patient was drawn."""
    finite = torch.stack([tensor.flatten(1).square().sum(1) for tensor in rows]).sum(0).isfinite()
    return [tensor.where(finite.view(-1, *[1] * (tensor.ndim - 1)), 0) for tensor in rows]


def by_backward(parameters: Sequence[Tensor], parts_of: Callable[[int], Iterable[Tensor]]) -> Gradients:
    """By ordinary backward passes, for any network. `parts_of` gives a patient's loss in parts that add up
    and each fit in memory. It must read no other patient, and change nothing, BatchNorm statistics included.
    """

    def gradients(drawn: NDArray[np.intp]) -> Iterator[Sequence[Tensor]]:
        for patient in drawn.tolist():
            rows = [parameter.new_zeros((1, *parameter.shape)) for parameter in parameters]
            for loss in parts_of(patient):
                parts = torch.autograd.grad(loss, parameters, materialize_grads=True)
                for row, part in zip(rows, parts, strict=True):
                    row += part
            yield rows

    return gradients
