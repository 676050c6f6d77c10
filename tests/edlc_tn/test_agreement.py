import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from thyrofed.stats.normal import Z
from thyrofed.systems.edlc_tn.agreement import icc, kappa, pair_values, panel_values
from thyrofed.systems.edlc_tn.moments import estimate, moments


def votes_of(cases, readers, seed=0):
    rng = np.random.default_rng(seed)
    return (rng.random((cases, 1)) < 0.6) ^ (rng.random((cases, readers)) < np.linspace(0.05, 0.25, readers))


def icc_by_anova(table):
    n, k = table.shape
    rows, columns, grand = table.mean(1, keepdims=True), table.mean(0), table.mean()
    error = np.square(table - rows - columns + grand).sum() / ((n - 1) * (k - 1))
    between, bias = k * rows.var(ddof=1), n * columns.var(ddof=1)
    return (between - error) / (between + (k - 1) * error + k * (bias - error) / n)


def test_the_reference_gives_shrout_and_fleiss_their_own_example():
    table = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    assert icc_by_anova(np.array(table)) == pytest.approx(0.29, abs=0.005)


@pytest.mark.parametrize("readers", [2, 3, 5])
def test_icc_from_totals_is_that_of_the_analysis_of_variance(readers):
    votes = votes_of(60, readers)
    assert icc(panel_values(votes).sum(0)) == pytest.approx(icc_by_anova(votes.astype(float)))


def test_kappa_and_its_interval_are_those_of_fleiss_cohen_and_everitt():
    first, second = votes_of(400, 2).T
    value, (low, high) = estimate(kappa, moments(pair_values(first, second), np.arange(400)), -1)
    assert value == pytest.approx(cohen_kappa_score(first, second))
    shares = np.histogram2d(first, second, [[0, 0.5, 1]] * 2)[0] / 400
    rows, columns = shares.sum(1), shares.sum(0)
    chance = rows @ columns
    cells = np.eye(2) - (columns[:, None] + rows) * (1 - value)
    variance = ((shares * cells**2).sum() - (value - chance * (1 - value)) ** 2) / (1 - chance) ** 2 / 399
    assert (high - low) / 2 == pytest.approx(Z * variance**0.5, rel=1e-4)


def test_the_interval_of_the_icc_is_near_the_jackknifes_over_patients():
    votes, patients = votes_of(200, 3).repeat(2, axis=0), np.arange(200).repeat(2)
    _, (low, high) = estimate(icc, moments(panel_values(votes), patients), -1)
    without = [icc_by_anova(votes[patients != one].astype(float)) for one in range(200)]
    assert (high - low) / 2 == pytest.approx(Z * np.sqrt(199 * np.var(without)), rel=0.02)


def test_readers_who_always_say_yes_have_no_kappa_and_no_icc():
    votes, patients = np.ones((20, 2), bool), np.arange(20)
    assert estimate(kappa, moments(pair_values(*votes.T), patients)) == (None, None)
    assert estimate(icc, moments(panel_values(votes), patients)) == (None, None)
