import csv
import json
import statistics
from xml.etree import ElementTree

import pytest

from tests.lab import MARKER, Killed, write_site
from tests.plans.bench import EVOLUTION, Angled, results_in
from tests.toy_system import Descend
from thyrofed.lasting import lasting
from thyrofed.model import load_model
from thyrofed.study import load_study
from thyrofed_sim import simulation

GRID = "seeds: 2\nsweep: {options.angle: [2, 0.6, -1]}\n"


def chosen_in(results, arm="federated"):
    values = {setting["id"]: setting["values"] for setting in results["settings"]}
    return [
        (s["held_out"], values[s["setting"]]) for s in results["scores"] if s["chosen"] and s["arm"] == arm
    ]


def test_a_grid_gives_the_mean_of_its_runs_and_test_figures_of_the_choice_alone(simulate, thyrofed, tmp_path):
    finished, out = simulate(GRID + "held_out: c\ncompare: [pooled, local]"), tmp_path / "run"
    assert finished.status == 0, finished.err
    results = results_in(out)
    assert chosen_in(results) == chosen_in(results, "pooled") == [("c", {"options.angle": 0.6})]
    assert load_study(out / "chosen.yaml").options["angle"] == 0.6

    def auc(run, arm):
        rows = results_in(out / run["folder"])["evaluations"]
        return next(r["auc"] for r in rows if (r["arm"], r["cohort"], r["site"]) == (arm, "external", "c"))

    best, others = results["runs"][2:4], results["runs"][:2] + results["runs"][4:]
    rows = {r["arm"]: r for r in results["over_seeds"] if (r["cohort"], r["site"]) == ("external", "c")}
    assert rows.keys() == {"federated", "pooled", "local:a", "local:b"}
    aucs = [auc(run, "federated") for run in best]
    assert aucs[0] != aucs[1]
    expected = {
        "mean": statistics.mean(aucs),
        "sd": statistics.stdev(aucs),
        "min": min(aucs),
        "max": max(aucs),
    }
    assert rows["federated"]["auc"] == pytest.approx(expected)
    gain = statistics.mean(aucs) - statistics.mean(auc(run, "pooled") for run in best)
    assert rows["pooled"]["federated_gain"]["mean"] == pytest.approx(gain)

    page = (out / "report.html").read_text()
    assert f"{expected['mean']:.3f}" in page and f"{expected['mean']:.3f}" in finished.out  # noqa: PT018
    with (out / "results.csv").open() as file:
        assert {(r["options.angle"], r["seed"]) for r in csv.DictReader(file)} == {("0.6", "0"), ("0.6", "1")}
    for run in others:
        assert str(auc(run, "federated")) not in json.dumps(results)
        assert f"{auc(run, 'federated'):.3f}" not in finished.out + finished.err
        assert f'href="{run["folder"]}/report.html"' in page
    assert [ElementTree.parse(path) for path in out.glob("figures/*.svg")]
    assert not any(MARKER.encode() in path.read_bytes() for path in out.rglob("*") if path.is_file())

    (out / "report.html").unlink()
    assert json.loads(thyrofed("report", out, "--json").out) == results
    assert (out / "report.html").read_text() == page


def test_a_run_of_a_plan_is_the_run_of_its_study_alone(simulate, tmp_path):
    simulate("seeds: [3, 4]")
    simulate("seed: 4", out="alone")
    inside = tmp_path / "run" / results_in(tmp_path / "run")["runs"][1]["folder"]
    assert load_model(inside)[0].digest == load_model(tmp_path / "alone")[0].digest


def test_test_labels_change_no_search_and_no_choice(simulate, tmp_path):
    simulate(EVOLUTION)

    def flipped(rows):
        return [row | {"malignant": 1 - row["malignant"]} if row["split"] == "test" else row for row in rows]

    others = [write_site(tmp_path / "flipped", name, edit=flipped) for name in "abc"]
    simulate(EVOLUTION, out="flipped-run", on=others)
    first, second = results_in(tmp_path / "run"), results_in(tmp_path / "flipped-run")
    assert (first["settings"], first["scores"]) == (second["settings"], second["scores"])
    assert first["evaluations"][0]["auc"] == pytest.approx(1 - second["evaluations"][0]["auc"])


@pytest.mark.parametrize("plan", [EVOLUTION, "sweep: {options.angle: [0.6, 2.5]}\n"], ids=["search", "grid"])
def test_each_rotation_chooses_without_its_center(simulate, tmp_path, plan):
    def mirrored(rows):
        return [row | {"x": -3 * row["x"], "y": -3 * row["y"]} for row in rows]

    def without(name, results):
        return [score for score in results["scores"] if score["held_out"] == name]

    assert simulate(plan + "held_out: each").status == 0
    write_site(tmp_path / "sites", "c", patients=400, edit=mirrored)
    simulate(plan + "held_out: each", out="mirrored")
    first, second = results_in(tmp_path / "run"), results_in(tmp_path / "mirrored")
    assert without("c", first) == without("c", second)
    assert dict(chosen_in(first))["a"] != dict(chosen_in(second))["a"]
    assert [(row["figure"], row["centers"]) for row in first["over_centers"]][0] == ("auc", 3)  # noqa: RUF015


