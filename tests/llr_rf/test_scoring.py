import numpy as np
from scipy.special import expit
from sklearn.neighbors import KNeighborsClassifier

from thyrofed.blobs import Blob
from thyrofed.design import POOLED
from thyrofed.systems.llr_rf.scoring import Fitted, is_abnormal, scores_at, unseen_scores


def test_nearest_neighbours_equal_scikit_learns_and_the_model_holds_no_row(bench):
    fitted = Fitted(kind="nearest-neighbours", encoding=bench.encoding, repeats=bench.repeats, home=POOLED)
    theirs = KNeighborsClassifier(9).fit(bench.x[bench.first], bench.y[bench.first]).predict_proba(bench.x)
    assert np.isclose(scores_at(bench.view, fitted.model({}))[0], theirs[:, 1]).mean() > 0.99  # but for ties


def test_a_training_row_is_scored_only_by_repeats_that_left_it_out(bench):
    coefficients = np.zeros((2, bench.x.shape[1] + 1))
    coefficients[:, 0] = 30, -30
    fitted = Fitted(kind="ridge-logistic", encoding=bench.encoding, repeats=bench.repeats)
    scores = unseen_scores(bench.view, fitted.model({"coefficients": Blob(coefficients)}), training=True)
    first, second = bench.repeats.fitting(bench.view, [1, 2])
    np.testing.assert_allclose(
        scores, np.select([first & second, first, second], [np.nan, 0, 1], 0.5), atol=1e-9
    )


def test_abnormal_means_a_pearson_residual_over_two(bench):
    coefficients = np.linspace(-1, 1, bench.x.shape[1] + 1)
    model = Fitted(kind="logistic", encoding=bench.encoding).model({"plain": Blob(coefficients[None])})
    risks = expit(coefficients[0] + bench.x @ coefficients[1:])
    residuals = (bench.y - risks) / np.sqrt(risks * (1 - risks))
    np.testing.assert_array_equal(is_abnormal(model, bench.table, bench.y), np.abs(residuals) > 2)
