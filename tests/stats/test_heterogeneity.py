import numpy as np
import pytest

from tests.scored_sites import draw
from thyrofed.stats.auc import exact_areas
from thyrofed.stats.heterogeneity import cochran, logit_auc


def test_q_by_hand():
    # Q = (1 + 0 + 1) / 0.5² = 8 on two degrees of freedom.
    assert cochran([(0, 0.5), (1, 0.5), (2, 0.5)]) == pytest.approx((0.75, np.exp(-4)))
    assert cochran([(0, 0.5), (1, 0)]) is None


def test_equal_sites_are_seldom_called_different():
    rng, alarms = np.random.default_rng(0), []
    for _ in range(300):
        sites = [exact_areas(*draw(rng, 80, separations=(1.5,)))[0] for _ in range(4)]
        alarms.append(cochran([logit_auc(site.auc, site.standard_error, 1500) for site in sites])[1] < 0.05)
    assert 0.02 < np.mean(alarms) < 0.09


def test_a_perfect_site_counts_as_one_tie_short_of_it():
    (tied,) = exact_areas(np.array([[*range(20), *range(19, 39)]]), np.arange(40) >= 20, np.arange(40))
    assert logit_auc(1, 0, 400) == pytest.approx(logit_auc(tied.auc, tied.standard_error, 400), rel=0.01)
