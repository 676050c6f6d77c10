import pytest

from tests.llr_rf.bench import cases_of, system_with
from thyrofed.errors import InputError
from thyrofed.systems.llr_rf.schema import PAPER, Feature, unknown_categories
from thyrofed_sim.phantoms.features import nodule_rows

BY_NAME = {feature.name: feature for feature in PAPER}


@pytest.mark.parametrize(
    ("name", "text", "cell"),
    [
        ("margin", " Irregular ", "irregular"),
        ("shape", "AP/T >= 1", "AP/T≥1"),
        ("shape", "Taller-than-wide", "AP/T≥1"),
        ("calcification", "None", "none"),
        ("calcification", "Micro-calcifications", "micro"),
        ("halo", "1.0", "present"),
        ("halo", "无", "absent"),
        ("halo", "?", None),
        ("size", "１２.５", 12.5),
        ("size", "<0.01", 0.01),
        ("size", "[Not Available]", None),
    ],
)
def test_cells_as_people_type_them(name, text, cell):
    assert BY_NAME[name].read(text) == cell


@pytest.mark.parametrize("text", ["12 mm", "1,234", "inf", "1e400"])
def test_what_is_not_a_plain_number_is_refused(text):
    with pytest.raises(InputError, match=f"'size' has '{text}'"):
        BY_NAME["size"].read(text)


def test_declared_codes_keep_their_signs_and_match_decimals():
    feature = Feature(name="grade", categories=("-1", "0", "1"))
    assert [feature.read(text) for text in ("-1.0", "1.0", "00")] == ["-1", "1", "0"]


def test_an_unknown_category_is_named_with_the_nearest_known_one():
    row = nodule_rows(1, 0.5, 0)[0]
    assert unknown_categories(row) == []
    (message,) = unknown_categories(row | {"margin": "iregular"})
    assert "'iregular'" in message
    assert "Did you mean 'irregular'?" in message
    with pytest.raises(InputError, match="iregular"):
        system_with().usable(cases_of([row | {"margin": "iregular"}])[0])


def test_codes_are_errors_only_in_a_table_with_the_papers_columns():
    assert unknown_categories({"margin": "1", "shape": "0", "tsh": "2"}) == []
    assert len(unknown_categories(nodule_rows(1, 0.5, 0)[0] | {"margin": "1"})) == 1