def test_it_goes_on_where_it_stopped_and_extends_but_refuses_another_study(
    simulate, tmp_path, monkeypatch, trained, sites
):
    rounds, answer = [], Descend.answer

    def counted(self, site):
        rounds.append(site.name)
        if len(rounds) == 10:  # the second round of the second run
            raise Killed
        return answer(self, site)

    monkeypatch.setattr(Descend, "answer", counted)
    plan = "options: {rounds: 2}\nsweep: {options.angle: [1, 2]}\n"
    with pytest.raises(Killed):
        simulate(plan)
    assert simulate(plan).status == simulate(plan).status == 0
    assert (len(rounds), trained) == (12 + 1, [(1, 0), (2, 0), (2, 0)])

    del trained[:]
    assert simulate("options: {rounds: 2}\nseeds: 2\nsweep: {options.angle: [2.0, 3]}").status == 0
    assert trained == [(2, 1), (3, 0), (3, 1)]
    assert "1 finished runs of an earlier plan" in " ".join(results_in(tmp_path / "run")["notes"])

    before = (tmp_path / "run" / "results.json").read_bytes()
    for refused, message in [
        (simulate(plan, "--set", "options.rounds=3"), "changed: options"),
        (simulate(plan, on=sites[:2]), "changed: sites"),
        (simulate(""), "holds other files"),
    ]:
        assert (refused.status, message in refused.err) == (2, True), refused.err
    write_site(tmp_path / "sites", "b", edit=lambda rows: rows[1:])
    assert "of b is not what this run began with" in simulate(plan, "--set", "seeds=9").err
    assert (tmp_path / "run" / "results.json").read_bytes() == before


def test_a_plan_leaves_a_single_run_alone_and_a_refused_plan_leaves_its_folder_usable(simulate):
    assert simulate("target: lnm\nseeds: 2").status == 2
    assert simulate("seeds: 1").status == simulate("", out="single").status == 0
    assert "holds a single run" in simulate("seeds: 2", out="single").err


def test_a_failed_run_is_reported_and_stops_no_other(simulate, tmp_path):
    failed = simulate("sweep: {options.diverges: [yes, no]}")
    assert (failed.status, "1 of the runs failed" in failed.err) == (1, True)
    assert chosen_in(results_in(tmp_path / "run")) == [(None, {"options.diverges": False})]
    assert "Training diverged" in (tmp_path / "run" / "report.html").read_text()


def test_epsilons_are_compared_and_never_ranked(simulate, tmp_path):
    assert simulate("sweep: {privacy.epsilon: [1, 8, none]}").status == 0
    chosen = chosen_in(results_in(tmp_path / "run"))
    assert [values["privacy.epsilon"] for _, values in chosen] == [1, 8, None]
    assert "add up" in (page := (tmp_path / "run" / "report.html").read_text())
    assert "epsilon 9" in page
    assert (tmp_path / "run" / "figures" / "privacy.svg").exists()


def test_cohorts_and_features_are_made_once(simulate, monkeypatch):
    made, load_cohort, score = [], simulation.load_cohort, Angled.score

    def loaded(site, modality):
        made.append(site.name)
        return load_cohort(site, modality)

    def scored(self, model, site):
        lasting(site.cases, "features", lambda: made.append((site.name, site.cases[0].split)))
        return score(self, model, site)

    monkeypatch.setattr(simulation, "load_cohort", loaded)
    monkeypatch.setattr(Angled, "score", scored)
    assert simulate("seeds: 3").status == 0
    assert len(made) == len(set(made)) == 3 + 3 * 2


def test_a_value_stays_text_in_the_page_and_the_tables(simulate, tmp_path):
    marks = [tmp_path / "<script>", tmp_path / "b"]
    for mark in marks:
        mark.touch()
    assert simulate(f"sweep: {{options.dies_once: {json.dumps(list(map(str, marks)))}}}").status == 0
    for path in [tmp_path / "run" / "report.html", tmp_path / "run" / "figures" / "validation.svg"]:
        assert ("<script>" in path.read_text(), "&lt;script&gt;" in path.read_text()) == (False, True)


def test_a_site_is_told_what_to_do_with_a_plan(simulate, thyrofed, tmp_path, sites):
    simulate("sweep: {options.angle: [1]}")
    refused = thyrofed("site", "approve", sites[0], tmp_path / "study.yaml", "--yes")
    assert (refused.status, "chosen.yaml" in refused.err) == (2, True)
    assert thyrofed("site", "approve", sites[0], tmp_path / "run" / "chosen.yaml", "--yes").status == 0
