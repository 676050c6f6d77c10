import csv
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import yaml

from tests.llr_rf.bench import QUICK, cases_of, parts_of, pooled, skewed_sites, system_with
from tests.plain_federation import PlainFederation
from thyrofed.cli import main
from thyrofed.federation import TooFewPatients
from thyrofed.query import SiteView
from thyrofed.systems.llr_rf.options import KINDS
from thyrofed.systems.llr_rf.scoring import Fitted
from thyrofed.systems.llr_rf.tiers import ADVICE, TIERS
from thyrofed_sim.phantoms.features import nodule_rows, write_demo


def trained(sites, **options):
    system = system_with(**QUICK | options)
    fed = PlainFederation(system, sites)
    return system, fed, system.run(fed)


@pytest.fixture(scope="module")
def federated():
    return trained(skewed_sites())


def test_every_model_equals_the_pooled_one_however_skewed_the_sites(federated):
    system, _, outcome = federated
    together = trained(pooled(skewed_sites()))[2].models
    assert set(together) == set(KINDS) == {*outcome.models, "nearest-neighbours"}
    view = SiteView("new", system, cases_of(nodule_rows(200, 0.5, 9)), 5, 0)
    for kind, model in outcome.models.items():
        np.testing.assert_allclose(system.score(model, view), system.score(together[kind], view), atol=1e-4)
        assert Fitted.of(model).tiers == pytest.approx(Fitted.of(together[kind]).tiers, abs=1e-4)
    assert outcome.model.tensors["cuts"].digest == together["forest"].tensors["cuts"].digest


def test_training_reads_no_test_patient_and_asks_only_declared_queries(federated):
    system, fed, _ = federated
    assert {query.group for query in fed.asked} == {"train", "validation"}
    assert {type(query) for query in [*fed.asked, *parts_of(fed)]} <= set(system.queries)


def test_more_repeats_penalties_and_trees_take_no_more_round_trips(federated):
    more = trained(skewed_sites(), repeats=12, penalties=30, trees=40)[1]
    assert len(more.asked) <= len(federated[1].asked) + 2  # Newton's method may take another step


def test_sites_too_small_to_validate_or_test_still_get_cut_offs_and_tiers():
    sides = ("train",) * 8 + ("validation", "test")
    sites = {f"s{n}": cases_of(nodule_rows(12, 0.5, n), sides) for n in range(10)}
    system, fed, outcome = trained(sites, comparisons=[])
    titles = [section.title for section in system.describe(fed, outcome)]
    assert titles[:2] == ["Risk tiers in training patients", "Abnormal nodules"]
    assert 0 < Fitted.of(outcome.model).tiers[0] < 0.5


@pytest.mark.parametrize(("patients", "prevalence"), [(60, 0.5), (150, 0.03), (150, 0.97)])
def test_small_and_lopsided_cohorts_give_finite_scores(patients, prevalence):
    cases = cases_of(nodule_rows(patients, prevalence, 1))
    system, fed, outcome = trained({"a": cases})
    view = SiteView("a", system, cases, 5, 0, training_cases={"a": cases})
    for model in outcome.models.values():
        scores = system.score(model, view)
        assert ((scores >= 0) & (scores <= 1)).all()
    assert system.describe(fed, outcome)


def test_one_class_is_refused():
    cases = [replace(case, labels={"malignant": True}) for case in cases_of(nodule_rows(80, 0.5, 0))]
    with pytest.raises(TooFewPatients, match="same label"):
        trained({"a": cases})


