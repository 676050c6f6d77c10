"""The classifier's work in torch: the starting weights, a site's round, and scores."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import expit
from torch import Tensor

from thyrofed.blobs import Blob
from thyrofed.cases import Scan
from thyrofed.errors import ThyrofedError
from thyrofed.federation import Weights
from thyrofed.networks.flat import FlatTensors
from thyrofed.networks.scan_network import ScanNetwork
from thyrofed.query import SiteView, Update
from thyrofed.study import Study
from thyrofed.systems.classifier.crops import pictures_of
from thyrofed.systems.classifier.settings import Options, PrivateTraining, Training, resolve
from thyrofed.systems.classifier.speckle import speckle_scans
from thyrofed.training.augment import centre
from thyrofed.training.hardware import best_hardware
from thyrofed.training.inference import features_of
from thyrofed.training.loop import Schedule, cosine, optimise, seed_of, seeded, turn
from thyrofed.training.pictures import Pictures
from thyrofed.training.plain import head_loss, network_loss, shuffled_batches

SPECKLE_SCANS = 128
# BatchNorm makes a network indifferent to the scale of its weights, and so able to take long steps.
RATE_WITH_BATCH_NORM, RATE_OTHERWISE = 2e-3, 2e-5


class Learner:
    def __init__(self, options: Options, training: Training | PrivateTraining, seed: int) -> None:
        self._options, self._training, self._seed = options, training, seed
        self._hardware = best_hardware()
        self._loaded: dict[str, str] = {}  # the digests of the weights that are in the network now

    @cached_property
    def start(self) -> tuple[Weights, dict[str, dict[str, list[int]]]]:
        """On the coordinator: the first weights, and the names and shapes of the tensors in each vector."""
        pictures = pictures_of([[scan] for scan in speckle_scans(SPECKLE_SCANS)], self._options)
        images, radii = (
            centre(torch.from_numpy(pictures.pixels), pictures.size),
            torch.from_numpy(pictures.radii),
        )
        threads = torch.get_num_threads()
        with seeded(self._seed):
            # A resumed run must find the same bits, and the order of a sum follows the number of threads.
            torch.set_num_threads(1)
            try:
                network = self._build(pretrained=self._options.pretrained).train()
                network.standardise_on(zip(images.split(16), radii.split(16), strict=True))
            finally:
                torch.set_num_threads(threads)
        flats = network.flats()
        weights = {part: Blob(flat.read()) for part, flat in flats.items()}
        return weights, {part: flat.shapes for part, flat in flats.items()}

    @property
    def layout(self) -> dict[str, dict[str, list[int]]]:
        return {part: flat.shapes for part, flat in self._flats.items()}

    def train(self, weights: Weights, number: int, site: SiteView) -> Update:
        training, seed = self._training, seed_of(self._seed, site.name, number)
        if isinstance(training, PrivateTraining) != (site.mechanism is not None):
            raise ThyrofedError("A round must be private if, and only if, its study is.")
        schedule = cosine(number, training.rounds)
        with seeded(seed):
            self._load(weights)
            del self._loaded["trained"]
            if isinstance(training, PrivateTraining):
                self._private_round(training, schedule, weights, site)
                weight, loss = site.declared_patients, 0.0
            else:
                weight, loss = len(site.cases), self._plain_round(training, schedule, weights, site, seed)
            change = self._flats["trained"].read()
        change -= weights["trained"].array
        return Update(change, weight, loss)

    def score(self, weights: Weights, site: SiteView) -> NDArray[np.float64]:
        with turn:
            self._load(weights)
            return self._probabilities(self._pictures(site), self._features(weights, site))

    def predict(self, weights: Weights, cases: Sequence[Sequence[Scan]]) -> NDArray[np.float64]:
        pictures = pictures_of(cases, self._options)
        with turn:
            self._load(weights)
            return self._probabilities(pictures, features_of(self._network, pictures))

    def _plain_round(
        self, training: Training, schedule: Schedule, weights: Weights, site: SiteView, seed: int
    ) -> float:
        network, pictures = self._network, self._pictures(site)
        if network.fine_tuned:
            loss_of = network_loss(network.train(), pictures, site.labels)
        else:
            loss_of = head_loss(network.head, self._features(weights, site), pictures, site.labels)
        long_steps = network.has_batch_norm or not self._options.pretrained
        rate = training.rate or (RATE_WITH_BATCH_NORM if long_steps else RATE_OTHERWISE)
        return optimise(
            [(network.tuned_parameters(), rate), ([network.head], training.head_rate)],
            shuffled_batches(
                pictures.cases, epochs=training.epochs, batch_size=training.batch_size, seed=seed
            ),
            loss_of,
            schedule=schedule,
            hardware=self._hardware,
            flat=self._flats["trained"],
        )

    def _private_round(
        self, training: PrivateTraining, schedule: Schedule, weights: Weights, site: SiteView
    ) -> None:
        # Opacus is slow to import, and a study without privacy never needs it.
        from thyrofed.training.patient_losses import PatientLosses
        from thyrofed.training.private import train_privately

        assert site.mechanism is not None
        network, losses = self._network, PatientLosses(self._pictures(site), site.labels, site.patients)
        train_privately(
            [(network.tuned_parameters(), training.rate), ([network.head], training.head_rate)],
            losses.through(network)
            if network.fine_tuned
            else losses.of_head(network.head, self._features(weights, site)),
            patients=losses.patients,
            declared_patients=site.declared_patients,
            mechanism=site.mechanism,
            noise_multiplier=site.noise_multiplier,
            clip=training.clip,
            schedule=schedule,
        )

    def _pictures(self, site: SiteView) -> Pictures:
        return site.keep(
            self._options, lambda: pictures_of([case.scans for case in site.cases], self._options)
        )

    def _features(self, weights: Weights, site: SiteView) -> Tensor:
        def compute() -> Tensor:
            return features_of(self._network, self._pictures(site))

        return (
            compute()
            if self._network.fine_tuned
            else site.keep((self._options, weights["frozen"].digest), compute)
        )

    def _probabilities(self, pictures: Pictures, features: Tensor) -> NDArray[np.float64]:
        logits = (features @ self._network.head.detach().cpu()).mean(1).double().numpy()
        return expit(pictures.mean_by_case(logits))

    def _load(self, weights: Weights) -> None:
        for part, flat in self._flats.items():
            if self._loaded.pop(part, None) != weights[part].digest:
                flat.write(weights[part].array)
            self._loaded[part] = weights[part].digest

    @cached_property
    def _network(self) -> ScanNetwork:
        with seeded(self._seed):
            return self._build(pretrained=False).to(self._hardware.device, memory_format=torch.channels_last)  # type: ignore[call-overload, no-any-return]

    @cached_property
    def _flats(self) -> dict[str, FlatTensors]:
        return self._network.flats()

    def _build(self, *, pretrained: bool) -> ScanNetwork:
        return ScanNetwork(
            self._options.network,
            self._options.size,
            over_nodule=self._options.pooling == "nodule",
            fine_tune=self._training.fine_tune,
            fixed_statistics=isinstance(self._training, PrivateTraining),
            pretrained=pretrained,
        )


_shared = lru_cache(maxsize=1)(Learner)


def learner_for(study: Study) -> Learner:
    """One for all the sites and arms of a study in this process."""
    with turn:
        return _shared(*resolve(study), study.seed)
