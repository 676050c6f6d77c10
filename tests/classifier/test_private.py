"""The promises of DP-SGD, checked on what a site's query really returns."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from pydantic import ValidationError

from tests.classifier.bench import PRIVACY, answer, cases, classifier, first_weights, view
from thyrofed.blobs import Blob
from thyrofed.errors import ThyrofedError
from thyrofed.query import Mechanism
from thyrofed.systems.classifier.queries import PrivateRound, TrainingRound
from thyrofed_client.accounting import calibrate

CLIP, DECLARED = 0.01, 20
both_recipes = pytest.mark.parametrize("fine_tune", [0, 1])


def private(fine_tune, **training):
    """At these rates a step is minus the noised sum, over the clip and the expected number of patients."""
    training = {"fine_tune": fine_tune, "clip": CLIP, "rate": 1, "head_rate": 1} | training
    return classifier(training=training, privacy=PRIVACY)


def released_sum(system, own, noise=0.0, mechanism=Mechanism(), **weights):  # noqa: B008
    site = view(system, own, declared_patients=DECLARED, mechanism=mechanism, noise_multiplier=noise)
    return -answer(system, site, **weights).change.astype(float) * CLIP * DECLARED * mechanism.sample_rate


def with_a_head(system):
    """A head of zeros passes no gradient to the layers below."""
    trained = first_weights(system)["trained"].array
    return Blob(trained + np.random.default_rng(0).normal(0, 0.02, trained.shape).astype(np.float32))


@both_recipes
def test_a_patient_with_50_images_moves_the_sum_by_at_most_the_clip(fine_tune):
    system, others = private(fine_tune), cases(12)
    many = [replace(case, labels={"malignant": True}) for case in cases(25, 1, patient="0-002b", scans=2)]
    sums = [released_sum(system, own, trained=with_a_head(system)) for own in (others, many + others)]
    assert np.linalg.norm(sums[0] - sums[1]) == pytest.approx(CLIP, rel=2e-3)  # clipped, so exactly at it


@both_recipes
@pytest.mark.parametrize("count", [0, 6])
def test_the_measured_noise_is_what_the_accountant_was_told(fine_tune, count):
    system, own = private(fine_tune, steps=1), cases(count)
    plan = system.mechanisms(DECLARED)
    noise = calibrate(list(plan.values()), 8, 1e-5)
    mechanism, _ = plan[PrivateRound.name]
    exact = released_sum(system, own)
    draws = []
    while sum(map(len, draws)) < 8000:
        draws.append(released_sum(system, own, noise, mechanism) - exact)
    assert np.std(draws) == pytest.approx(noise * CLIP, rel=0.05)
    assert abs(np.mean(draws)) < 0.07 * noise * CLIP


def test_it_takes_the_steps_and_samples_at_the_rate_that_were_charged():
    system = private(0, rounds=10_000, head_rate=1e-3)  # so the rate is constant, and each gradient too
    (case,) = cases(1)
    twins = [replace(case, patient=str(number)) for number in range(10)]
    drawn = np.linalg.norm(released_sum(system, twins, mechanism=Mechanism(400, 0.25))) / CLIP / 1e-3
    assert drawn == pytest.approx(10 * 400 * 0.25, abs=6 * np.sqrt(4000 * 0.25 * 0.75))
    noise = [released_sum(system, [], 1.0, Mechanism(9, 0.01)) for _ in range(60)]
    assert np.std(noise) == pytest.approx(3 * CLIP * 1e-3, rel=0.08)


def test_two_runs_with_one_seed_draw_different_noise():
    system, draws = private(0), []
    for _ in range(2):
        torch.manual_seed(0)
        draws.append(released_sum(system, cases(4), noise=1.0))
    assert np.linalg.norm(draws[0] - draws[1]) > 3 * CLIP


@both_recipes
def test_weights_that_give_nan_release_only_noise(fine_tune):
    system = private(fine_tune)
    poison = Blob(np.full_like(first_weights(system)["frozen"].array, np.nan))
    assert not released_sum(system, cases(6), frozen=poison).any()


def test_nothing_but_the_change_depends_on_the_patients():
    system = private(1)
    update = answer(system, view(system, cases(6), declared_patients=33, mechanism=Mechanism()))
    assert (update.weight, update.loss, update.state) == (33, 0, {})
    learner = system._learner()
    assert not any("running" in name for name in learner.layout["trained"])
    assert np.array_equal(learner._flats["frozen"].read(), first_weights(system)["frozen"].array)


def test_a_query_chooses_neither_its_cost_nor_its_patients():
    system = private(0, steps=4, rounds=7, batch_size=50)
    assert system.queries == (PrivateRound,)
    assert system.mechanisms(200) == {PrivateRound.name: (Mechanism(4, 0.25), 7)}
    assert system.mechanisms(20)[PrivateRound.name][0].sample_rate == 1
    with pytest.raises(ValidationError):
        PrivateRound(**first_weights(system), number=0, group="all")
    for kind in (PrivateRound, TrainingRound):
        with pytest.raises(ThyrofedError, match="must be private"):
            kind(**first_weights(system), number=0).answer(view(system, cases(4)))
