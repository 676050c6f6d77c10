"""Training and scoring with `pooling: regions`: a small head on maps that a site computes once."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import expit
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from thyrofed.blobs import Blob
from thyrofed.cases import Scan
from thyrofed.federation import Weights
from thyrofed.lasting import lasting
from thyrofed.networks.regions import RegionNetwork
from thyrofed.query import SiteView
from thyrofed.systems.classifier.crops import pictures_of
from thyrofed.systems.classifier.holder import Holder
from thyrofed.systems.classifier.pace import Pace
from thyrofed.systems.classifier.speckle import speckle_scans
from thyrofed.systems.nodules.memory import Memory
from thyrofed.training.augment import centre
from thyrofed.training.loop import cosine, optimise, turn
from thyrofed.training.pictures import Pictures

SPECKLE_SCANS = 32
POOLED_RATE = 0.009
SCORED_TOGETHER = 32


class RegionLearner(Holder[RegionNetwork]):
    def score(self, weights: Weights, site: SiteView) -> NDArray[np.float64]:
        return self._probabilities(weights, self._pictures(site), self._named(site), self._memory)

    def predict(self, weights: Weights, cases: Sequence[Sequence[Scan]]) -> NDArray[np.float64]:
        pictures = pictures_of(cases, self._options)
        return self._probabilities(weights, pictures, list(map(Blob, pictures.pixels)), Memory(0))

    def _plain_round(self, pace: Pace, number: int, weights: Weights) -> float:
        head, cases, named = self._network.head, self._pictures(pace.site).cases, self._named(pace.site)
        truth = torch.from_numpy(pace.site.labels[cases]).float()

        def loss_of(batch: NDArray[np.intp]) -> Tensor:
            logits = head.train()(self._maps(weights, [named[at] for at in batch], self._memory))
            return binary_cross_entropy_with_logits(logits, truth[batch, None].to(logits).expand_as(logits))

        return optimise(
            [(list(head.parameters()), pace.rate(pace.training.head_rate, POOLED_RATE))],
            pace.batches(cases, number, self._seed),
            loss_of,
            schedule=cosine(number, pace.training.rounds),
            hardware=self._hardware,
            flat=self._flats["trained"],
        )

    @torch.no_grad()
    def _probabilities(
        self, weights: Weights, pictures: Pictures, named: Sequence[Blob], memory: Memory
    ) -> NDArray[np.float64]:
        logits = np.empty(len(named))
        with turn:
            self._load(weights)
            for start in range(0, len(named), SCORED_TOGETHER):
                part = slice(start, start + SCORED_TOGETHER)
                logits[part] = (
                    self._network.head.eval()(self._maps(weights, named[part], memory)).mean(1).cpu()
                )
        return expit(pictures.mean_by_case(logits))

    def _maps(self, weights: Weights, named: Sequence[Blob], memory: Memory) -> Tensor:
        """One picture at a time and in float32, so that no bit depends on what was remembered."""
        device = self._hardware.device

        def compute(new: Sequence[Blob]) -> list[Tensor]:
            images = (centre(torch.from_numpy(x.array[None]).to(device), self._options.size) for x in new)
            with torch.no_grad(), torch.autocast(device.type, enabled=False):
                return [self._network.maps(image)[0].cpu() for image in images]

        return torch.stack(memory.each((self._options, weights["frozen"].digest), named, compute)).to(device)

    def _named(self, site: SiteView) -> list[Blob]:
        """The pictures by their content, so that the pooled arm finds the maps that the sites computed."""
        return site.keep((self._options, Blob), lambda: list(map(Blob, self._pictures(site).pixels)))

    @property
    def _memory(self) -> Memory:
        return lasting((), RegionLearner, lambda: self._own_memory)

    @cached_property
    def _own_memory(self) -> Memory:
        return Memory()

    def _build(self, *, pretrained: bool) -> RegionNetwork:
        return RegionNetwork(self._options.network, self._options.size, pretrained=pretrained)

    def _first_network(self) -> RegionNetwork:
        pictures = pictures_of([[scan] for scan in speckle_scans(SPECKLE_SCANS)], self._options)
        network = self._build(pretrained=self._options.pretrained)
        network.whiten_on(centre(torch.from_numpy(pictures.pixels), pictures.size).split(4))
        return network
