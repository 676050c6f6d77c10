from dataclasses import replace

import numpy as np
import pytest

from tests.ptc_mas.bench import cases, ptc_mas, view
from thyrofed.systems.ptc_mas.anchors import BINS, BoxSizes, fit_anchors


def test_one_patient_moves_the_histogram_by_its_sensitivity_at_most():
    system, others = ptc_mas(), cases(6)
    many = [replace(case, patient="x") for case in cases(9, 1)]
    before, after = (BoxSizes().answer(view(system, own)) for own in (others, others + many))
    assert (before.sum(), after.sum()) == pytest.approx((6, 7))
    assert np.linalg.norm(after - before) <= BoxSizes().sensitivity(system)
    assert not BoxSizes().answer(view(system, [])).any()


@pytest.mark.parametrize("noise", [0, 2])
def test_anchors_find_the_clusters_of_sizes(noise):
    histogram = np.random.default_rng(0).normal(0, noise, (BINS, BINS))
    histogram[[2, 5, 8], [4, 5, 7]] += 80
    expected = 2 ** (np.array([[2, 4], [5, 5], [8, 7]]) / 2 - 4.75)
    assert fit_anchors(histogram, 3) == pytest.approx(expected, rel=0.15)


def test_an_empty_histogram_gives_anchors_of_all_sizes():
    assert (np.diff(fit_anchors(np.zeros((BINS, BINS)), 9), axis=0) > 0).all()
