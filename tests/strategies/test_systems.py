"""A strategy reaches the first stage of each system that trains by rounds."""

import numpy as np
import pytest

from tests.classifier import bench as classifier_bench
from tests.plain_federation import PlainFederation
from tests.ptc_mas import bench as ptc_mas_bench
from thyrofed.cases import Case, CtScan
from thyrofed.layout import lengths_of
from thyrofed.strategies.fedavg import FedAvg
from thyrofed.strategies.fedprox import FedProx
from thyrofed.strategies.local import train_round
from thyrofed.study import Study
from thyrofed.systems import system_for
from thyrofed_client.cohort import load_cohort
from thyrofed_client.site import load_site
from thyrofed_sim.phantoms.slides import LABORATORIES, Laboratory, write_laboratory


class Reached(Exception):
    pass


class FirstRound(PlainFederation):
    def train(self, stage):
        query = stage.query(stage.start, 0)
        (view,) = self._able(query)
        raise Reached(
            stage, *(train_round(query, view, x, None, {})[0] for x in (FedAvg(), FedProx(mu=1000)))
        )


def classifier(_):
    return classifier_bench.classifier(training={"epochs": 3}), classifier_bench.cases(20)


def regions(_):
    options = {"input": "image", "pooling": "regions"}
    return classifier_bench.classifier(options, {"epochs": 3}), classifier_bench.cases(20)


def ptc_mas(_):
    system = ptc_mas_bench.ptc_mas(training={"detector": {"epochs": 6}}, target="lnm")
    return system, ptc_mas_bench.cases(12)


def dvt(_):
    options = {"network": "test_vit", "pretrained": False, "depth": 1, "size": [32, 64]}
    pixels = np.random.default_rng(0).integers(256, size=(8, 224, 224), dtype=np.uint8)
    scan = CtScan(pixels, np.arange(8.0) * 5, range(2, 5))
    system = system_for(Study(name="a", system="dvt", options=options, training={"epochs": 8}))
    return system, [Case(str(n), str(n), "train", {"malignant": bool(n % 2)}, ct=scan) for n in range(6)]


def frozen_triage(folder):
    stains = LABORATORIES["east"]
    write_laboratory(folder, "east", Laboratory(stains.haematoxylin, stains.eosin, (6, 0, 0)), 384)
    system = system_for(Study(name="a", system="frozen-triage", training={"steps": 10, "patch_px": 64}))
    return system, load_cohort(load_site(folder / "sites" / "east.yaml"), "slides").cases


@pytest.mark.parametrize("make", [classifier, regions, ptc_mas, dvt, frozen_triage])
def test_a_strong_pull_keeps_a_site_near_the_shared_weights(make, tmp_path):
    system, cases = make(tmp_path)
    with pytest.raises(Reached) as reached:
        system.run(FirstRound(system, {"a": cases}))
    stage, plain, pulled = reached.value.args
    assert sum(lengths_of(stage.layout)) == len(plain.change)
    assert np.abs(pulled.change).mean() < 0.7 * np.abs(plain.change).mean()
