import json

import numpy as np
import pytest

from tests.lab import MARKER, Killed, Lab, toy_study, write_site
from tests.toy_system import Descend
from thyrofed.model import load_model

pytestmark = pytest.mark.usefixtures("toy")


@pytest.fixture
def sites(tmp_path):
    return [write_site(tmp_path / "sites", name) for name in "abc"]


@pytest.fixture
def simulate(thyrofed, tmp_path, sites):
    study = tmp_path / "study.yaml"
    study.write_text("system: toy\n")

    def run(*settings, out="run", on=sites):
        overrides = [part for setting in settings for part in ("--set", setting)]
        return thyrofed("simulate", study, *on, "--out", tmp_path / out, *overrides)

    return run


def results_in(run):
    return json.loads((run / "results.json").read_text())


def test_every_arm_is_judged_inside_and_outside(simulate, tmp_path):
    finished = simulate("held_out=c", "compare=[local, pooled]")
    assert finished.status == 0, finished.err
    rows = {(r["arm"], r["cohort"], r["site"]): r for r in results_in(tmp_path / "run")["evaluations"]}
    places = [
        ("internal", "a"),
        ("internal", "b"),
        ("internal", "all"),
        ("external", "c"),
        ("external", "all"),
    ]
    assert rows.keys() == {(arm, *p) for arm in ("federated", "pooled", "local:a", "local:b") for p in places}
    assert rows["federated", "external", "c"]["patients"] == 100
    assert rows["pooled", "external", "c"]["auc"] == pytest.approx(
        rows["federated", "external", "c"]["auc"], abs=0.01
    )
    assert "left" in finished.err
    files = [path for path in (tmp_path / "run").rglob("*") if path.is_file()]
    assert not any(MARKER.encode() in path.read_bytes() for path in files)
    assert [path.name for path in (tmp_path / "sites" / "a.state").glob("simulations/*/*")] == ["inputs"]


def test_the_held_out_center_influences_nothing(simulate, tmp_path):
    simulate("held_out=c", out="first")
    write_site(tmp_path / "sites", "c", edit=lambda rows: [row | {"x": -row["x"]} for row in rows])
    simulate("held_out=c", out="second")
    first, second = (load_model(tmp_path / out)[0] for out in ("first", "second"))
    assert (first.digest, first.threshold) == (second.digest, second.threshold)


def test_each_center_is_held_out_in_turn(simulate, thyrofed, tmp_path):
    assert simulate("held_out=each", "compare=[local, pooled]").status == 0
    results = results_in(tmp_path / "run")
    assert {(r["held_out"], r["site"]) for r in results["evaluations"] if r["cohort"] == "external"} == {
        (name, site) for name in "abc" for site in (name, "all")
    }
    assert sum(record["arm"] == "local:a" for record in results["rounds"]) == 3
    assert sorted(path.name for path in (tmp_path / "run" / "model").iterdir()) == [
        f"without-{n}" for n in "abc"
    ]
    refused = thyrofed("predict", tmp_path / "run", tmp_path / "study.yaml", "--out", tmp_path / "scores.csv")
    assert (refused.status, "Choose one" in refused.err) == (2, True)


def test_the_same_command_resumes_and_a_changed_one_is_refused(simulate, tmp_path, monkeypatch, sites):
    simulate(out="whole")
    calls, answer = [], Descend.answer

    def counted(self, site):
        calls.append(site.name)
        if len(calls) == 5:
            raise Killed
        return answer(self, site)

    monkeypatch.setattr(Descend, "answer", counted)
    with pytest.raises(Killed):
        simulate()
    changed = simulate("seed=1")
    assert (changed.status, "changed: seed" in changed.err) == (2, True)
    assert simulate(on=sites[:2]).status == 2
    assert simulate().status == simulate().status == 0
    assert len(calls) == 9 + 1
    whole, resumed = (load_model(tmp_path / out)[0].tensors["w"].array for out in ("whole", "run"))
    np.testing.assert_array_equal(whole, resumed)
    write_site(tmp_path / "sites", "b", edit=lambda rows: rows[1:])
    assert "of b is not what this run began with" in simulate().err


def test_a_folder_with_other_files_is_left_alone(simulate, tmp_path):
    refused = simulate(out=".")
    assert (refused.status, "holds other files" in refused.err) == (2, True)
    assert (tmp_path / "study.yaml").read_text() == "system: toy\n"


def test_a_failure_at_a_site_points_to_its_log_and_shows_no_patient(simulate, tmp_path, monkeypatch):
    monkeypatch.setattr(Descend, "answer", lambda self, site: {}[site.cases[0].patient])
    failed = simulate()
    [log] = tmp_path.rglob("sites.log")
    assert (failed.status, str(log) in failed.err, MARKER in failed.err) == (1, True, False)
    assert f"KeyError: '{MARKER}" in log.read_text()


def test_a_simulation_obeys_the_real_budget_and_never_spends_it(simulate, thyrofed, tmp_path, sites):
    write_site(tmp_path / "sites", "a", policy={"max_epsilon": 4})
    plain = simulate()
    assert (plain.status, "needs `privacy" in plain.err) == (2, True)
    Lab(sites).conduct(toy_study(privacy={"epsilon": 3}), tmp_path / "real")
    before = json.loads(thyrofed("site", "status", sites[0], "--json").out)
    greedy = simulate("privacy.epsilon=3.5")
    assert greedy.status == 2
    assert f"epsilon {before['epsilon_left']:.2f} left" in greedy.err
    assert simulate("privacy.epsilon=1", "compare=[pooled, local]").status == 0
    [spent, *_] = results_in(tmp_path / "run")["privacy"]
    assert 0.8 < spent["epsilon"] <= 1
    assert before["epsilon_spent"] < spent["epsilon_total"] < 4
    assert (spent["covered_patients"], spent["uncovered_patients"]) == (60, 40)
    assert json.loads(thyrofed("site", "status", sites[0], "--json").out) == before


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("held_out=d", "there is no site 'd'"),
        ("held_out=[a, b, c]", "none is left to train"),
        ("hold_out=a", "Did you mean 'held_out'"),
        ("target=lnm", "with a 'lnm' label"),
        ("quorum=4", "4 must"),
    ],
)
def test_a_study_that_cannot_run_says_why_and_leaves_the_folder_usable(simulate, setting, message):
    refused = simulate(setting)
    assert (refused.status, message in refused.err) == (2, True), refused.err
    assert simulate().status == 0
