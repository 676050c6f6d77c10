import numpy as np
import pytest
from sklearn.metrics import roc_auc_score, roc_curve

from tests.scored_sites import draw, federation, joined, model
from thyrofed.evaluation import operating_point, validation_auc


@pytest.mark.parametrize("names", ["a", "abc"])
def test_auc_and_threshold_come_from_validation_patients(names):
    rng = np.random.default_rng(0)
    sites = {name: draw(rng, 400, shift=-2) for name in names}
    fed, (scores, labels, _) = federation(sites, "validation"), joined(sites)
    assert validation_auc(fed, model()) == pytest.approx(roc_auc_score(labels, scores[0]), abs=1e-3)
    assert [query.alone for query in fed.asked] == ([True] if len(names) == 1 else [False, False])
    said = scores[0] >= operating_point(fed, model())
    false_rate, true_rate, _ = roc_curve(labels, scores[0])
    assert said[labels].mean() - said[~labels].mean() == pytest.approx(max(true_rate - false_rate), abs=0.015)
    assert {query.group for query in fed.asked} == {"validation"}


@pytest.mark.parametrize("names", ["a", "abc"])
@pytest.mark.parametrize("how", [{"patients": 4}, {"patients": 50, "prevalence": 1}])
def test_undefined_validation_falls_back(names, how):
    fed = federation({name: draw(np.random.default_rng(0), **how) for name in names}, "validation")
    assert (validation_auc(fed, model()), operating_point(fed, model())) == (None, 0.5)


@pytest.mark.parametrize("names", ["a", "ab"])
def test_a_chosen_threshold_is_never_mistaken_for_the_fallback(names):
    site = np.repeat([[0.2, 0.8]], 10, axis=1), np.arange(20) >= 10, np.arange(20)
    threshold = operating_point(federation(dict.fromkeys(names, site), "validation"), model())
    assert threshold != 0.5
    assert threshold == pytest.approx(0.5)
