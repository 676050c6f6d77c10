import numpy as np
import pytest

from thyrofed.stats.normal import Z
from thyrofed.systems.edlc_tn.moments import estimate, moments

VALUES = np.column_stack([np.ones(40), np.random.default_rng(0).uniform(0.3, 0.7, 40)])


def mean(totals):
    return totals[1] / totals[0]


def test_a_mean_gets_its_usual_interval():
    value, (low, high) = estimate(mean, moments(VALUES, np.arange(40)))
    assert value == pytest.approx(VALUES[:, 1].mean())
    assert (high - low) / 2 == pytest.approx(Z * VALUES[:, 1].std(ddof=1) / 40**0.5)


def test_copies_of_a_patients_image_do_not_narrow_the_interval():
    copied = estimate(mean, moments(VALUES.repeat(3, axis=0), np.arange(40).repeat(3)))
    assert copied[1] == pytest.approx(estimate(mean, moments(VALUES, np.arange(40)))[1])


def test_sites_add_up():
    parts = moments(VALUES[:10], np.arange(10) // 2) + moments(VALUES[10:], np.arange(30) // 2)
    assert parts == pytest.approx(moments(VALUES, np.arange(40) // 2))


def test_what_cannot_be_known_is_none():
    assert estimate(mean, moments(VALUES[:0], np.arange(0))) == (None, None)
    assert estimate(mean, moments(VALUES, np.zeros(40, int)))[1] is None
    assert estimate(mean, moments(np.ones((9, 2)), np.arange(9))) == (1, None)
