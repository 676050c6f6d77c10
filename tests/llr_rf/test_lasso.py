import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from tests.llr_rf.bench import Bench, cases_of
from thyrofed.systems.llr_rf.derivatives import Derivatives
from thyrofed.systems.llr_rf.lasso import SMALLEST_PENALTY, select
from thyrofed.systems.llr_rf.regressions import lasso_logistic


def reference(x, y, penalty, tol=1e-9):
    settings = {"l1_ratio": 1, "solver": "saga", "tol": tol, "max_iter": 20_000, "random_state": 0}
    return LogisticRegression(C=1 / (penalty * len(y)), **settings).fit(x, y)


@pytest.fixture(scope="module")
def selection(bench):
    return bench.complete(select(bench.regression, bench.survey.prevalence, 12, 0.5))


def test_coefficients_equal_scikit_learns_on_the_pooled_rows(bench, selection):
    (ours,) = bench.complete(lasso_logistic(bench.regression, selection))["coefficients"].array
    theirs = reference(bench.x, bench.y, selection.penalty)
    np.testing.assert_allclose(ours, [*theirs.intercept_, *theirs.coef_[0]], atol=1e-5)
    assert 0 < np.count_nonzero(ours[1:]) < len(ours) - 1


def test_the_penalty_is_the_one_that_plain_cross_validation_gives(bench, selection):
    x, y, folds = bench.x, bench.y, bench.repeats.places(bench.view)[0]
    grid = np.abs(x.T @ (y - y.mean())).max() / len(y) * np.geomspace(1, SMALLEST_PENALTY, 12)

    def held_out_loss(penalty, out):
        return log_loss(y[out], reference(x[~out], y[~out], penalty, 1e-4).predict_proba(x[out]))

    losses = np.array([[held_out_loss(penalty, folds == fold) for fold in range(10)] for penalty in grid])
    means = np.average(losses, axis=1, weights=np.bincount(folds))
    limit = means.min() + losses[means.argmin()].std(ddof=1) / np.sqrt(10)
    assert selection.penalty == pytest.approx(grid[means <= limit][0], rel=1e-5)
    assert selection.penalty > grid[means.argmin()]


def test_signal_is_kept_and_noise_is_not_in_few_round_trips():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 6)).round(2)
    y = rng.random(500) < 1 / (1 + np.exp(-1.5 * x[:, :3].sum(axis=1)))
    cases = cases_of(
        dict(zip("abcdef", row, strict=True), malignant=int(z)) for row, z in zip(x, y, strict=True)
    )
    found = Bench({"a": cases[:300], "b": cases[300:]}, repeats=20, features=list("abcdef"))
    assert found.complete(select(found.regression, y.mean(), 20, 0.5)).kept == ("a", "b", "c")
    assert sum(isinstance(query, Derivatives) for query in found.fed.asked) <= 13
