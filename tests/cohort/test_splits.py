from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from thyrofed.errors import ThyrofedError
from thyrofed_client.cohort.splits import Splits, stored_splits


def patients(count):
    return dict.fromkeys(f"p{number}" for number in range(count))


@pytest.mark.parametrize(("count", "held"), [(2, 0), (3, 1), (20, 3), (34, 5), (1000, 150)])
def test_small_sites_get_their_shares_too(count, held):
    sides = Counter(Splits().assign(patients(count)).values())
    assert (sides["test"], sides["validation"], sides["train"]) == (held, held, count - 2 * held)


def test_the_order_of_rows_does_not_matter():
    assert Splits().assign(patients(50)) == Splits().assign(dict(reversed(patients(50).items())))


@given(st.lists(st.integers(1, 30), min_size=1, max_size=25))
def test_a_growing_site_moves_nobody_and_keeps_its_shares(batches):
    splits = Splits()
    for size in batches:
        new = splits.assign(patients(len(splits.patients) + size))
        assert not new.keys() & splits.patients.keys()
        splits.patients |= new
    sides = Counter(splits.patients.values())
    assert all(abs(sides[side] - 0.15 * sides.total()) <= 2 for side in ("test", "validation"))


@given(st.lists(st.tuples(*[st.sampled_from(list(patients(30)))] * 2), max_size=8))
def test_duplicates_stay_together_and_training_patients_decide_nothing(pairs):
    sides = Splits().assign(patients(30), pairs)
    assert all(sides[a] == sides[b] for a, b in pairs)
    assert Splits().assign(patients(30), [pair for pair in pairs if sides[pair[0]] != "train"]) == sides


def test_spellings_of_one_id_share_a_side():
    sides = Splits().assign(
        dict.fromkeys(form.format(n) for n in range(1, 30) for form in ("{}", "00{}", "{}.0"))
    )
    assert all(sides[f"{n}"] == sides[f"00{n}"] == sides[f"{n}.0"] for n in range(1, 30))


def test_a_logo_that_everyone_shares_does_not_make_one_family():
    assert Splits().assign(patients(40), [list(patients(40))]) == Splits().assign(patients(40))


def test_the_file_is_private_and_never_replaced_when_damaged(tmp_path):
    with stored_splits(tmp_path) as splits:
        splits.patients["a"] = "test"
    assert (tmp_path / "splits.json").stat().st_mode & 0o077 == 0
    (tmp_path / "splits.json").write_text("{")
    with pytest.raises(ThyrofedError, match="backup"), stored_splits(tmp_path):
        pass
    assert (tmp_path / "splits.json").read_text() == "{"
