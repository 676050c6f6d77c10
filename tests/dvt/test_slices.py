import itertools

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from thyrofed.cases import CtScan
from thyrofed.systems.dvt.settings import Options
from thyrofed.systems.dvt.slices import pairs_of, thyroid_run
from thyrofed.systems.dvt.views import joined_pairs


@given(st.lists(st.integers(-9, 9), min_size=1, max_size=12))
def test_the_run_is_the_best_of_all_runs(logits):
    run = thyroid_run(np.array(logits, float), 5.0 * np.arange(len(logits)))
    best = max(sum(logits[a:b]) for a, b in itertools.combinations(range(len(logits) + 1), 2))
    assert sum(logits[n] for n in run) == max(best, 0)
    assert bool(run) == (best > 0)


def test_one_thin_stray_slice_is_no_gland():
    assert not thyroid_run(np.array([-5.0, 3, -5]), np.arange(3.0))


@given(st.integers(0, 9), st.integers(1, 90), st.integers(1, 50))
def test_pairs_are_adjacent_and_cover_any_number_of_slices(start, length, most):
    run = range(start, start + length)
    pairs = pairs_of(run, most)
    assert len(pairs) == min(most, (length + 1) // 2)
    assert set(pairs[:, 1] - pairs[:, 0]) == {int(length > 1)}
    assert set(pairs.ravel()) == set(run) if length <= 2 * most else set(pairs.ravel()) < set(run)


def test_a_pair_is_its_slices_side_by_side_at_half_their_width():
    pixels = np.random.default_rng(0).integers(0, 256, (3, 224, 224), dtype=np.uint8)
    pairs = joined_pairs(CtScan(pixels, np.arange(3.0)), range(3), Options(size=224, field_mm=224))
    joined = np.array([np.hstack(pixels[:2]), np.hstack(pixels[1:])]) / 255
    assert torch.allclose(
        pairs[:, 0].double(), torch.tensor(joined.reshape(2, 224, 224, 2).mean(3)), atol=1e-3
    )
