import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, norm
from sklearn import metrics

from tests.scored_sites import draw
from thyrofed.stats.proportions import Confusion, confusion_sums, wilson


def confusion(predictions, labels, patients):
    return Confusion.from_sums(confusion_sums(predictions, labels, patients))


@pytest.mark.parametrize(
    ("hits", "size", "published"),
    [(50, 68, (0.612, 0.831)), (78, 86, (0.820, 0.956)), (50, 58, (0.741, 0.934))],
)
def test_table_3_of_the_ptc_mas_paper(hits, size, published):
    found = confusion(np.arange(size) < hits, np.ones(size, bool), np.arange(size)).proportions()
    assert found["sensitivity"][1] == pytest.approx(published, abs=0.001)


@given(st.integers(1, 300), st.floats(0, 1))
def test_wilson_matches_scipy(size, share):
    hits = round(size * share)
    assert wilson(hits / size, size) == pytest.approx(binomtest(hits, size).proportion_ci(method="wilsoncc"))


def test_figures_match_scikit_learn():
    scores, labels, patients = draw(np.random.default_rng(0), 90, images=3)
    said = scores[0] >= 0.5
    found = confusion(said, labels, patients)
    assert {name: share for name, (share, _) in found.proportions().items()} == pytest.approx(
        {
            "sensitivity": metrics.recall_score(labels, said),
            "specificity": metrics.recall_score(~labels, ~said),
            "ppv": metrics.precision_score(labels, said),
            "npv": metrics.precision_score(~labels, ~said),
            "accuracy": metrics.accuracy_score(labels, said),
        }
    )
    assert found.f1 == pytest.approx(metrics.f1_score(labels, said))


@pytest.mark.parametrize("hits", [0, 7, 20])
def test_copies_of_an_image_add_no_certainty(hits):
    patients = np.repeat(np.arange(20), 10)
    found = confusion(patients < hits, np.ones(200, bool), patients).proportions()
    assert found["sensitivity"][1] == pytest.approx(wilson(hits / 20, 20))


def test_intervals_cover_the_truth_with_several_images_a_patient():
    rng, truth, covered = np.random.default_rng(0), norm.cdf(0.75), []
    for _ in range(600):
        scores, labels, patients = draw(rng, 120, images=6)
        low, high = confusion(scores[0] >= 0.5, labels, patients).proportions()["sensitivity"][1]
        covered.append(low <= truth <= high)
    assert 0.94 < np.mean(covered) < 0.99


def test_what_has_no_denominator_is_left_out():
    found = confusion(np.zeros(6, bool), np.zeros(6, bool), np.arange(6))
    assert set(found.proportions()) == {"specificity", "npv", "accuracy"}
    assert found.f1 is None
