import csv

import numpy as np
import pytest
from PIL import Image
from scipy.special import expit

from tests.core.test_export import exported
from tests.ptc_mas.bench import TINY, cases, ptc_mas, view
from thyrofed.model import save_model
from thyrofed.systems.nodules import system as base
from thyrofed.systems.nodules.found import findings_of


@pytest.fixture
def table(tmp_path):
    """Five images, the last without a scale, and a missing one."""
    rows = ["image,mm_per_px"]
    for number, case in enumerate(cases(5, 95)):
        Image.fromarray(case.scans[0].pixels).save(tmp_path / f"{number}.png")
        rows.append(f"{number}.png,{0.25 if number < 4 else ''}")
    (tmp_path / "cases.csv").write_text("\n".join([*rows, "gone.png,0.25"]))
    return tmp_path / "cases.csv"


def predicted(thyrofed, model, study, table):
    save_model(model, study, table.parent / "model")
    assert thyrofed("predict", table.parent / "model", table, "--out", table.parent / "out.csv").status == 0
    with (table.parent / "out.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_raw_images_get_the_studys_scores_with_pictures(trained, thyrofed, table, monkeypatch):
    monkeypatch.setattr(base, "PREDICTED_TOGETHER", 3)
    system, _, outcome = trained
    *rows, unscaled, gone = predicted(thyrofed, outcome.model, system.study, table)
    scores = system.score(outcome.model, view(system, cases(5, 95)))
    assert [float(row["probability"]) for row in rows] == pytest.approx(scores[:4], abs=1e-4)
    assert "mm_per_px" in unscaled["error"]
    assert "No such file" in gone["error"]
    for row in rows:
        assert float(row["width_mm"]) == pytest.approx(float(row["width_px"]) / 4, abs=0.1)
        votes = [float(row[f"probability_{name}"]) for name in ("test_resnet", "test_nfnet")]
        assert float(row["probability"]) == pytest.approx(np.mean(votes), abs=1e-4)
        for column in ("overlay", "activation"):
            colours = np.asarray(Image.open(row[column]), int)
            assert (colours[..., 0] - colours[..., 2] > 50).any()


def test_an_image_in_which_nothing_is_found_says_so(trained, thyrofed, table):
    blind = ptc_mas({"detector": TINY["detector"] | {"confidence": 1}})
    row = predicted(thyrofed, trained[2].model, blind.study, table)[0]
    assert (float(row["probability"]), row["nodules"], row["note"]) == (0, "0", "No nodule was found.")


def test_onnx_gives_the_same_boxes_and_logits(trained, thyrofed, tmp_path):
    system, _, outcome = trained
    model, (case,) = outcome.members["test_resnet"], cases(1, 94)
    sessions = exported(thyrofed, model, system.study, tmp_path)
    (found,) = system.found(model.tensors, [case])
    image = np.asarray(Image.fromarray(case.scans[0].pixels).resize((64, 64), Image.Resampling.BILINEAR))
    _, confidences = sessions["detector"].run(None, {"images": (image[None, None] / 255).astype(np.float32)})
    assert confidences.max() == pytest.approx(found.scans[0].nodules[0].confidence, abs=5e-3)
    pictures = system.members["test_resnet"].crops.of([findings_of(found)])
    images = (pictures.pixels[:, None, 4:-4, 4:-4] / 255).astype(np.float32)
    logits = [
        sessions["test_resnet"].run(None, {"images": x, "radii": pictures.radii})[0]
        for x in (images, images[..., ::-1].copy())
    ]
    logit = np.average(np.mean(logits, axis=0), weights=[x.weight for _, x in findings_of(found)])
    assert expit(logit) == pytest.approx(system.probabilities(model, [found])[0], abs=1e-4)
