import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from tests.scored_sites import draw
from thyrofed.evaluation.figures import bin_sums
from thyrofed.stats.calibration import intercept_and_slope, net_benefit


def fit(scores, labels):
    slope = LogisticRegression(C=1e12, tol=1e-10).fit(logit(scores)[:, None], labels).coef_[0, 0]
    return brentq(lambda a: (expit(a + logit(scores)) - labels).sum(), -40, 40), slope


@pytest.mark.parametrize("how", [{}, {"scale": 2.5}, {"scale": 0.05, "shift": 11}, {"prevalence": 0.05}])
def test_the_fits_are_those_of_a_logistic_regression(how):
    (scores, _), labels, patients = draw(np.random.default_rng(0), 300, **how)
    intercept, slope = intercept_and_slope(scores, labels, patients)
    assert (intercept[0], slope[0]) == pytest.approx(fit(scores, labels), rel=1e-3)


def test_the_errors_are_those_of_leaving_out_each_patient():
    (scores, _), labels, patients = draw(np.random.default_rng(1), 200, images=6)
    without = np.array([fit(scores[patients != each], labels[patients != each]) for each in range(200)])
    errors = [error for _, error in intercept_and_slope(scores, labels, patients)]
    assert errors == pytest.approx(without.std(axis=0) * np.sqrt(199), rel=0.05)
    assert intercept_and_slope(scores, labels, np.arange(len(scores)))[1][1] < 0.75 * errors[1]


def test_what_cannot_be_fitted_is_undefined():
    labels, patients = np.arange(10) > 4, np.arange(10)
    for scores in (np.linspace(0, 1, 10), np.full(10, 0.3)):
        intercept, slope = intercept_and_slope(scores, labels, patients)
        assert (np.isfinite(intercept).all(), slope) == (True, None)
    assert intercept_and_slope(np.linspace(0, 1, 10), np.arange(10) == 4, patients) == (None, None)


def test_net_benefit_is_exact_at_the_edges_of_the_bins():
    (scores, _), labels, _ = draw(np.random.default_rng(0), 500)
    edges = np.array([0.2, 0.5, 0.7])
    plain = [((scores >= t) & labels).mean() - ((scores >= t) & ~labels).mean() * t / (1 - t) for t in edges]
    assert net_benefit(bin_sums(scores, labels, edges), edges) == pytest.approx(plain)
