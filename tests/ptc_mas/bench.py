"""Tiny scans with one dark rectangle each, whose label is whether it is large."""

import numpy as np

from thyrofed.cases import Case, Nodule, Scan
from thyrofed.query import SiteView
from thyrofed.study import Study
from thyrofed.systems import system_for

TINY = {
    "pretrained": False,
    "networks": ["test_resnet", "test_nfnet"],
    "size": 32,
    "field_mm": 16,
    "folds": 0,
    "compare_crops": [],
    "detector": {"network": "test_resnet", "size": 64, "width": 16},
}
BRIEF = {"rounds": 1, "detector": {"rounds": 1}}


def ptc_mas(options=None, training=BRIEF, **study):
    return system_for(
        Study(name="t", system="ptc-mas", options=TINY | (options or {}), training=training, **study)
    )


def cases(count, seed=0, split="train", *, labelled=True, annotated=True):
    rng, made = np.random.default_rng(seed), []
    for number in range(count):
        side = rng.integers(14, 40)
        x0, y0 = rng.integers(2, (94 - side, 78 - side))
        pixels = rng.integers(110, 190, (80, 96), np.uint8)
        pixels[y0 : y0 + side, x0 : x0 + side] //= 4
        nodules = (Nodule((x0, y0, x0 + side, y0 + side)),) * annotated
        name, labels = f"{seed}-{split}-{number}", {"lnm": bool(side > 26)} if labelled else {}
        digest = f"{name}-{labelled}-{annotated}"
        made.append(Case(digest, name, split, labels, scans=(Scan(pixels, 0.25, nodules),)))
    return made


def sites(train=20, validation=8, test=8):
    sizes = {"train": train, "validation": validation, "test": test}
    return {
        name: [case for n, split in enumerate(sizes) for case in cases(sizes[split], 10 * seed + n, split)]
        for seed, name in enumerate("ab")
    }


def view(system, own, **rest):
    return SiteView("a", system, own, min_patients=5, declared_patients=len(own), **rest)
