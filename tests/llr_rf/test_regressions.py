import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.naive_bayes import CategoricalNB, GaussianNB
from sklearn.svm import SVC

from tests.llr_rf.bench import Bench, cases_of
from thyrofed.systems.llr_rf import regressions
from thyrofed.systems.llr_rf.scoring import Fitted, scores_by_fit


def first_repeat(bench, kind, steps):
    model = Fitted(kind=kind, encoding=bench.encoding, repeats=bench.repeats).model(bench.complete(steps))
    return scores_by_fit(model, bench.table)[0], model.tensors


def fitted(estimator, bench, x):
    return estimator.fit(x[bench.first], bench.y[bench.first])


def test_logistic_coefficients_equal_scikit_learns(bench):
    (ours,) = bench.complete(regressions.logistic(bench.regression))["coefficients"].array
    theirs = LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(bench.x, bench.y)
    np.testing.assert_allclose(ours, [*theirs.intercept_, *theirs.coef_[0]], atol=1e-6)
    own_units = bench.encoding.in_own_units(ours)
    raw = bench.x * bench.encoding.scales + bench.encoding.centres
    np.testing.assert_allclose(
        own_units[0] + raw @ own_units[1:], theirs.decision_function(bench.x), atol=1e-5
    )


@pytest.mark.parametrize(
    ("kind", "fit", "estimator"),
    [
        (
            "ridge-logistic",
            regressions.ridge_logistic,
            LogisticRegression(solver="newton-cholesky", tol=1e-10),
        ),
        ("lda", regressions.lda, LinearDiscriminantAnalysis(solver="lsqr")),
    ],
)
def test_linear_models_equal_scikit_learns(bench, kind, fit, estimator):
    ours, _ = first_repeat(bench, kind, fit(bench.regression))
    np.testing.assert_allclose(
        ours, fitted(estimator, bench, bench.x).predict_proba(bench.x)[:, 1], atol=1e-5
    )


def test_naive_bayes_equals_scikit_learns_two_kinds_together(bench):
    ours, _ = first_repeat(bench, "naive-bayes", regressions.naive_bayes(bench.regression))
    numbers, levels = bench.table.values[:2].T, bench.table.codes[:, 2:]
    logits = [
        logit(fitted(estimator, bench, x).predict_proba(x)[:, 1])
        for estimator, x in ((GaussianNB(), numbers), (CategoricalNB(alpha=2), levels))
    ]
    np.testing.assert_allclose(ours, expit(sum(logits) - logit(bench.y[bench.first].mean())), atol=1e-5)


def test_the_elm_is_least_squares_on_its_random_layer(bench):
    ours, tensors = first_repeat(bench, "elm", regressions.elm(bench.regression, np.random.default_rng(0)))
    layer = tensors["projection"].array
    hidden = expit(layer[0] + bench.x @ layer[1:])
    theirs = 2 * fitted(Ridge(alpha=0.1), bench, hidden).predict(hidden) - 1
    np.testing.assert_allclose(ours, expit(2 * theirs), atol=1e-4)


def test_the_svm_ranks_nearly_as_well_as_the_exact_kernel(bench):
    ours, _ = first_repeat(bench, "svm", regressions.svm(bench.regression, np.random.default_rng(0)))
    theirs = fitted(SVC(C=0.25, gamma=0.071), bench, bench.x).decision_function(bench.x)
    rest = ~bench.first
    assert roc_auc_score(bench.y[rest], ours[rest]) > roc_auc_score(bench.y[rest], theirs[rest]) - 0.01
    assert np.corrcoef(logit(ours), theirs)[0, 1] > 0.95


def test_the_network_reaches_the_loss_of_a_general_optimiser(bench):
    _, tensors = first_repeat(bench, "neural-network", regressions.neural_network(bench.regression))
    x, y, ours = bench.x[bench.first], bench.y[bench.first], tensors["coefficients"].array[0]

    def loss(w):
        logits = w[0] + w[1] * expit(w[2] + x @ w[3:])
        return np.logaddexp(0, np.where(y, -logits, logits)).sum() + 0.1 * w @ w

    assert loss(ours) == pytest.approx(minimize(loss, ours).fun, rel=1e-3)


def test_stepwise_keeps_what_exact_backward_elimination_keeps(bench):
    ours, tensors = first_repeat(bench, "stepwise-logistic", regressions.stepwise_logistic(bench.regression))
    owners = bench.encoding.owners

    def refit(kept):
        x = bench.x[:, np.isin(owners, list(kept))]
        risks = fitted(LogisticRegression(C=1e3, solver="newton-cholesky"), bench, x).predict_proba(x)[:, 1]
        return 2 * log_loss(bench.y[bench.first], risks[bench.first], normalize=False) + 2 * x.shape[1], risks

    kept = set(owners)
    while (best := min([kept, *(kept - {one} for one in kept)], key=lambda k: refit(k)[0])) != kept:
        kept = best
    assert set(owners[tensors["coefficients"].array[0, 1:] != 0]) == kept != set(owners)
    np.testing.assert_allclose(ours, refit(kept)[1], atol=1e-3)


def test_separable_and_repeated_columns_give_finite_models():
    rows = [{"x": n, "y": n, "malignant": int(n > 50)} for n in range(100)]
    found = Bench({"a": cases_of(rows)}, features=["x", "y"])
    for kind in ("stepwise-logistic", "lda", "naive-bayes", "neural-network"):
        scores, _ = first_repeat(found, kind, getattr(regressions, kind.replace("-", "_"))(found.regression))
        assert roc_auc_score(found.y, scores) > 0.99
