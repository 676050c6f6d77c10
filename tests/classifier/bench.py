"""Tiny scans in which a dark nodule is malignant, and a tiny network that can learn it."""

import numpy as np

from thyrofed.cases import Case, Nodule, Scan
from thyrofed.query import SiteView
from thyrofed.study import Study
from thyrofed.systems import system_for

PRIVACY = {"epsilon": 8}


def classifier(options=(), training=(), **keys):
    options = {"network": "test_resnet", "pretrained": False, "size": 32} | dict(options)
    return system_for(Study(name="tiny", options=options, training=dict(training), **keys))


def scan(rng, malignant):
    pixels = rng.normal(130, 25, (60, 80))
    x, y = rng.integers(10, 30, 2).tolist()
    pixels[y : y + 20, x : x + 24] += rng.normal(-70 if malignant else 0, 15)
    return Scan(pixels.clip(0, 255).astype(np.uint8), nodules=(Nodule((x, y, x + 24, y + 20)),))


def cases(count, seed=0, split="train", patient=None, scans=1):
    rng = np.random.default_rng(seed)
    return [
        Case(
            digest=f"{seed}-{number}",
            patient=patient or f"{seed}-{number // 2:03}",
            split=split,
            labels={"malignant": (malignant := bool(rng.integers(2)))},
            scans=tuple(scan(rng, malignant) for _ in range(scans)),
        )
        for number in range(count)
    ]


def view(system, own, name="a", declared_patients=20, **keys):
    return SiteView(name, system, own, min_patients=1, declared_patients=declared_patients, **keys)


def first_weights(system):
    return system._learner().start[0]


def answer(system, site, number=0, **weights):
    return system.queries[0](**first_weights(system) | weights, number=number).answer(site)
