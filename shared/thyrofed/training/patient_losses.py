"""A scan network's gradients by patient, for DP-SGD."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from thyrofed.networks.scan_network import ScanNetwork
from thyrofed.training.inference import batches, both_sides
from thyrofed.training.pictures import Pictures
from thyrofed.training.private import Gradients, by_backward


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
        """For the tuned parameters and then the head."""
        device = network.eval().head.device

        def parts_of(patient: int) -> Iterator[Tensor]:
            for batch in batches(self._pictures, self._theirs[patient]):
                logits = both_sides(network, self._pictures, batch) @ network.head
                truth = self._truth[batch, None].to(device).expand_as(logits)
                losses = functional.binary_cross_entropy_with_logits(logits, truth, reduction="none")
                yield losses.mean(1) @ self._shares[batch].to(device)

        return by_backward([*network.tuned_parameters(), network.head], parts_of)

    def of_head(self, head: Tensor, features: Tensor) -> Gradients:
        """For a head alone, in closed form from (pictures, 2, features) that were computed once."""

        def gradients(drawn: NDArray[np.intp]) -> Iterator[Sequence[Tensor]]:
            chosen = np.flatnonzero(np.isin(self._owners, drawn))
            chosen, views = chosen[np.argsort(self._owners[chosen], kind="stable")], features.shape[1]
            errors = (features @ head.detach().cpu())[chosen].sigmoid() - self._truth[chosen, None]
            # Each patient's weighted sum of their own rows, with no copy of the features.
            sums = functional.embedding_bag(
                torch.from_numpy(views * chosen[:, None] + np.arange(views)).flatten(),
                features.flatten(0, 1),
                torch.from_numpy(views * np.searchsorted(self._owners[chosen], drawn)),
                mode="sum",
                per_sample_weights=(errors * self._shares[chosen, None] / views).flatten(),
            )
            yield [sums.to(head.device)]

        return gradients
