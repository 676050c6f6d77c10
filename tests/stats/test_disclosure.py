from itertools import product

import numpy as np
import pytest

from thyrofed.stats.disclosure import Disclosure

EVERYONE = np.ones(60, bool)


def fresh():
    return Disclosure(np.arange(60), 5, [EVERYONE])


def between(low, high):
    return np.isin(np.arange(60), range(low, high))


def sizes(levels):
    return {name: cases.sum() for name, cases in levels.items()}


def test_a_rare_level_joins_the_rest_which_is_filled_up_from_the_largest():
    found = fresh().release({"a": between(0, 40), "b": between(40, 58), "c": between(58, 60)}, EVERYONE)
    assert sizes(found) == {"a": 37, "b": 18}


def test_patients_are_counted_and_not_cases():
    patients = np.r_[np.zeros(30, int), np.arange(1, 31)]
    found = Disclosure(patients, 5, []).release({"one": between(0, 30), "many": between(30, 60)}, EVERYONE)
    assert sizes(found) == {"many": 26}


def test_a_column_that_nearly_repeats_another_is_withheld_and_an_exact_copy_is_not():
    cleared = fresh()
    assert cleared.release({"a": between(0, 30), "b": between(30, 60)}, EVERYONE)
    assert cleared.release({"a": between(0, 28), "b": between(28, 60)}, EVERYONE) == {}
    assert cleared.release({"a": between(30, 60), "b": between(0, 30)}, EVERYONE)


def test_two_levels_that_add_up_to_nearly_a_third_are_caught():
    cleared = fresh()
    assert cleared.release({low: between(low, low + 15) for low in (0, 15, 30, 45)}, EVERYONE)
    assert cleared.release({"a": between(0, 31), "b": between(31, 60)}, EVERYONE) == {}


def test_columns_that_lack_the_same_patients_both_leave():
    cleared, stated, odd = fresh(), between(4, 60), np.arange(60) % 2 == 1
    assert len(cleared.release({0: stated & odd, 1: stated & ~odd}, EVERYONE)) == 2
    assert len(cleared.release({0: between(4, 30), 1: between(30, 60)}, EVERYONE)) == 2


@pytest.mark.parametrize("seed", range(15))
def test_no_sum_or_difference_of_what_leaves_is_one_patient(seed):
    rng = np.random.default_rng(seed)
    column, cleared, left = rng.integers(0, 3, 60), fresh(), [EVERYONE]
    for _ in range(3):
        found = cleared.release({level: column == level for level in range(3)}, EVERYONE)
        left += found.values()
        column = np.where(rng.random(60) < rng.choice([0.03, 0.3]), rng.integers(0, 4, 60), column)
    assert len(left) > 1
    combined = np.array(list(product((-1, 0, 1), repeat=len(left)))) @ np.array(left, int)
    assert 1 not in np.count_nonzero(combined, axis=1)
    assert not any(0 < (a ^ b).sum() < 5 for a, b in product(left, left))
