import csv
import json
import shutil

import numpy as np
import pytest
import shapely
from PIL import Image
from shapely.geometry import shape

from tests.core.test_export import exported
from tests.plain_federation import PlainFederation
from tests.slide_damage import break_tiles
from thyrofed.federation import TooFewPatients
from thyrofed.library import load_model as load_predictor
from thyrofed.model import load_model
from thyrofed.study import Study, load_study
from thyrofed.systems import system_for
from thyrofed.systems.frozen_triage.findings import Examiner, probabilities
from thyrofed.systems.frozen_triage.segmenter import Segmenter
from thyrofed.systems.frozen_triage.settings import resolve
from thyrofed_client.cohort import load_cohort
from thyrofed_client.site import load_site
from thyrofed_sim.phantoms.slides import (
    GLASS,
    LABORATORIES,
    Laboratory,
    frozen_section,
    write_laboratory,
    write_slide,
)
from thyrofed_sim.simulation import simulate

SLIDES = {"east": (20, 6, 6), "north": (20, 6, 6), "west": (0, 0, 18)}
TRAINING = {"rounds": 3, "steps": 30, "patch_px": 64, "rate": 0.01}


def study_of(**keys):
    return Study(name="slides", system="frozen-triage", **keys)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slides")
    for name, counts in SLIDES.items():
        stains = LABORATORIES[name]
        write_laboratory(folder, name, Laboratory(stains.haematoxylin, stains.eosin, counts), 384)
    return folder


@pytest.fixture(scope="module")
def results(folder):
    options = {"forest_share": 0.65, "trees": 40, "refit_recall": 0.8}
    study = system_for(study_of(options=options, training=TRAINING, held_out="west")).study
    return simulate(study, sorted(folder.glob("sites/*.yaml")), folder / "run")


def cases_at(folder, name):
    return load_cohort(load_site(folder / "sites" / f"{name}.yaml"), "slides").cases


