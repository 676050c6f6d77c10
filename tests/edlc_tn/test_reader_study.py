from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from thyrofed.cases import Case
from thyrofed.errors import InputError
from thyrofed.query import SiteView
from thyrofed.readers.cells import labels_of
from thyrofed.systems.edlc_tn.reader_report import reader_sections
from thyrofed.systems.edlc_tn.reader_study import check_readers, reader_columns, readings

RNG = np.random.default_rng(0)
TRUTH = RNG.random(120) < 0.6
MODEL, *READERS = TRUTH ^ (RNG.random((4, 120)) < 0.2)
COLUMNS = {f"reader_{number}": says.astype(int) for number, says in enumerate(READERS, 1)}


def cases_of(columns, rows=range(120)):
    every = columns | {"malignant": TRUTH.astype(int)}
    filled = [{name: str(cells[at]) for name, cells in every.items() if cells[at] is not None} for at in rows]
    return [Case(str(at), str(at // 2), "test", labels_of(x), x) for at, x in zip(rows, filled, strict=True)]


def answer(columns, rows=range(120)):
    system = SimpleNamespace(study=SimpleNamespace(target="malignant"))
    site = SiteView("site", system, cases_of(columns, rows), min_patients=5, declared_patients=0)
    return readings(site, MODEL[rows]).to_array()


def table(section, site):
    return {row[1]: row[2:] for row in section.rows if row[0] == site}


def test_two_sites_sums_give_the_figures_of_their_pooled_rows():
    answers = {"a": answer(COLUMNS, range(50)), "b": answer(COLUMNS, range(50, 120)), "none": answer({})}
    figures, agreement = reader_sections("in test patients", answers)
    rows, yes = table(figures, "all"), np.sum(READERS, axis=0)
    together = np.where(yes + MODEL == 2, MODEL, yes + MODEL > 2)
    expected = {
        "Reader 2": READERS[1],
        "Majority of the readers": yes >= 2,
        "Readers with the model": together,
    }
    for who, says in (expected | {"The model": MODEL}).items():
        images, accuracy, _, sensitivity, specificity, gain, _ = rows[who]
        right = says == TRUTH
        assert (images, accuracy) == (120, pytest.approx(right.mean()))
        assert (sensitivity, specificity) == pytest.approx((right[TRUTH].mean(), right[~TRUTH].mean()))
        assert gain == pytest.approx(right.mean() - np.mean(MODEL == TRUTH))
    assert rows["Mean of the readers"][1] == pytest.approx(np.mean(READERS == TRUTH))
    kappas = table(agreement, "all")
    assert kappas["Kappa of readers 1 and 3"][1] == pytest.approx(cohen_kappa_score(READERS[0], READERS[2]))
    whole = reader_sections("", {"one": answer(COLUMNS)})
    assert (rows, kappas) == (table(whole[0], "one"), table(whole[1], "one"))
    assert not table(figures, "none")


def test_each_figure_counts_the_images_that_its_readers_read():
    columns = COLUMNS | {"reader_2": [*COLUMNS["reader_2"][:40], *[None] * 80]}
    figures, agreement = (table(x, "a") for x in reader_sections("", {"a": answer(columns)}))
    assert [figures[who][0] for who in ("Reader 1", "Reader 2", "Majority of the readers")] == [120, 40, 40]
    assert [row[0] for row in agreement.values()] == [40, 120, 40, 40]


def test_nothing_leaves_that_rests_on_fewer_than_min_patients():
    few = [*COLUMNS["reader_2"][:8], *[None] * 112]  # four patients
    flipped = [*(1 - COLUMNS["reader_2"][:8]), *[None] * 112]
    sums = answer(COLUMNS | {"reader_2": few})
    assert np.array_equal(sums, answer(COLUMNS | {"reader_2": flipped}))
    figures, _ = reader_sections("", {"a": sums})
    assert list(table(figures, "a")) == ["Reader 1", "Reader 3", "Mean of the readers"]
    assert "fewer patients" in figures.text


def test_a_column_of_tirads_levels_is_left_out_whole_and_reported():
    (section,) = reader_sections("", {"a": answer({"reader_1": np.arange(120) % 5 + 1})})
    assert not section.rows
    assert "1 reader_* column(s) with more than yes and no" in section.text


def test_readers_keep_their_numbers_and_names_become_numbers():
    says = COLUMNS["reader_1"]
    assert list(reader_columns(cases_of({"reader_10": says, "reader_2": says}))[0]) == [2, 10]
    assert reader_columns(cases_of({"reader_wu": says, "reader_li": says}))[0] == {
        1: "reader_li",
        2: "reader_wu",
    }


def test_sites_with_other_readers_are_not_added_up_and_no_readers_give_no_section():
    figures, _ = reader_sections("", {"a": answer(COLUMNS), "b": answer({"reader_1": COLUMNS["reader_1"]})})
    assert list(table(figures, "b")) == ["Reader 1"]
    assert not table(figures, "all")
    assert reader_sections("", {"a": answer({})}) == []


def test_too_many_readers_are_refused():
    (case,) = cases_of({f"reader_{number}": [1] for number in range(33)}, range(1))
    with pytest.raises(InputError, match="more than 32"):
        check_readers(case)
