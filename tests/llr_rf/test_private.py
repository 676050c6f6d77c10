from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from tests.llr_rf.bench import cases_of, skewed_sites, system_with
from tests.plain_federation import PlainFederation
from thyrofed.query import SiteView
from thyrofed.systems.llr_rf.private import ClippedGradient
from thyrofed_sim.phantoms.features import nodule_rows


@pytest.fixture(scope="module")
def private():
    system, sites = system_with(privacy={"epsilon": 3}), skewed_sites(300)
    fed = PlainFederation(system, sites)
    outcome = system.run(fed)
    system.describe(fed, outcome)
    return system, fed, outcome, sites["b"]


def test_training_patients_answer_only_the_declared_gradients(private):
    system, fed, _, _ = private
    ((name, (_, count)),) = system.mechanisms(100).items()
    assert [query.name for query in fed.asked if query.group in ("train", "all")] == [name] * count
    assert {type(query) for query in fed.asked} <= set(system.queries)


@pytest.mark.parametrize("size", ["9e11", "12 mm", "3"])
def test_one_patient_with_many_wild_rows_moves_the_sum_by_at_most_the_sensitivity(private, size):
    system, fed, _, cases = private
    query = [query for query in fed.asked if isinstance(query, ClippedGradient)][-1]
    wild = replace(cases[0], patient="new", labels={"malignant": True}, values={"size": size, "age": "90"})
    for others in (cases, []):
        without, plus = (
            query.answer(SiteView("b", system, c, 5, 9)) for c in (others, others + [wild] * 200)
        )
        assert np.linalg.norm(plus - without) == pytest.approx(query.sensitivity(system))


def test_without_noise_the_few_steps_give_a_good_and_calibrated_model(private):
    system, _, outcome, _ = private
    view = SiteView("new", system, cases_of(nodule_rows(1500, 0.5, 9)), 5, 0)
    scores = system.score(outcome.model, view)
    assert roc_auc_score(view.labels, scores) > 0.85
    assert scores.mean() == pytest.approx(view.labels.mean(), abs=0.04)
