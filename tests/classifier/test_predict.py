"""From image files through `simulate` to `predict`."""

import csv
import json
import shutil

import numpy as np
import pytest
from PIL import Image

from tests.classifier.bench import cases, view
from thyrofed.model import load_model
from thyrofed.study import load_study
from thyrofed.systems import system_for
from thyrofed_client.cohort import load_cohort
from thyrofed_client.site import load_site
from thyrofed_sim.simulation import simulate


def write_site(folder, name, seed):
    rows = ["patient,image,malignant,annotation"]
    (folder / name).mkdir()
    for number, case in enumerate(cases(48, seed)):
        (scan,) = case.scans
        Image.fromarray(scan.pixels).save(folder / name / f"{number}.png")
        shape = {
            "label": "x",
            "shape_type": "rectangle",
            "points": np.reshape(scan.nodules[0].box, (2, 2)).tolist(),
        }
        (folder / name / f"{number}.json").write_text(json.dumps({"shapes": [shape]}))
        rows.append(f"{name}{number},{number}.png,{case.labels['malignant']},{number}.json")
    (folder / name / "cases.csv").write_text("\n".join(rows))
    (folder / f"{name}.yaml").write_text(f"name: {name}\nultrasound: {{table: {name}/cases.csv}}\n")
    return folder / f"{name}.yaml"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("predict")
    (folder / "study.yaml").write_text(
        "options: {network: test_resnet, pretrained: no, size: 32}\ntraining: {rounds: 2}"
    )
    sites = [write_site(folder, name, seed) for seed, name in enumerate("ab")]
    simulate(load_study(folder / "study.yaml"), sites, folder / "run")
    return folder


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_predictions_are_the_scores_that_the_site_computes(thyrofed, folder, tmp_path):
    assert (
        thyrofed("predict", folder / "run/model", folder / "a/cases.csv", "--out", tmp_path / "p.csv").status
        == 0
    )
    model, study = load_model(folder / "run")
    site = view(system_for(study), load_cohort(load_site(folder / "a.yaml"), "ultrasound").cases)
    expected = {
        f"{case.patient[1:]}.png": score for case, score in zip(site.cases, site.scores(model), strict=True)
    }
    rows = rows_of(tmp_path / "p.csv")
    assert list(rows[0]) == ["input", "probability", "prediction", "error"]
    assert {row["input"]: float(row["probability"]) for row in rows} == pytest.approx(expected, abs=1e-5)
    assert all(row["prediction"] == str(int(float(row["probability"]) >= model.threshold)) for row in rows)


def test_every_input_gets_a_row_and_a_failure_its_cause(thyrofed, folder, tmp_path):
    shutil.copy(folder / "a/0.png", tmp_path / "unmarked.png")
    (tmp_path / "broken.png").write_text("not a picture")
    inputs = [tmp_path / "unmarked.png", folder / "a/1.png", tmp_path / "broken.png", tmp_path / "gone.png"]
    done = thyrofed("predict", folder / "run", *inputs, "--out", tmp_path / "p.csv")
    rows = rows_of(tmp_path / "p.csv")
    assert (done.status, "Scored 1 of 4" in done.out) == (0, True)
    assert [row["input"] for row in rows] == list(map(str, inputs))
    assert [bool(row["probability"]) for row in rows] == [not row["error"] for row in rows] == [0, 1, 0, 0]
    assert "No nodule is marked" in rows[0]["error"]
    done = thyrofed("predict", folder / "run", inputs[0], "--out", tmp_path / "p.csv")
    assert (done.status, "No nodule is marked" in done.err) == (2, True)


def test_the_case_table_is_never_overwritten(thyrofed, folder):
    table = folder / "a/cases.csv"
    before = table.read_bytes()
    assert thyrofed("predict", folder / "run", table, "--out", folder / "b/../a/cases.csv").status == 2
    assert table.read_bytes() == before


def test_weights_for_another_build_of_the_network_are_refused(thyrofed, folder, tmp_path):
    description = shutil.copytree(folder / "run/model", tmp_path / "model") / "model.json"
    description.write_text(description.read_text().replace("backbone.bn1.", "backbone.norm1."))
    done = thyrofed("predict", tmp_path / "model", folder / "a/1.png", "--out", tmp_path / "p.csv")
    assert (done.status, "do not fit test_resnet" in done.err) == (2, True)


def test_a_private_study_runs_through_the_gate_and_spends_its_budget(thyrofed, folder, tmp_path):
    sites = [folder / "a.yaml", folder / "b.yaml"]
    done = thyrofed(
        "simulate", folder / "study.yaml", *sites, "--out", tmp_path / "run", "--set", "privacy.epsilon=8"
    )
    assert done.status == 0, done.err
    spent = json.loads((tmp_path / "run/results.json").read_text())["privacy"]
    assert [site["epsilon"] for site in spent] == pytest.approx([7.98, 7.98], abs=0.02)
