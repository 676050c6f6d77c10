"""DP-SGD with the patient as the unit: one clipped gradient for each, however many pictures they have."""

import math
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


def _normal_quantile(shares: NDArray[np.float64]) -> NDArray[np.float64]:
    """In half the time of SciPy's."""
    return torch.from_numpy(2 * shares - 1).erfinv_().mul_(math.sqrt(2)).numpy()


class _SecretNoise(DPOptimizer):  # type: ignore[misc]
    """Opacus draws from torch's generator, whose 32-bit seed a coordinator knows or can search for."""

    def clip_and_accumulate(self) -> None:
        """As Opacus does, but without a copy of each patient's gradient, which is as large as the network."""
        rows = [parameter.grad_sample for parameter in self.params]
        each = [torch.linalg.vector_norm(row[..., None], dim=tuple(range(1, row.ndim + 1))) for row in rows]
        norms = torch.stack(each).norm(dim=0)
        if not (
            finite := norms.isfinite()
        ).all():  # NaN would pass through, and tell that its patient was drawn
            rows, norms = [row[finite] for row in rows], norms[finite]
        factors = (self.max_grad_norm / (norms + 1e-6)).clamp(max=1)
        for parameter, row in zip(self.params, rows, strict=True):
            if parameter.summed_grad is None:
                parameter.summed_grad = torch.zeros_like(parameter)
            if len(row) == 1:
                parameter.summed_grad.addcmul_(row[0], factors[0])
            elif len(row):
                parameter.summed_grad += torch.tensordot(factors, row, 1)

    def add_noise(self) -> None:
        std = self.noise_multiplier * self.max_grad_norm
        for parameter in self.params:
            noise = torch.from_numpy(gaussian(tuple(parameter.shape), std, _normal_quantile))
            parameter.grad = noise.add_(parameter.summed_grad.cpu()).to(parameter)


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
            hand_over(rows, last=False)
        # Every step ends on an empty part, so an empty draw takes the same path as any other.
        hand_over([parameter.new_zeros((0, *parameter.shape)) for parameter in optimiser.params], last=True)


def by_backward(parameters: Sequence[Tensor], parts_of: Callable[[int], Iterable[Tensor]]) -> Gradients:
    """By ordinary backward passes, for any network. `parts_of` gives a patient's loss in parts that add up
    and each fit in memory. It must read no other patient, and change nothing, BatchNorm statistics included.
    """

    def gradients(drawn: NDArray[np.intp]) -> Iterator[Sequence[Tensor]]:
        for patient in drawn.tolist():
            total: Sequence[Tensor] = ()
            for loss in parts_of(patient):
                parts = torch.autograd.grad(loss, parameters, materialize_grads=True)
                total = [a + b for a, b in zip(total, parts, strict=True)] if total else parts
            yield [each[None] for each in total or map(torch.zeros_like, parameters)]

    return gradients
