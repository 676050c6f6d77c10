from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from tests.ptc_mas.bench import cases, ptc_mas, view
from thyrofed.blobs import Blob
from thyrofed.errors import ThyrofedError
from thyrofed.query import Mechanism
from thyrofed.systems.nodules import part
from thyrofed.systems.nodules.queries import PrivateFinderRound, PrivateMemberRound
from thyrofed.systems.ptc_mas.anchors import ANCHORS

STEP = {"rounds": 1, "steps": 1, "head_rate": 1}


def private(fine_tune=0):
    step = STEP | {"fine_tune": fine_tune, "rate": 1}
    system = ptc_mas({"networks": "test_resnet"}, step | {"detector": step}, privacy={"epsilon": 8})
    weights = system.finder.network.start | system.members["test_resnet"].network.start
    weights[ANCHORS] = Blob(np.linspace((0.1, 0.1), (0.5, 0.5), 9, dtype=np.float32))
    rounds = (PrivateFinderRound, "detector"), (PrivateMemberRound, "test_resnet")
    return system, [kind(part=name, weights=weights, number=0) for kind, name in rounds]


@pytest.mark.parametrize("fine_tune", [0, 1])
def test_a_patient_with_many_images_adds_one_clipped_gradient_and_changes_nobody_elses(
    fine_tune, monkeypatch
):
    monkeypatch.setattr(part.secrets, "randbits", lambda _: 7)
    system, queries = private(fine_tune)
    others, many = cases(3), [replace(case, patient="!") for case in cases(10, 1)]
    for query in queries:
        assert not any(
            "running" in name for name in system._part(query.part).network.layout[f"{query.part}.trained"]
        )
        without, alone, together = (
            query.answer(replace(view(system, own, mechanism=Mechanism()), declared_patients=10)).change
            for own in (others, many, others + many)
        )
        assert 0 < np.linalg.norm(alone) <= 1.001 / 10
        assert together == pytest.approx(without + alone, abs=1e-5)


def test_a_site_without_cases_for_a_stage_still_sends_noise():
    system, queries = private()
    empty = replace(view(system, [], mechanism=Mechanism(), noise_multiplier=2), declared_patients=10)
    for query in queries:
        update = query.answer(empty)
        assert (update.weight, update.change.std()) == (10, pytest.approx(2 / 10, rel=0.3))


def test_a_private_round_is_never_answered_without_a_mechanism():
    system, queries = private()
    with pytest.raises(ThyrofedError, match="private"):
        queries[0].answer(view(system, cases(5)))


def test_the_budget_covers_every_round_of_every_network():
    system = ptc_mas(
        {"compare_crops": "II"}, {"rounds": 3, "detector": {"rounds": 2}}, privacy={"epsilon": 8}
    )
    times = Counter({name: times for name, (_, times) in system.mechanisms(100).items()})
    assert times == {"box_sizes": 1, "private_finder_round": 2, "private_member_round": 3 * 2 * 2}
