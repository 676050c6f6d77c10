import pytest

from thyrofed.errors import InputError
from thyrofed.settings import checked
from thyrofed.study import Study
from thyrofed.subgroups import category_of, holds_measurements, level_order, parse, range_names


def test_a_study_may_give_cut_points():
    assert parse("Tumour  Size<4 < 1.5") == ("tumour size", (1.5, 4))
    names = range_names((9, 10, 55))
    assert names == ["under 9", "9 to under 10", "10 to under 55", "55 or more"]
    assert sorted(set(names), key=level_order) == names


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        (["Patient"], "never leaves a site"),
        (["image"], "never leaves a site"),
        (["age", "age < 5"], "listed twice"),
        (["age < old"], "as in 'age < 45 < 55'"),
        (list(map(str, range(21))), "at most 20"),
    ],
)
def test_wrong_entries_are_refused(entries, message):
    with pytest.raises(InputError, match=message):
        checked(Study, {"name": "s", "subgroups": entries}, "study.yaml")


@pytest.mark.parametrize(
    "cell",
    ["/mnt/us", "us/2020/a", r"D:\scans", "scan7.dcm", "MRN 0012345", "3.4.2021", "a@b", "a\x1bb", "x" * 41],
)
def test_what_looks_like_a_path_an_id_or_a_date_is_no_category(cell):
    assert category_of(cell) is None


def test_usual_categories_keep_their_names():
    cells = ["GE  LOGIQ E9", "Left/Right", "2.0", "女", "TR-4a"]
    assert list(map(category_of, cells)) == ["ge logiq e9", "left/right", "2", "女", "tr-4a"]


def test_codes_are_not_measurements():
    assert not holds_measurements(["1", "2.0", "3", ""] * 9)
    assert not holds_measurements([str(20_000_000 + n) for n in range(30)])
    assert holds_measurements(["41", "52", "63", "35", "47", ""])
    assert holds_measurements(["0.5", "1.5"] * 9 + ["not seen"])
