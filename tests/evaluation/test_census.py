"""Through real gates."""

import json

import numpy as np
import pytest

from tests.lab import MARKER, Lab, toy_study, write_site
from thyrofed.errors import InputError
from thyrofed.evaluation.census import SiteCensus, SiteTraits
from thyrofed.evaluation.columns import check_columns
from thyrofed.refusals import Reason
from thyrofed_client.cohort import load_cohort
from thyrofed_client.consent import describe
from thyrofed_server.report.cohorts import cohort_table, flow_table

pytestmark = pytest.mark.usefixtures("toy")


def with_cells(cells):
    return lambda rows: [row | cells(int(row["patient"].removeprefix(MARKER))) for row in rows]


def usual(n):
    return {"sex": "FM"[n % 3 == 0], "age": 20 + n * 37 % 61}


def conduct(folder, cells=usual, other=usual, **keys):
    lab = Lab([write_site(folder, name, edit=with_cells(own)) for name, own in (("a", cells), ("b", other))])
    return lab.conduct(toy_study(training={"rates": [1]}, **keys), folder / "run"), lab


def test_the_flow_and_the_cohort_table_count_what_the_tables_hold(tmp_path):
    def cells(n):
        return usual(n) | ({"malignant": ""} if n < 15 else {"malignant": "maybe"} if n < 30 else {})

    results, lab = conduct(tmp_path, cells, subgroups=["sex", "age"])
    assert flow_table(results).rows[0] == ("a", "150", 23, 22, 105, 63, 21, 21)
    cases = [case for gate in lab.gates.values() for case in load_cohort(gate.site, "features").cases]
    cases = [case for case in cases if case.labels.get("malignant") is not None]
    ages, women = [float(case.values["age"]) for case in cases], sum(c.values["sex"] == "F" for c in cases)
    overall = {row[0]: row[1] for row in cohort_table(results).rows}
    assert overall["age, mean (SD)"] == f"{np.mean(ages):.1f} ({np.std(ages, ddof=1):.1f})"
    assert overall["sex: f"] == f"{women} ({women / len(cases):.0%})"
    assert (overall["Patients"], overall["Rows"]) == (170, 255)
    cuts = [float(row.level.split()[0]) for row in results.subgroups if row.level[0].isdigit()]
    assert sorted(set(cuts)) == pytest.approx(np.quantile(ages, [1 / 3, 2 / 3]), abs=2)
    steps = [json.loads(line) for line in (tmp_path / "run/journal/steps.jsonl").read_text().splitlines()]
    assert [step["mode"] for step in steps if step["query"] in ("site-census", "site-traits")] == ["each"] * 2
    assert results.validation_auc(None) == results.rounds[0].validation


def test_a_few_excluded_patients_are_not_counted_nor_found_by_subtraction(tmp_path):
    results, _ = conduct(tmp_path, lambda n: usual(n) | ({"malignant": ""} if n < 2 else {}))
    few, none = results.flows
    assert (few.excluded, few.few_more_excluded, list(few.parts)) == ({}, True, ["development", "test"])
    assert (none.few_more_excluded, list(none.parts)) == (False, ["train", "validation", "test"])
    assert flow_table(results).rows[0][1] == ">147"


def test_no_rare_name_path_or_free_text_leaves(tmp_path):
    def cells(n):
        return {
            "scanner": MARKER if n < 4 else "GE" if n % 2 else "Canon",
            "folder": f"/{MARKER}/{n % 2}",
            "remark": f"{MARKER} seen" if n < 10 else f"{MARKER} {n}",
            "record": 7_000_000 + n,
        }

    results, lab = conduct(tmp_path, cells, cells, subgroups=["scanner", "folder", "remark", "record"])
    assert {(trait.column, trait.level) for trait in results.traits} == {
        ("scanner", "ge"),
        ("scanner", "canon"),
    }
    assert sum(trait.patients for trait in results.traits if trait.site == "a") <= 95
    assert sum("No site can describe" in note for note in results.notes) == 3
    spelled = np.array(list(MARKER.lower().encode()), np.float64).tobytes()
    assert not any(spelled in reply for _, reply in lab.received)
    assert any(np.array(list(b"canon"), np.float64).tobytes() in reply for _, reply in lab.received)


def test_protected_patients_change_no_count(tmp_path):
    def changed(n):
        return {"sex": "X", "age": 99, "malignant": "maybe" if n % 2 else ""} if n % 5 < 3 else usual(n)

    answers = []
    for name, cells in (("usual", usual), ("changed", changed)):
        lab = Lab(
            [write_site(tmp_path / name, "a", edit=with_cells(cells)), write_site(tmp_path / name, "b")]
        )
        with pytest.MonkeyPatch.context() as patch:  # accounting needs torch, and is not at issue
            patch.setattr("thyrofed_client.budget.Budget.check", lambda self: None)
            lab.open("a", toy_study(privacy={"epsilon": 8}, subgroups=["sex", "age"]))
        answers.append([lab.ask("a", query, "each").words[0].array for query in (SiteCensus(), SiteTraits())])
    np.testing.assert_equal(*answers)
    assert answers[0][0][1] == 40


def test_a_missing_column_is_named(tmp_path):
    results, lab = conduct(tmp_path / "one", other=lambda n: {"age": 30 + n}, subgroups=["sex"])
    assert results.notes == ["The column 'sex' is missing or filled for too few patients at b."]
    with pytest.raises(InputError, match="no site has a column 'sexx'"):
        conduct(tmp_path / "all", subgroups=["sexx"])
    assert "descend" not in (tmp_path / "all/run/journal/steps.jsonl").read_text()
    cases = load_cohort(lab.gates["a"].site, "features").cases
    with pytest.raises(InputError, match="Did you mean 'sex'"):
        check_columns(toy_study(subgroups=["sexx"]), cases)
    with pytest.raises(InputError, match="is the target"):
        check_columns(toy_study(subgroups=["malignant"]), cases)


def test_columns_leave_only_if_the_approval_names_them(tmp_path):
    lab = Lab([write_site(tmp_path, name, edit=with_cells(usual)) for name in "ab"])
    lab.open("a", toy_study())
    assert lab.ask("a", SiteTraits(), "each").reason == Reason.NOT_ALLOWED
    lab.open("a", toy_study(subgroups=["sex"]), run="1" * 32)
    gate = lab.gates["a"]
    cards = {p.study.subgroups: describe(p, gate.site, gate._approvals) for p in gate._approvals.proposals()}
    alone = {key: " ".join(card.split("under this site's name")[1].split()) for key, card in cards.items()}
    assert "excludes, by cause" in alone[()]
    assert "subgroup of the minimum" not in alone[()]
    assert all(words in alone["sex",] for words in ("each category", "subgroup of the minimum", "are: sex."))
