"""`loop`: a site's round that fine-tunes a network on whole images, against that network's bare step."""

import math
from contextlib import suppress
from unittest.mock import Mock

import numpy as np
import timm
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from benchmarks.table.bench import seconds_of, typical
from thyrofed.cases import Case, Scan
from thyrofed.query import SiteView
from thyrofed.study import Study
from thyrofed.systems import system_for
from thyrofed.training.hardware import best_hardware

NETWORK, BATCH = "efficientnet_b0.ra_in1k", 12


def measure(bench):
    images, repeats = (2 * BATCH, 2) if bench.quick else (10 * BATCH, 3)
    options, training = {"input": "image", "network": NETWORK}, {"batch_size": BATCH, "fine_tune": 1}
    system = system_for(Study(name="loop", system="classifier", options=options, training=training))
    screens = np.random.default_rng(0).integers(256, size=(images, 400, 500), dtype=np.uint8)
    cases = [
        Case(str(n), str(n), "train", {"malignant": bool(n % 2)}, scans=(Scan(pixels),))
        for n, pixels in enumerate(screens)
    ]
    site = SiteView("site", system, cases, min_patients=1, declared_patients=images)
    query, shown = first_round(system, images), images * system.training.epochs
    if bench.profile:
        query.answer(site)
        with bench.watching("a round"):
            query.answer(site)
        return
    bare = bare_steps(system.options, math.ceil(shown / BATCH))
    ours, theirs = [], []
    for _ in range(repeats):  # in turns, so that a change in the machine's speed falls on both
        ours.append(seconds_of(lambda: query.answer(site)))
        theirs.append(seconds_of(bare))
    speeds = shown / typical(ours), shown / typical(theirs)
    bench.report("loop", *speeds, "the bare step, same precision", "images a second", more_is_better=True)


def first_round(system, patients):
    """What the coordinator would ask of the site."""
    fed = Mock(sites={"site": patients}, **{"train.side_effect": StopIteration})
    with suppress(StopIteration):
        system.run(fed)
    [stage] = fed.train.call_args.args
    return stage.query(stage.start, 0)


def bare_steps(options, steps):
    hardware = best_hardware()
    placed = {"device": hardware.device, "memory_format": torch.channels_last}
    network = timm.create_model(options.network, pretrained=True, num_classes=1).to(**placed).train()
    optimiser = torch.optim.AdamW(network.parameters(), fused=True)
    batch = torch.randn(BATCH, 3, options.size, options.size).to(**placed)
    labels = (torch.arange(BATCH, device=hardware.device) % 2).float()

    def run():
        for _ in range(steps):
            with hardware.autocast():
                loss = binary_cross_entropy_with_logits(network(batch)[:, 0], labels)
            loss.backward()
            optimiser.step()
            optimiser.zero_grad()
        return loss.item()  # waits for a GPU

    return run
