from dataclasses import replace

import numpy as np
import pytest

from tests.llr_rf.bench import Bench, cases_of
from thyrofed.federation import TooFewPatients
from thyrofed.systems.llr_rf.repeats import (
    TESTING,
    VALIDATING,
    Repeats,
    bootstrap_weights,
    patient_keys,
    plan_repeats,
)
from thyrofed_sim.phantoms.features import nodule_rows


def test_repeats_are_stratified_60_20_20_by_patient_and_differ(bench):
    places = Repeats(count=20, folds=10).places(bench.view)
    assert (places[0] >= 0).all()
    assert len(np.unique(places, axis=0)) == 21
    for own in places[1:]:
        assert len(set(zip(bench.view.patients, own, strict=True))) == bench.view.patients.max() + 1
        for part, share in ((own >= 0, 0.6), (own == VALIDATING, 0.2), (own == TESTING, 0.2)):
            assert bench.patients(part) / 600 == pytest.approx(share, abs=0.012)
            assert bench.y[part].mean() == pytest.approx(bench.y.mean(), abs=0.04)


def test_bootstrap_weights_are_independent_poisson_draws(bench):
    weights = bootstrap_weights(patient_keys(bench.view), "test", np.arange(400))
    assert [weights.mean(), weights.var()] == pytest.approx([1, 1], abs=0.015)
    assert np.abs(np.corrcoef(weights) - np.eye(400)).max() < 0.25
    assert np.abs(np.corrcoef(weights.T) - np.eye(600)).max() < 0.3


def test_draws_cannot_be_worked_out_from_ids_and_ignore_labels_and_order(bench):
    def keys(cases):
        return patient_keys(replace(bench.view, cases=cases, _kept={}))

    cases, usual = bench.view.cases, patient_keys(bench.view)
    assert (keys([replace(c, values={**c.values, "size": "777"}) for c in cases]) != usual).all()
    assert (keys([replace(c, labels={"malignant": True}) for c in reversed(cases)]) == usual).all()


def test_a_small_cohort_gets_fewer_folds_and_a_tiny_one_is_refused():
    small = Bench({"a": cases_of(nodule_rows(60, 0.5, 0))})
    plan = small.complete(plan_repeats(5, 10, 5))
    assert 3 <= plan.folds < 10
    assert min(small.patients(own == fold) for own in plan.places(small.view) for fold in range(3)) >= 5
    with pytest.raises(TooFewPatients, match="training patients"):
        small.complete(plan_repeats(5, 10, 15))