def test_a_table_study_loads_no_heavy_library():
    code = (
        "import sys, thyrofed.systems.llr_rf.system; print({'torch', 'sklearn', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    write_demo(folder)
    study = {"system": "llr-rf", "options": QUICK, "compare": ["local", "pooled"], "sites": ["south", "west"]}
    (folder / "study.yaml").write_text(yaml.safe_dump(study | {"held_out": "north"}))
    table = folder / "data" / "north.csv"
    table.write_bytes(
        table.read_bytes().replace(b",halo,", b",rim,").replace(b"malignant", b"malignant,halo")
    )
    with pytest.raises(SystemExit) as stop:
        main(
            [
                "simulate",
                str(folder / "study.yaml"),
                *map(str, folder.glob("sites/*.yaml")),
                "--out",
                f"{folder}/run",
            ]
        )
    assert not stop.value.code
    return folder


def test_through_the_gate_the_federation_equals_the_pooled_arm_and_no_id_is_kept(demo):
    results = json.loads((demo / "run" / "results.json").read_text())
    aucs = {(row["arm"], row["model"]): row["auc"] for row in results["evaluations"] if row["site"] == "all"}
    for (arm, model), area in aucs.items():
        if arm == "federated":
            assert area == pytest.approx(aucs["pooled", model], abs=1e-3)
    assert {arm for arm, model in aucs if model == "nearest-neighbours"} == {
        "pooled",
        "local:south",
        "local:west",
    }
    assert {"Risk tiers in test patients", "Importance in the forest"} < {
        s["title"] for s in results["sections"]
    }
    assert not [
        path for path in (demo / "run").rglob("*") if path.is_file() and b"P2000" in path.read_bytes()
    ]


def test_a_held_out_center_gets_its_own_tiers_and_its_empty_column_is_named(demo):
    sections = json.loads((demo / "run" / "results.json").read_text())["sections"]
    (tiers,) = [section for section in sections if section["title"] == "Risk tiers at north, held out"]
    assert sum(row[2] for row in tiers["rows"]) == (demo / "data" / "north.csv").read_bytes().count(b"\n") - 1
    assert "no value under halo" in tiers["text"]


def test_a_header_that_a_site_forgot_to_map_is_an_error_there(thyrofed, tmp_path):
    write_demo(tmp_path)
    table = tmp_path / "data" / "west.csv"
    table.write_bytes(table.read_bytes().replace(b",margin,", b",margins,"))
    study, site = tmp_path / "study.yaml", tmp_path / "sites" / "west.yaml"
    for done in (
        thyrofed("site", "check", site, "--study", study),
        thyrofed("simulate", study, site, site.with_stem("south"), "--out", tmp_path / "run"),
    ):
        assert done.status == 2
        assert "no column 'margin'. Did you mean 'margins'?" in " ".join(done.err.split())


def test_a_private_study_runs_through_the_gate_within_its_budget(demo, thyrofed):
    (demo / "private.yaml").write_text("system: llr-rf\nprivacy: {epsilon: 8}\nsites: [east, south]\n")
    done = thyrofed("simulate", demo / "private.yaml", *demo.glob("sites/*.yaml"), "--out", demo / "private")
    assert done.status == 0, done.err
    results = json.loads((demo / "private" / "results.json").read_text())
    assert next(row["auc"] for row in results["evaluations"] if row["site"] == "all") > 0.8
    assert all(7 < site["epsilon"] <= 8 for site in results["privacy"])


def predictions(thyrofed, demo, folder, rows):
    with (folder / "new.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=";")
        writer.writeheader()
        writer.writerows(rows)
    done = thyrofed("predict", demo / "run" / "model", folder / "new.csv", "--out", folder / "out.csv")
    if done.status:
        return done
    return list(csv.DictReader((folder / "out.csv").read_text("utf-8-sig").splitlines()))


def test_predict_gives_each_row_its_score_tier_and_advice_or_its_error(demo, thyrofed, tmp_path):
    rows = nodule_rows(60, 0.5, 9)
    typed = rows[0] | {"size": rows[0]["size"].replace(".", ","), "margin": rows[0]["margin"].upper()}
    odd = [typed, rows[0] | {"age": ""}, rows[0] | {"margin": "wavy"}, rows[0] | {"size": "2 cm"}]
    *good, same, blank, word, unit = predictions(thyrofed, demo, tmp_path, rows + odd)
    assert [row["patient"] for row in good] == [row["patient"] for row in rows]
    ranked = sorted(good, key=lambda row: float(row["score"]))
    tiers = [TIERS.index(row["tier"]) for row in ranked]
    assert tiers == sorted(tiers)
    assert (tiers[0], tiers[-1]) == (0, 3)
    assert all(row["advice"] == ADVICE[row["tier"]] for row in good)
    assert {row["abnormal"] for row in good} == {"0", "1"}
    assert same["probability"] == good[0]["probability"]
    assert "filled in: age" in blank["notes"]
    assert "'wavy'" in word["error"]
    assert "'2 cm'" in unit["error"]
    assert word["probability"] == unit["tier"] == ""


def test_predict_names_a_missing_column(demo, thyrofed, tmp_path):
    row = nodule_rows(1, 0.5, 9)[0]
    row["margins"] = row.pop("margin")
    done = predictions(thyrofed, demo, tmp_path, [row])
    assert done.status == 2
    assert "Did you mean 'margins'?" in " ".join(done.err.split())
