import csv
from statistics import NormalDist

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from tests.scored_sites import draw
from thyrofed.stats.auc import exact_areas, youden_edge
from thyrofed.stats.normal import two_sided_p


def obuchowski(scores, labels, patients):
    """The covariance of the models' AUCs, pair by pair and patient by patient."""
    yes, no, everyone = patients[labels], patients[~labels], sorted(set(patients))
    x, y = [], []
    for row in scores:
        wins = (np.sign(row[labels, None] - row[~labels]) + 1) / 2
        x.append([(wins.mean(axis=1)[yes == i] - wins.mean()).sum() for i in everyone])
        y.append([(wins.mean(axis=0)[no == i] - wins.mean()).sum() for i in everyone])
    x, y = np.array(x) / len(yes), np.array(y) / len(no)
    few = [len(set(group)) / (len(set(group)) - 1) for group in (yes, no, everyone)]
    return few[0] * x @ x.T + few[1] * y @ y.T + few[2] * (x @ y.T + y @ x.T)


@given(st.integers(0, 10**6))
def test_tied_and_clustered_scores_match_the_pair_by_pair_reference(seed):
    rng = np.random.default_rng(seed)
    scores, labels, patients = draw(rng, 40, images=4)
    scores, labels = scores.round(1), labels ^ (rng.random(len(labels)) < 0.2)
    first, second = exact_areas(scores, labels, patients)
    covariance = obuchowski(scores, labels, patients)
    assert [first.auc, second.auc] == pytest.approx([roc_auc_score(labels, row) for row in scores])
    assert [first.standard_error**2, second.standard_error**2] == pytest.approx(covariance.diagonal())
    assert second.difference_error**2 == pytest.approx([1, -1] @ covariance @ [1, -1])


def test_asah_gives_the_values_of_proc(real_data):
    rows = list(csv.DictReader((real_data / "tables/asah/aSAH.csv").read_text().splitlines()))
    scores = np.array([[float(row[name]) for row in rows] for name in ("s100b", "wfns", "ndka")])
    labels = np.array([row["outcome"] == "Poor" for row in rows])
    s100b, wfns, ndka = found = exact_areas(scores, labels, np.arange(len(rows)))
    assert [area.auc for area in found] == pytest.approx([0.7313685637, 0.8236788618, 0.6119579946], abs=1e-9)
    variances = [area.standard_error**2 for area in found]
    assert variances == pytest.approx([0.00266868245717, 0.00146991470882, 0.00319081054939], abs=1e-12)
    z = [(area.auc - s100b.auc) / area.difference_error for area in (wfns, ndka)]
    assert z == pytest.approx([2.20898359144, -1.39077002574], abs=1e-9)
    assert two_sided_p(z[0]) == pytest.approx(0.02717578223, abs=1e-9)


def test_intervals_cover_the_truth_only_when_clustered_by_patient():
    rng, truth = np.random.default_rng(0), NormalDist().cdf(1 / 2**0.5)
    covered, naive, rejected = [], [], []
    for _ in range(600):
        scores, labels, patients = draw(rng, 120, images=6, separations=(1, 1))
        first, second = exact_areas(scores, labels, patients)
        covered.append(first.interval[0] <= truth <= first.interval[1])
        rejected.append(two_sided_p((first.auc - second.auc) / second.difference_error) < 0.05)
        low, high = exact_areas(scores[:1], labels, np.arange(len(labels)))[0].interval
        naive.append(low <= truth <= high)
    assert 0.925 < np.mean(covered) < 0.975
    assert 0.025 < np.mean(rejected) < 0.075
    assert np.mean(naive) < 0.85


@pytest.mark.parametrize(("positives", "auc"), [(0, None), (1, 1.0), (8, None)])
def test_too_few_of_a_class_is_undefined(positives, auc):
    (area,) = exact_areas(-np.arange(8.0)[None], np.arange(8) < positives, np.arange(8))
    assert (area.auc, area.interval) == (auc, None)


def test_a_perfect_ranking_of_few_patients_is_not_certain():
    (area,) = exact_areas(np.arange(10.0)[None], np.arange(10) >= 5, np.arange(10))
    assert area.interval == pytest.approx((0.478, 1), abs=1e-3)


def test_youden_edge():
    assert youden_edge(np.array([[5.0, 4, 1, 0], [0, 1, 4, 5]])) == 1
    assert youden_edge(np.array([[0.0, 5], [5, 0]])) is None
    assert youden_edge(np.array([[5.0, 5], [0, 0]])) is None
