import random

import numpy as np
from scipy import stats

from thyrofed.noise import gaussian, poisson_sample

# These tests cannot be seeded, so each bound is one that chance crosses less than once in 10**8 runs.


def test_noise_is_normal_with_the_given_spread():
    noise = gaussian((400, 500), 3.0)
    assert noise.shape == (400, 500)
    assert stats.kstest(noise.ravel(), "norm", args=(0, 3.0)).pvalue > 1e-9
    assert abs(np.corrcoef(noise[:, :-1].ravel(), noise[:, 1:].ravel())[0, 1]) < 0.015


def test_no_seed_repeats_it():
    def draw():
        random.seed(0)
        np.random.seed(0)  # noqa: NPY002
        return gaussian(8, 1.0), poisson_sample(200, 0.5)

    (noise, sample), (other_noise, other_sample) = draw(), draw()
    assert not np.any(noise == other_noise)
    assert not np.array_equal(sample, other_sample)


def test_each_index_is_drawn_on_its_own():
    sizes = [len(poisson_sample(100, 0.2)) for _ in range(4000)]
    assert abs(np.mean(sizes) - 20) < 0.4
    assert abs(np.var(sizes) - 16) < 2.5


def test_the_edges():
    assert poisson_sample(5, 1.0).tolist() == [0, 1, 2, 3, 4]
    assert poisson_sample(0, 0.5).size == 0
    assert gaussian((), 1.0).shape == ()
    assert not gaussian(3, 0.0).any()
