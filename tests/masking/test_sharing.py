import secrets
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from thyrofed.masking import sharing
from thyrofed.masking.sharing import combine, split

SEEDS = st.binary(min_size=16, max_size=16) | st.sampled_from([bytes(16), b"\xff" * 16])


@given(SEEDS, st.integers(2, 120), st.data())
def test_any_threshold_of_shares_or_more_give_the_seed_and_one_fewer_does_not(seed, count, data):
    threshold = data.draw(st.integers(2, count))
    shares = data.draw(st.permutations(list(enumerate(split(seed, threshold, count), 1))))
    assert combine(dict(shares[:threshold])) == combine(dict(shares)) == seed
    with pytest.raises(ValueError, match="not those of one seed"):
        combine(dict(shares[: threshold - 1]))


def test_shares_are_the_values_of_the_polynomial(monkeypatch):
    draws = iter([94, 166])
    monkeypatch.setattr(secrets, "randbelow", lambda _: next(draws))
    shares = split((1234).to_bytes(16), 3, 6)
    assert list(map(int.from_bytes, shares)) == [1234 + 166 * x + 94 * x**2 for x in range(1, 7)]


def test_in_a_small_field_too_few_shares_take_every_value_equally_often_whatever_the_seed(monkeypatch):
    monkeypatch.setattr(sharing, "PRIME", 7)
    for seed in range(7):
        draws = (each for pair in product(range(7), repeat=2) for each in pair)
        monkeypatch.setattr(secrets, "randbelow", lambda limit, draws=draws: next(draws) % limit)
        splits = [split(seed.to_bytes(16), 3, 4) for _ in range(49)]
        for first, second in ((0, 1), (0, 3), (2, 3)):
            assert len({(shares[first], shares[second]) for shares in splits}) == 49


def test_a_share_of_zeros_fills_the_whole_field():
    shares = np.array([list(split(bytes(16), 2, 2)[0]) for _ in range(3000)])
    assert chisquare(np.bincount(shares[:, 0], minlength=128)).pvalue > 1e-9
    assert chisquare(np.bincount(shares[:, 1:].ravel(), minlength=256)).pvalue > 1e-9


def test_a_share_of_another_split_is_refused():
    seed = secrets.token_bytes(16)
    with pytest.raises(ValueError, match="not those of one seed"):
        combine({1: split(seed, 2, 3)[0], 2: split(seed, 2, 3)[1]})