def predict(thyrofed, folder, out, *inputs):
    assert thyrofed("predict", folder / "run", *inputs, "--out", out / "p.csv").status == 0
    with (out / "p.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_a_masked_run_learns_and_reports_on_the_held_out_center(folder, results):
    sections = {section.title: section for section in results.sections}
    figures = {row[0]: row[1] for row in sections["Triage of the held-out slides"].rows}
    assert figures["Dice, without rare subtypes"] > 0.7
    assert figures["AUC, without rare subtypes"] > 0.9
    assert len(sections["The forest's features"].rows) == 30
    assert "on 26 slides" in sections["The forest's features"].text
    assert sum(row[1] for row in sections["Errors by subtype, on test slides"].rows) == 12
    for path in (folder / "run").rglob("*"):
        assert path.is_dir() or b"east-0" not in path.read_bytes()


@pytest.mark.usefixtures("results")
def test_predict_outlines_the_lesion_in_the_slides_own_pixels(thyrofed, folder, tmp_path):
    picture, lesion = frozen_section("PTC", LABORATORIES["east"], np.random.default_rng(3), 512)
    wide = Image.new("RGB", (1400, 1100), GLASS)
    wide.paste(picture.resize((1024, 1024), Image.Resampling.LANCZOS), (300, 50))
    write_slide(tmp_path / "a.tiff", wide, None)
    (tmp_path / "cases.csv").write_text("image;mpp\na.tiff;1,0\n")
    (row,) = predict(thyrofed, folder, tmp_path, tmp_path / "cases.csv")
    assert (row["input"], row["error"]) == ("a.tiff", "")
    assert float(row["probability"]) >= 0.5
    assert row["geojson"].endswith(".geojson")
    features = json.loads((tmp_path / row["geojson"]).read_text())["features"]
    found = shapely.union_all([shape(feature["geometry"]) for feature in features])
    truth = shapely.transform(lesion, lambda points: 2 * points + (300, 50))
    assert 2 * (found & truth).area / (found.area + truth.area) > 0.8
    assert float(row["area_mm2"]) == pytest.approx(truth.area / 1e6, rel=0.3)
    assert Image.open(row["heatmap"]).width == 1200


@pytest.mark.usefixtures("results")
def test_what_cannot_be_read_goes_to_review_and_never_to_benign(thyrofed, folder, tmp_path):
    slides, rng = tmp_path / "slides", np.random.default_rng(0)
    benign = frozen_section("NG", LABORATORIES["east"], rng, 512)[0]
    for name, picture, mpp in (
        ("a-whole", benign, 2),
        ("b-blank", Image.new("RGB", (256, 256), GLASS), 2),
        ("c-unstated", benign, None),
        ("d-coarse", benign, 8),
    ):
        write_slide(slides / f"{name}.tiff", picture, mpp)
    break_tiles(shutil.copy(slides / "a-whole.tiff", slides / "e-damaged.tiff"), 0, [3])
    (slides / "f-broken.svs").write_text("no slide")
    rows = predict(thyrofed, folder, tmp_path, slides, tmp_path / "missing.svs")
    assert [row["prediction"] for row in rows] == ["benign"] + ["review"] * 6
    causes = ["", "No tissue", "states no resolution", "the model reads 2", "", "not a slide", "No such file"]
    for row, cause in zip(rows, causes, strict=True):
        assert cause in row["error"]
        assert bool(row["probability"]) != bool(cause)
    assert rows[4]["lost_tiles"] == "1"


@pytest.mark.usefixtures("results")
def test_real_slides_go_through_predict(thyrofed, folder, tmp_path, real_data):
    rows = predict(thyrofed, folder, tmp_path, real_data / "slides")
    assert [bool(row["probability"]) for row in rows] == [True, False, False]
    assert [row["prediction"] for row in rows[1:]] == ["review", "review"]


def test_a_site_too_small_for_forests_still_gets_a_model_and_is_told(folder):
    system = system_for(study_of(training={"rounds": 1, "steps": 1, "patches": 1, "patch_px": 64}))
    outcome = system.run(PlainFederation(system, {"east": cases_at(folder, "east")}))
    assert list(outcome.model.tensors) == ["unet"]
    assert outcome.sections[-1].title == "No forest was fitted"


def test_without_annotations_nothing_is_trained(folder):
    system = system_for(study_of())
    benign = [case for case in cases_at(folder, "east") if not case.labels["malignant"]]
    with pytest.raises(TooFewPatients, match="annotated lesion"):
        system.run(PlainFederation(system, {"east": benign}))


def test_the_paper_preset_builds_and_takes_a_step(folder):
    options, training = resolve(study_of(preset="paper"))
    assert (training.patch_px, training.batch_size, training.rate, options.windows) == (
        256,
        32,
        0.01,
        "overlapping",
    )
    small = training.model_copy(update={"patches": 1, "batch_size": 2, "patch_px": 64})
    update = Segmenter(options).train(cases_at(folder, "east")[:2], small, 0, 0)
    assert update.change.size > 28e6
    assert 0 < np.abs(update.change).max() < np.inf


def test_the_comparison_arms_run(folder, tmp_path):
    training = {"rounds": 1, "steps": 1, "patches": 1, "patch_px": 64}
    study = study_of(
        options={"trees": 5, "refit_recall": 0.8}, training=training, compare=["local", "pooled"]
    )
    files = [folder / "sites" / f"{name}.yaml" for name in ("east", "north")]
    results = simulate(system_for(study).study, files, tmp_path / "run")
    arms = {each.arm: each.cases for each in results.evaluations if each.site == "all"}
    assert arms == dict.fromkeys(["federated", "pooled", "local:east", "local:north"], 12)


@pytest.mark.usefixtures("results")
def test_the_exported_unet_and_forest_give_the_same_probabilities(thyrofed, folder, tmp_path):
    model, study = load_model(folder / "run")
    sessions, options = exported(thyrofed, model, study, tmp_path), system_for(study).options
    ours, theirs = (Examiner(options, model.tensors["unet"]) for _ in range(2))
    theirs.segment = lambda pixels, _: sessions["unet"].run(None, {"pixels": pixels})[0]
    cases = cases_at(folder, "west")[::4]
    names = json.loads(sessions["forest"].get_modelmeta().custom_metadata_map["characteristics"])
    found = [finding.features for finding in theirs.findings(cases)]
    (votes,) = sessions["forest"].run(None, {"values": [[row[x["name"]] for x in names] for row in found]})
    expected = probabilities(model, ours.findings(cases))
    assert np.ptp(expected) > 0.3
    np.testing.assert_allclose((40 * votes + [row["peak"] for row in found]) / 41, expected, atol=1e-4)
    rows = load_predictor(folder / "run").predict(cases[0].slide.slide.path)
    assert rows["prediction"][0] in ("benign", "malignant", "review")


def test_the_model_is_validated_and_trained_on(folder, results, tmp_path):
    sites, first = sorted(folder.glob("sites/*.yaml")), load_model(folder / "run")[0]
    (tmp_path / "s.yaml").write_text(f"model: {folder / 'run'}\nsites: west")
    validated = simulate(load_study(tmp_path / "s.yaml"), sites, tmp_path / "validated")
    assert validated.evaluations[0].auc == next(e.auc for e in results.evaluations if e.cohort == "external")
    slowly = ["model.use=continue", "sites=", "training={rounds: 1, steps: 1, rate: 1e-6}"]
    simulate(load_study(tmp_path / "s.yaml", slowly), sites, tmp_path / "on")
    moved = load_model(tmp_path / "on")[0].tensors["unet"].array - first.tensors["unet"].array
    assert 0 < np.median(np.abs(moved)) < 1e-4
