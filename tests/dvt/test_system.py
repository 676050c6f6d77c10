import csv
import json
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.core.test_export import exported
from tests.plain_federation import PlainFederation
from thyrofed.errors import InputError
from thyrofed.federation import TooFewPatients
from thyrofed.model import load_model
from thyrofed.query import SiteView
from thyrofed.study import Study, load_study
from thyrofed.systems import system_for
from thyrofed.systems.dvt.slices import thyroid_run
from thyrofed.systems.dvt.views import joined_pairs, slices_of
from thyrofed_client.cohort import load_cohort
from thyrofed_client.site import load_site
from thyrofed_server.results import load_results
from thyrofed_sim.phantoms import ct
from thyrofed_sim.simulation import simulate

STUDIES = Path(__file__).parents[2] / "simulations/studies"
SMALL = [
    "options={network: test_vit, pretrained: false, depth: 1, size: [32, 64], comparisons: no-transfer}",
    "training={finder_rounds: 3, epochs: 6, rounds: 1, batch_size: 4, finder_rate: 0.001}",
]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    out = tmp_path_factory.mktemp("demo")
    ct.write_demo(out, share=0.1)
    for site in out.glob("sites/*.yaml"):
        site.write_text(site.read_text() + "policy: {min_patients: 2}\n")
    simulate(load_study(out / "study.yaml", SMALL), sorted(out.glob("sites/*.yaml")), out / "run")
    return out


def cases_of(demo, name):
    return load_cohort(load_site(demo / "sites" / f"{name}.yaml"), "ct").cases


def predicted(thyrofed, demo, out, *inputs):
    assert thyrofed("predict", demo / "run", *inputs, "--out", out / "p.csv").status == 0
    return list(csv.DictReader((out / "p.csv").read_text().splitlines()))


def test_the_report_and_predict_agree_on_the_held_out_slices(demo, tmp_path, thyrofed):
    rows = predicted(thyrofed, demo, tmp_path, demo / "data/riverside/cases.csv")
    cases, wrong = cases_of(demo, "riverside"), 0
    for row, case in zip(rows, cases, strict=True):
        first, last = map(int, row["thyroid_slices"].split("-"))
        assert row["slices_used"].split() == [str(number) for number in range(first, last + 1)]
        assert Image.open(row["montage"]).width > 400
        wrong += len(set(range(first, last + 1)) ^ set(case.ct.thyroid))
    results = json.loads((demo / "run/results.json").read_text())
    section = next(each for each in results["sections"] if "held-out" in each["title"])
    accuracy = section["rows"][0][section["columns"].index("Slice accuracy")]
    assert accuracy == pytest.approx(1 - wrong / sum(len(case.ct.pixels) for case in cases))
    assert accuracy > 0.85
    assert {each["model"] for each in results["evaluations"]} == {"final", "no-transfer"}

    model, study = load_model(demo / "run")
    unmarked = [replace(case, ct=replace(case.ct, thyroid=None)) for case in cases]
    scores = SiteView("riverside", system_for(study), unmarked, 2, 0).scores(model)
    assert [float(row["probability"]) for row in rows] == pytest.approx(scores)


def test_a_scan_without_thyroid_is_reported_and_not_scored(demo, tmp_path, thyrofed):
    rng, scanner = np.random.default_rng(0), ct.HOSPITALS[0].scanner
    hu, thyroid = ct.scan(ct.Neck(rng, malignant=True), scanner, np.arange(-100.0, -50, 5), rng)
    ct.write_series(tmp_path / "chest", hu, scanner, "P1")
    (row,) = predicted(thyrofed, demo, tmp_path, tmp_path / "chest")
    assert not thyroid
    assert (row["input"], row["probability"], row["thyroid_slices"]) == (str(tmp_path / "chest"), "", "none")
    assert "No thyroid" in row["error"]


