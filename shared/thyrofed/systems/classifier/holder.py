"""What the classifier's two learners share: one network, into which each question's weights are loaded."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import deepcopy
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from thyrofed.blobs import Blob
from thyrofed.cases import Scan
from thyrofed.errors import ThyrofedError
from thyrofed.federation import Weights
from thyrofed.networks.flat import FlatTensors
from thyrofed.networks.regions import RegionNetwork
from thyrofed.networks.scan_network import ScanNetwork
from thyrofed.query import SiteView, Update
from thyrofed.systems.classifier.crops import pictures_of
from thyrofed.systems.classifier.pace import Pace
from thyrofed.systems.classifier.settings import Options, PacedTraining, PrivateTraining
from thyrofed.training.hardware import best_hardware
from thyrofed.training.loop import same_bits, seed_of, seeded, turn
from thyrofed.training.pictures import Pictures

Network = TypeVar("Network", ScanNetwork, RegionNetwork)


class Holder(ABC, Generic[Network]):
    def __init__(self, options: Options, training: PacedTraining | PrivateTraining, seed: int) -> None:
        self._options, self._training, self._seed = options, training, seed
        self._hardware = best_hardware()

    @cached_property
    def start(self) -> tuple[Weights, dict[str, dict[str, list[int]]]]:
        """On the coordinator: the first weights, and the names and shapes of the tensors in each vector."""
        with same_bits(self._seed):
            flats = self._first_network().flats()
        weights = {part: Blob(flat.read()) for part, flat in flats.items()}
        return weights, {part: flat.shapes for part, flat in flats.items()}

    @property
    def layout(self) -> dict[str, dict[str, list[int]]]:
        return {part: flat.shapes for part, flat in self._flats.items()}

    def train(self, weights: Weights, number: int, site: SiteView, share: float = 1.0) -> Update:
        """`share` is the site's, of all the training patients."""
        training = self._training
        if isinstance(training, PrivateTraining) != (site.mechanism is not None):
            raise ThyrofedError("A round must be private if, and only if, its study is.")
        with seeded(seed_of(self._seed, site.name, number)):
            self._load(weights)
            self._flats["trained"].release()
            if isinstance(training, PrivateTraining):
                self._private_round(training, number, weights, site)
                weight, loss = site.declared_patients, 0.0
            else:
                pace = Pace(training.alone() if share == 1 else training, site, share)
                weight, loss = len(site.cases), self._plain_round(pace, number, weights)
            change = self._flats["trained"].read()
        change -= weights["trained"].array
        return Update(change, weight, loss)

    def copy_with(self, weights: Weights) -> Network:
        with turn:
            self._load(weights)
            return deepcopy(self._network)

    @abstractmethod
    def score(self, weights: Weights, site: SiteView) -> NDArray[np.float64]: ...

    @abstractmethod
    def predict(self, weights: Weights, cases: Sequence[Sequence[Scan]]) -> NDArray[np.float64]: ...

    @abstractmethod
    def _build(self, *, pretrained: bool) -> Network: ...

    @abstractmethod
    def _first_network(self) -> Network: ...

    @abstractmethod
    def _plain_round(self, pace: Pace, number: int, weights: Weights) -> float:
        """Train the loaded network, and return the mean loss."""

    def _private_round(
        self, training: PrivateTraining, number: int, weights: Weights, site: SiteView
    ) -> None:
        raise NotImplementedError

    def _pictures(self, site: SiteView) -> Pictures:
        def cut() -> Pictures:
            return pictures_of([case.scans for case in site.cases], self._options)

        return site.keep(self._options, cut, across_runs=True)

    def _load(self, weights: Weights) -> None:
        for part, flat in self._flats.items():
            flat.load(weights[part])

    @cached_property
    def _network(self) -> Network:
        with seeded(self._seed):
            return self._build(pretrained=False).to(self._hardware.device, memory_format=torch.channels_last)  # type: ignore[call-overload, no-any-return]

    @cached_property
    def _flats(self) -> dict[str, FlatTensors]:
        return self._network.flats()
