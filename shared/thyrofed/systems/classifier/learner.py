"""The classifier's work in torch: the starting weights, a site's round, and scores."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import expit
from torch import Tensor

from thyrofed.cases import Scan
from thyrofed.federation import Weights
from thyrofed.networks.scan_network import ScanNetwork
from thyrofed.query import SiteView
from thyrofed.study import Study
from thyrofed.systems.classifier.crops import pictures_of
from thyrofed.systems.classifier.holder import Holder
from thyrofed.systems.classifier.pace import Pace
from thyrofed.systems.classifier.region_learner import RegionLearner
from thyrofed.systems.classifier.settings import Options, PacedTraining, PrivateTraining, resolve
from thyrofed.systems.classifier.speckle import speckle_scans
from thyrofed.training.augment import centre
from thyrofed.training.inference import features_of
from thyrofed.training.loop import cosine, optimise, turn
from thyrofed.training.pictures import Pictures
from thyrofed.training.plain import head_loss, network_loss

SPECKLE_SCANS = 128
HEAD_RATE = 0.03
# BatchNorm makes a network indifferent to the scale of its weights, and so able to take long steps.
RATE_WITH_BATCH_NORM, RATE_OTHERWISE = 1.15e-3, 1.15e-5  # of pooled training


class Learner(Holder[ScanNetwork]):
    def score(self, weights: Weights, site: SiteView) -> NDArray[np.float64]:
        with turn:
            self._load(weights)
            return self._probabilities(self._pictures(site), self._features(weights, site))

    def predict(self, weights: Weights, cases: Sequence[Sequence[Scan]]) -> NDArray[np.float64]:
        pictures = pictures_of(cases, self._options)
        with turn:
            self._load(weights)
            return self._probabilities(pictures, features_of(self._network, pictures))

    def _plain_round(self, pace: Pace, number: int, weights: Weights) -> float:
        site, training = pace.site, pace.training
        network, pictures = self._network, self._pictures(site)
        if network.fine_tuned:
            loss_of = network_loss(network.train(), pictures, site.labels)
        else:
            loss_of = head_loss(network.head, self._features(weights, site), pictures, site.labels)
        long_steps = network.has_batch_norm or not self._options.pretrained
        rate = pace.rate(training.rate, RATE_WITH_BATCH_NORM if long_steps else RATE_OTHERWISE)
        return optimise(
            [(network.tuned_parameters(), rate), ([network.head], training.head_rate or HEAD_RATE)],
            pace.batches(pictures.cases, number, self._seed),
            loss_of,
            schedule=cosine(number, training.rounds),
            hardware=self._hardware,
            flat=self._flats["trained"],
        )

    def _private_round(
        self, training: PrivateTraining, number: int, weights: Weights, site: SiteView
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
            schedule=cosine(number, training.rounds),
        )

    def _features(self, weights: Weights, site: SiteView) -> Tensor:
        def compute() -> Tensor:
            return features_of(self._network, self._pictures(site))

        return (
            compute()
            if self._network.fine_tuned
            else site.keep((self._options, weights["frozen"].digest), compute, across_runs=True)
        )

    def _probabilities(self, pictures: Pictures, features: Tensor) -> NDArray[np.float64]:
        logits = (features @ self._network.head.detach().cpu()).mean(1).double().numpy()
        return expit(pictures.mean_by_case(logits))

    def _first_network(self) -> ScanNetwork:
        pictures = pictures_of([[scan] for scan in speckle_scans(SPECKLE_SCANS)], self._options)
        images, radii = (
            centre(torch.from_numpy(pictures.pixels), pictures.size),
            torch.from_numpy(pictures.radii),
        )
        network = self._build(pretrained=self._options.pretrained).train()
        network.standardise_on(zip(images.split(16), radii.split(16), strict=True))
        return network

    def _build(self, *, pretrained: bool) -> ScanNetwork:
        return ScanNetwork(
            self._options.network,
            self._options.size,
            over_nodule=self._options.pooling == "nodule",
            fine_tune=self._training.fine_tune,
            fixed_statistics=isinstance(self._training, PrivateTraining),
            pretrained=pretrained,
        )


@lru_cache(maxsize=1)
def _shared(
    options: Options, training: PacedTraining | PrivateTraining, seed: int
) -> Learner | RegionLearner:
    return (RegionLearner if options.pooling == "regions" else Learner)(options, training, seed)


def learner_for(study: Study) -> Learner | RegionLearner:
    """One for all the sites and arms of a study in this process."""
    with turn:
        return _shared(*resolve(study), study.seed)
