import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from tests.llr_rf.bench import Bench, cases_of, parts_of, skewed_sites
from thyrofed.errors import InputError
from thyrofed.systems.llr_rf.numbers import NumberCounts
from thyrofed.systems.llr_rf.survey import BinCounts
from thyrofed.systems.llr_rf.words import Spellings


def surveyed(cells, labels=None, feature="x"):
    labels = np.arange(len(cells)) // 2 % 2 if labels is None else labels
    cases = cases_of({"x": cell, "malignant": int(y)} for cell, y in zip(cells, labels, strict=True))
    return Bench({"a": cases[::2], "b": cases[1::2]}, features=[feature])


def test_columns_come_out_standardised(bench):
    np.testing.assert_allclose(bench.x.mean(axis=0), 0, atol=1e-6)
    np.testing.assert_allclose(bench.x.std(axis=0), 1, atol=1e-6)


def test_labels_are_counted_only_in_bins_of_enough_patients():
    bench = Bench(skewed_sites(40, ("train",)))
    counted = [part for part in parts_of(bench.fed) if isinstance(part, BinCounts) and part.labelled]
    assert len(counted) > 10
    for column in [*(part.characteristic for part in counted), *bench.survey.finest]:
        values = column.values([column.feature.read(c.values.get(column.name, "")) for c in bench.view.cases])
        bins = np.where(np.isnan(values), -1, column.bin_of(np.nan_to_num(values)))
        assert min(bench.patients(bins == number) for number in range(column.bins)) >= 5


@pytest.mark.parametrize(("centre", "scale"), [(0, 1e-5), (2010, 4), (250_000, 60_000), (-40, 10)])
def test_numbers_of_any_scale_get_even_bins_and_their_median(centre, scale):
    values = np.random.default_rng(0).normal(centre, scale, 600)
    found = surveyed([*values.tolist(), "", "n/a"])
    (column,) = found.encoding.characteristics
    assert 20 <= column.bins <= 32
    assert np.bincount(found.table.codes[:, 0]).max() < 60
    assert column.fill == pytest.approx(np.median(values), abs=scale / 10)
    assert found.table.values[0].tolist().count(column.fill) == 2
    assert found.x.std() == pytest.approx(1, abs=1e-5)


def test_a_lone_value_stays_in_a_coarse_bin():
    found = surveyed([*np.random.default_rng(0).integers(20, 50, 300).tolist(), 103])
    edges = {edge for part in parts_of(found.fed) if isinstance(part, NumberCounts) for edge in part.edges}
    assert not [edge for edge in edges if 100 < edge < 200]


def test_the_cut_off_is_the_observed_value_with_the_best_auc():
    rng = np.random.default_rng(1)
    ratios = rng.integers(5, 25, 600) / 10
    labels = rng.random(600) < np.where(ratios <= 1.3, 0.8, 0.4)
    (column,) = surveyed(ratios.tolist(), labels, {"name": "x", "cut": True}).encoding.characteristics
    assert column.edges == (max(np.unique(ratios), key=lambda cut: roc_auc_score(labels, ratios <= cut)),)


def test_common_words_are_found_and_rare_ones_never_spelled():
    rare = ["Mrs Smith's cyst", "see letter"] * 4
    found = surveyed(["Solid"] * 30 + ["solid "] * 10 + ["囊性"] * 20 + ["mixed"] * 5 + rare)
    (column,) = found.encoding.characteristics
    assert sorted(column.bin_names) == ["mixed", "other", "solid", "囊性"]
    assert column.bin_names[int(column.fill)] == "solid"
    (spelling,) = [part for part in parts_of(found.fed) if isinstance(part, Spellings)]
    assert len(spelling.slots) == 3


def test_many_nodules_of_one_patient_do_not_make_a_word_common():
    rows = [{"patient": n, "x": "ab"[n % 2], "malignant": n // 2 % 2} for n in range(40)]
    rows += [{"patient": "z", "x": "secret", "malignant": 1}] * 30
    found = Bench({"a": cases_of(rows)}, features=["x"])
    assert "secret" not in found.encoding.model_dump_json()


def test_the_reference_level_is_the_least_often_malignant():
    cells = ["a"] * 20 + ["b"] * 20 + ["c"] * 20
    labels = [1] * 10 + [0] * 10 + [1] * 18 + [0] * 2 + [1] * 2 + [0] * 18
    assert surveyed(cells, labels).encoding.characteristics[0].bin_names == ["c", "a", "b"]


def test_grades_that_mix_numbers_and_words_are_categories():
    assert len(surveyed(["2", "3.0", "3", "5", "4a"] * 12).encoding.characteristics[0].levels) == 4


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*range(100), "12 mm"], "kind: number"),
        ([*range(100), *["not done"] * 10], "kind: number"),
        ([0] * 97 + [1] * 3, "No characteristic has two values"),
    ],
)
def test_columns_that_cannot_be_used(cells, message):
    with pytest.raises(InputError, match=message):
        surveyed(cells)
