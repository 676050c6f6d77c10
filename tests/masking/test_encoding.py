import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from thyrofed.masking.encoding import Scale, decode_statistics, encode_statistics


def added(contributions):
    return [np.sum(parts, axis=0, dtype=parts[0].dtype) for parts in zip(*contributions, strict=True)]


@given(st.lists(st.integers(-(10**10), 10**10), min_size=2, max_size=20))
def test_counts_add_up_exactly(counts):
    [total] = added([encode_statistics([count], len(counts))] for count in counts)
    assert decode_statistics(total).tolist() == [sum(counts)]


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 2.0**39 / 3])
def test_a_statistic_that_could_wrap_the_total_is_refused(value):
    with pytest.raises(OverflowError):
        encode_statistics([0, value], 3)


@given(st.integers(2, 40), st.integers(0, 1000))
def test_each_run_of_weights_keeps_the_precision_of_its_own_scale(sites, seed):
    rng = np.random.default_rng(seed)
    sizes = np.repeat([1e-4, 1e-4, 50.0], 200)
    changes, weights = (rng.normal(size=(sites, 600)) * sizes).astype(np.float32), rng.integers(20, 40, sites)
    exact = weights @ changes.astype(float)
    scale = Scale.around(exact.astype(np.float32), [200, 200, 200], sites)
    total, weight, loss = scale.decode(
        added(
            scale.encode(change, weight, 0.5, sites) for change, weight in zip(changes, weights, strict=True)
        )
    )
    assert scale.bits == (16 if sites <= 32 else 32)
    assert (weight, loss) == (weights.sum(), 0.5)
    for run in np.split(np.arange(600), 3):
        assert np.abs(total - exact)[run].max() < 0.03 * np.abs(exact[run]).max()


def test_one_site_past_its_share_flags_the_total_and_more_bits_hold_it():
    scale = Scale(bits=16, lengths=(2,), limits=(8.0,))
    changes = np.array([[0.1, 2.7], [0.1, 2.6], [0.1, 2.6]], np.float32)
    assert scale.decode(added(scale.encode(change, 1, 0, 3) for change in changes)) is None
    wider = scale.widened()
    total, _, _ = wider.decode(added(wider.encode(change, 1, 0, 3) for change in changes))
    assert wider.bits == 32
    assert total == pytest.approx(changes.sum(axis=0), abs=1e-4)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_an_update_that_is_not_finite_is_refused(bad):
    with pytest.raises(OverflowError):
        Scale(bits=16, lengths=(1, 1), limits=(1.0, 1.0)).encode(np.array([bad, 0], np.float32), 1, 0, 2)


def test_lengths_are_checked_on_both_sides():
    scale = Scale(bits=16, lengths=(2,), limits=(1.0,))
    with pytest.raises(ValueError, match="length"):
        scale.encode(np.zeros(1, np.float32), 1, 0, 2)
    with pytest.raises(ValueError, match="length"):
        scale.decode([np.zeros(1, np.uint16), encode_statistics([1, 0, 0], 2)])
