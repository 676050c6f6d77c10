"""Exported models, in ONNX Runtime, against `thyrofed predict`."""

import json

import numpy as np
import onnxruntime
import pytest
import torch
from scipy.special import logit

from tests.classifier.bench import cases, classifier, view
from tests.llr_rf.bench import skewed_sites, system_with
from tests.plain_federation import PlainFederation
from thyrofed.model import save_model
from thyrofed.systems.classifier.crops import pictures_of
from thyrofed.systems.llr_rf.encoding import Table
from thyrofed.systems.llr_rf.scoring import Fitted, scores_by_fit
from thyrofed.training.augment import centre


def session_of(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def exported(thyrofed, model, study, folder):
    """A session for each file that the command writes."""
    save_model(model, study, folder / "model")
    done = thyrofed("export", folder / "model", "--out", folder / "onnx")
    assert done.status == 0, done.err
    assert not any(b"site-packages" in path.read_bytes() for path in folder.glob("onnx/*"))
    return {path.stem: session_of(path) for path in folder.glob("onnx/*.onnx")}


@pytest.mark.parametrize("kind", ["forest", "logistic"])
def test_a_table_model_gives_the_same_scores_from_its_metadata_alone(kind, thyrofed, tmp_path):
    sites, system = skewed_sites(), system_with(model=kind, comparisons=[], repeats=2)
    model = system.run(PlainFederation(system, sites)).model
    session = exported(thyrofed, model, system.study, tmp_path)[kind]
    metadata = session.get_modelmeta().custom_metadata_map
    columns = json.loads(metadata["characteristics"])
    rows = [dict(case.values) for case in next(iter(sites.values()))]
    for row, column in zip(rows, columns, strict=False):
        row[column["name"]] = ""

    def number(column, cell):
        places = {word: place for place, level in enumerate(column["levels"]) for word in level}
        return np.nan if cell == "" else places[cell] if places else float(cell)

    values = np.array([[number(column, row.get(column["name"], "")) for column in columns] for row in rows])
    ours = scores_by_fit(model, Table.read(Fitted.of(model).encoding, rows)).mean(0)
    assert ours.std() > 0.1
    np.testing.assert_allclose(session.run(None, {"values": values})[0], ours, atol=1e-9)
    assert float(metadata["threshold"]) == model.threshold


@pytest.mark.parametrize(
    "options", [{}, {"input": "image"}, {"input": "image", "pooling": "regions", "size": 64}]
)
def test_the_classifier_gives_the_same_scores(options, thyrofed, tmp_path):
    system, unseen = classifier(options, {"rounds": 2}), cases(5, 7)
    sites = {name: cases(20, seed) + cases(12, seed + 9, "validation") for seed, name in enumerate("ab")}
    model = system.run(PlainFederation(system, sites)).model
    session = exported(thyrofed, model, system.study, tmp_path)["classifier"]
    pictures = pictures_of([case.scans for case in unseen], system.options)
    given = {
        "images": centre(torch.from_numpy(pictures.pixels), pictures.size).numpy(),
        "radii": pictures.radii,
    }
    (logits,) = session.run(None, {port.name: given[port.name] for port in session.get_inputs()})
    ours = logit(system.score(model, view(system, unseen)))
    assert ours.std() > 1e-3
    np.testing.assert_allclose(logits, ours, atol=1e-4)
