"""DP-SGD with the patient as the unit: one clipped gradient for each, however many pictures they have."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from opacus.optimizers import DPOptimizer
from torch import Tensor
from torch.nn import functional

from thyrofed.networks.scan_network import ScanNetwork
from thyrofed.noise import gaussian, poisson_sample
from thyrofed.query import Mechanism
from thyrofed.training.inference import batches, both_sides
from thyrofed.training.loop import Groups, Schedule
from thyrofed.training.pictures import Pictures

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


class PatientLosses:
    """A patient's loss is the mean over their cases, of the mean over a case's pictures and mirror images."""

    def __init__(self, pictures: Pictures, labels: NDArray[np.bool_], patients: NDArray[np.intp]) -> None:
        self._pictures, self._owners = pictures, patients[pictures.cases]
        self._truth = torch.from_numpy(labels[pictures.cases]).float()
        sharing = np.bincount(patients)[self._owners] * np.bincount(pictures.cases)[pictures.cases]
        self._shares = torch.from_numpy(1 / sharing).float()
        counts = np.bincount(self._owners)
        self._theirs = np.split(np.argsort(self._owners, kind="stable"), counts.cumsum())[:-1]
        self.patients = len(counts)

    def through(self, network: ScanNetwork) -> Gradients:
        """For the tuned parameters and then the head, by one ordinary backward pass for each patient."""
        parameters, device = [*network.tuned_parameters(), network.head], network.head.device

        def gradients(drawn: NDArray[np.intp]) -> Iterator[Sequence[Tensor]]:
            network.eval()
            for patient in drawn:
                rows = [parameter.new_zeros((1, *parameter.shape)) for parameter in parameters]
                for batch in batches(self._pictures, self._theirs[patient]):
                    logits = both_sides(network, self._pictures, batch) @ network.head
                    truth = self._truth[batch, None].to(device).expand_as(logits)
                    losses = functional.binary_cross_entropy_with_logits(logits, truth, reduction="none")
                    loss = losses.mean(1) @ self._shares[batch].to(device)
                    for row, part in zip(
                        rows, torch.autograd.grad(loss, parameters, materialize_grads=True), strict=True
                    ):
                        row += part
                yield rows

        return gradients

    def of_head(self, head: Tensor, features: Tensor) -> Gradients:
        """For a head alone, in closed form from (pictures, 2, features) that were computed once."""

        def gradients(drawn: NDArray[np.intp]) -> Iterator[Sequence[Tensor]]:
            chosen = np.flatnonzero(np.isin(self._owners, drawn))
            theirs = features[chosen]
            errors = (theirs @ head.detach().cpu()).sigmoid() - self._truth[chosen, None]
            each = (errors[:, :, None] * theirs).mean(1) * self._shares[chosen, None]
            places = torch.from_numpy(np.searchsorted(drawn, self._owners[chosen]))
            yield [torch.zeros(len(drawn), len(head)).index_add_(0, places, each).to(head.device)]

        return gradients