def test_an_export_gives_a_row_for_each_examination(demo, tmp_path, thyrofed):
    rows = predicted(thyrofed, demo, tmp_path, demo / "data/riverside", tmp_path / "absent")
    assert [Path(row["input"]).name for row in rows] == [
        *(f"RIVERSIDE-{n:04}" for n in range(1, 9)),
        "absent",
    ]
    assert "No such file" in rows[-1]["error"]


def test_one_hospital_trains_and_another_validates(demo, tmp_path):
    study = load_study(STUDIES / "dvt-two-hospitals.yaml", [*SMALL, "options.comparisons=[]"])
    results = simulate(study, sorted(demo.glob("sites/*.yaml")), tmp_path)
    assert {site for each in results.rounds for site in each.sites} == {"harbor"}
    assert results.sections[-1].rows[0][:2] == ("hillside", 11)


def test_real_series_each_get_a_row_and_a_montage(demo, real_data, tmp_path, thyrofed):
    with tarfile.open(real_data / "ct/siemens_chest_8mm.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    rows = predicted(thyrofed, demo, tmp_path, tmp_path / "siemens_chest_8mm", *real_data.glob("ct/*.dcm"))
    assert [Path(row["montage"]).is_file() for row in rows] == [True] * 3


def test_one_marked_site_is_not_enough_to_mask_its_update(demo):
    system = system_for(load_study(demo / "study.yaml", SMALL))
    unmarked = [replace(case, ct=replace(case.ct, thyroid=None)) for case in cases_of(demo, "hillside")]
    with pytest.raises(TooFewPatients, match="marked scans: 1, of 2"):
        system.run(PlainFederation(system, {"a": cases_of(demo, "harbor"), "b": unmarked}))


@pytest.mark.parametrize(
    ("study", "cause"),
    [
        ({"privacy": {"epsilon": 8}}, "dvt does not train under differential privacy"),
        ({"options": {"patching": "literal"}}, "no ImageNet weights fit"),
        ({"options": {"comparisons": ["alexnet"]}}, "a size of 64"),
    ],
)
def test_refusals(study, cause):
    with pytest.raises(InputError, match=cause):
        system_for(Study(name="s", system="dvt", **study))


def test_the_ready_studies_resolve_to_themselves():
    studies = [load_study(path) for path in STUDIES.glob("dvt*")]
    assert len(studies) == 4
    assert all(system_for(study).study.digest == study.digest for study in studies)


def test_the_exported_networks_give_the_same_slices_and_risk(demo, tmp_path, thyrofed):
    model, study = load_model(demo / "run")
    sessions, system = exported(thyrofed, model, study, tmp_path), system_for(study)
    cases = cases_of(demo, study.held_out[0])[:3]
    for case, ours in zip(cases, system.score(model, SiteView("a", system, cases, 1, 0)), strict=True):
        slices = slices_of(case.ct, np.arange(len(case.ct.pixels)), system.options).numpy()
        run = thyroid_run(sessions["finder"].run(None, {"slices": slices})[0], case.ct.z_mm)
        pairs = joined_pairs(case.ct, run, system.options).numpy()
        assert sessions["risk"].run(None, {"pairs": pairs})[0] == pytest.approx([ours], abs=1e-5)


def test_the_model_is_validated_and_trained_on(demo, tmp_path):
    sites, first = sorted(demo.glob("sites/*.yaml")), load_model(demo / "run")[0]
    (tmp_path / "s.yaml").write_text(f"model: {demo / 'run'}")
    external = [e for e in load_results(demo / "run").evaluations if e.cohort == "external"]
    validated = simulate(load_study(tmp_path / "s.yaml"), sites, tmp_path / "validated")
    assert validated.evaluations[0].auc == external[0].auc
    slowly = ["model.use=continue", "training={finder_rounds: 1, epochs: 1, rate: 1e-6, token_rate: 1e-6}"]
    simulate(load_study(tmp_path / "s.yaml", slowly), sites, tmp_path / "on")
    moved = load_model(tmp_path / "on")[0].tensors["risk"].array - first.tensors["risk"].array
    assert 0 < np.median(np.abs(moved)) < 1e-4
