"""DVT's work in torch: starting weights, a site's rounds, and scores.

A role is "finder", "final", or the name of a comparison. All but the finder are risk networks.
"""

from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from thyrofed.blobs import Blob
from thyrofed.cases import CtScan
from thyrofed.networks.dvt import RiskNetwork, SliceFinder
from thyrofed.networks.flat import FlatTensors
from thyrofed.networks.slice_encoders import Cnn, Encoder, LiteralPatches, Vit
from thyrofed.query import Update
from thyrofed.study import Study
from thyrofed.systems.dvt.settings import CNNS, Options, Training, resolve
from thyrofed.systems.dvt.slices import draw_slices, thyroid_run
from thyrofed.systems.dvt.views import joined_pairs, slices_of
from thyrofed.training.hardware import best_hardware
from thyrofed.training.loop import cosine, optimise, seed_of, seeded, turn

SLICES_AT_A_TIME = 32

Network = SliceFinder | RiskNetwork
Example = tuple[CtScan, range, bool]  # a scan, its thyroid as the finder sees it, and its label
Logits = Callable[[Network, NDArray[np.intp], np.random.Generator], tuple[Tensor, Sequence[bool]]]


def flat_of(network: Network) -> FlatTensors:
    """With BatchNorm's statistics, and without its counters."""
    return FlatTensors({name: x for name, x in network.state_dict().items() if x.is_floating_point()})


class Learner:
    def __init__(self, options: Options, training: Training, seed: int) -> None:
        self._options, self._training, self._seed = options, training, seed
        self._hardware = best_hardware()
        self._networks: dict[str, Network] = {}
        self._flats: dict[str, FlatTensors] = {}

    def start(self, role: str, finder: Blob | None = None) -> Blob:
        """On the coordinator. Given the `finder`, its encoder is taken over: the secondary transfer."""
        with seeded(self._seed):
            from_imagenet = self._options.pretrained and role != "no-transfer" and not finder
            network = self._build(role, pretrained=from_imagenet)
            if finder:
                network.encoder.load_state_dict(self._load("finder", finder).encoder.state_dict())
        return Blob(flat_of(network).read())

    def shapes(self, role: str) -> dict[str, list[int]]:
        return flat_of(self._network(role)).shapes

    def copy_with(self, role: str, weights: Blob) -> Network:
        with turn:
            return deepcopy(self._load(role, weights))

    def train_finder(self, weights: Blob, number: int, site: str, scans: Sequence[CtScan]) -> Update:
        def logits(
            network: Network, batch: NDArray[np.intp], rng: np.random.Generator
        ) -> tuple[Tensor, list[bool]]:
            drawn = [(scans[i], draw_slices(scans[i], self._training.slices_per_scan, rng)) for i in batch]
            pictures = torch.cat([slices_of(scan, numbers, self._options, rng) for scan, numbers in drawn])
            truth = [n in (scan.thyroid or ()) for scan, numbers in drawn for n in numbers.tolist()]
            return network(pictures.to(self._hardware.device)), truth

        return self._round("finder", weights, number, site, len(scans), logits)

    def train_risk(
        self, role: str, weights: Blob, number: int, site: str, cases: Sequence[Example]
    ) -> Update:
        def logits(
            network: Network, batch: NDArray[np.intp], rng: np.random.Generator
        ) -> tuple[Tensor, list[bool]]:
            pairs = [joined_pairs(cases[i][0], cases[i][1], self._options, rng) for i in batch]
            output = network(torch.cat(pairs).to(self._hardware.device), list(map(len, pairs)))
            return output, [cases[i][2] for i in batch]

        return self._round(role, weights, number, site, len(cases), logits)

    @torch.no_grad()
    def find(self, weights: Blob, scan: CtScan) -> range:
        numbers = np.arange(len(scan.pixels))
        with turn:
            network = self._load("finder", weights).eval()
            logits = [
                network(slices_of(scan, part, self._options).to(self._hardware.device))
                for part in np.split(numbers, numbers[SLICES_AT_A_TIME::SLICES_AT_A_TIME])
            ]
        return thyroid_run(torch.cat(logits).cpu().double().numpy(), scan.z_mm)

    @torch.no_grad()
    def risk(self, role: str, weights: Blob, scan: CtScan, run: range) -> float:
        pairs = joined_pairs(scan, run, self._options).to(self._hardware.device)
        with turn:
            return float(self._load(role, weights).eval()(pairs).cpu().double().sigmoid())

    def _round(self, role: str, weights: Blob, number: int, site: str, count: int, logits: Logits) -> Update:
        if not count:
            return Update(np.zeros_like(weights.array), 0, 0)
        training, seed = self._training, seed_of(self._seed, site, number)
        rng, steps = np.random.default_rng(seed), max(count // training.batch_size, 1)
        batches = [b for _ in range(training.epochs) for b in np.array_split(rng.permutation(count), steps)]

        def loss_of(batch: NDArray[np.intp]) -> Tensor:
            output, truth = logits(network, batch, rng)
            return functional.binary_cross_entropy_with_logits(
                output.float(), torch.tensor(truth).to(output.device).float()
            )

        with seeded(seed):
            network = self._load(role, weights).train()
            flat = self._flats[role]
            flat.release()
            loss = optimise(
                [
                    (list(part.parameters()), self._rate(role, name))
                    for name, part in network.named_children()
                ],
                batches,
                loss_of,
                schedule=cosine(number, training.finder_rounds if role == "finder" else training.rounds),
                hardware=self._hardware,
                flat=flat,
            )
            return Update(flat.read() - weights.array, count, loss)

    def _rate(self, role: str, part: str) -> float:
        if role == "finder":
            return self._training.finder_rate
        return self._training.token_rate if part in ("token", "score") else self._training.rate

    def _load(self, role: str, weights: Blob) -> Network:
        network = self._network(role)
        self._flats[role].load(weights)
        return network

    def _network(self, role: str) -> Network:
        if role not in self._flats:
            with seeded(self._seed):
                self._networks.setdefault(role, self._build(role, pretrained=False).to(self._hardware.device))
                self._flats.setdefault(role, flat_of(self._networks[role]))
        return self._networks[role]

    def _build(self, role: str, *, pretrained: bool) -> Network:
        options = self._options
        if role in CNNS:
            return RiskNetwork(
                Cnn(CNNS[role], pretrained=pretrained), "lstm" if role == "cnn-lstm" else "none"
            )
        encoder: Encoder = (
            LiteralPatches(options.size)
            if options.patching == "literal"
            else Vit(options.network, options.size, options.depth, pretrained=pretrained)
        )
        return SliceFinder(encoder) if role == "finder" else RiskNetwork(encoder, "transformer")


_shared = lru_cache(maxsize=1)(Learner)


def learner_for(study: Study) -> Learner:
    """One for all the sites and arms of a study in this process."""
    with turn:
        return _shared(*resolve(study), study.seed)
