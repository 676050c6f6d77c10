"""Studies that name a finished model, through real gates."""

import json
import shutil

import numpy as np
import pytest

from tests.lab import MARKER, Killed, Lab, toy_study, write_site
from thyrofed.errors import InputError
from thyrofed.model import load_model
from thyrofed.study import load_study
from thyrofed_client.approvals import Approvals, Proposal
from thyrofed_client.audit import AuditLog
from thyrofed_client.consent import describe

pytestmark = pytest.mark.usefixtures("toy")


@pytest.fixture
def first(tmp_path, toy):
    """Trained at a and b. Later, a has 40 more patients, and c joins."""
    Lab([write_site(tmp_path, name) for name in "ab"]).conduct(toy_study(), tmp_path / "first")
    return Lab([write_site(tmp_path, "a", 140), tmp_path / "b.yaml", write_site(tmp_path, "c", 60)])


def study_in(folder, text, *overrides):
    (folder / "second.yaml").write_text(text)
    return load_study(folder / "second.yaml", overrides)


def weights_in(run):
    return load_model(run)[0].tensors["w"].array


def test_a_validation_counts_only_patients_whom_the_model_has_not_met(first, tmp_path):
    results = first.conduct(study_in(tmp_path, "model: first"), tmp_path / "second")
    assert {e.site: e.patients for e in results.evaluations} == {"a": 40, "c": 60, "all": 100}
    assert {(e.cohort, e.threshold) for e in results.evaluations} == {
        ("external", load_model(tmp_path / "first")[0].threshold)
    }
    assert not results.rounds
    assert any(note.startswith("b has fewer than 5") for note in results.notes)
    assert load_model(tmp_path / "second")[0].digest == load_model(tmp_path / "first")[0].digest
    assert not any(str(tmp_path).encode() in request for _, request in first.sent if b'"Open"' in request)
    assert not any(MARKER.encode() in path.read_bytes() for path in tmp_path.glob("second/**/*.*"))


def test_one_new_hospital_validates_alone(first, tmp_path):
    results = first.conduct(study_in(tmp_path, "model: first/model\nsites: c"), tmp_path / "second")
    assert [e.patients for e in results.evaluations if e.site == "c"] == [60]


def test_a_site_that_has_lost_its_record_refuses(first, tmp_path):
    shutil.rmtree(tmp_path / "a.state" / "seen")
    with pytest.raises(InputError, match="a helped to train the model, but has no record"):
        first.conduct(study_in(tmp_path, "model: first"), tmp_path / "second")


def test_nobody_new_is_an_error(first, tmp_path):
    with pytest.raises(InputError, match=r"No site can validate.*added after"):
        first.conduct(study_in(tmp_path, "model: first\nsites: b"), tmp_path / "second")


def test_training_goes_on_from_the_model_and_is_compared_with_it(first, tmp_path):
    study = study_in(tmp_path, "model: first\ntraining: {rates: [0.001]}", "model.use=continue")
    results = first.conduct(study, tmp_path / "second")
    moved = np.abs(weights_in(tmp_path / "second") - weights_in(tmp_path / "first")).max()
    assert 0 < moved < 0.001 < np.abs(weights_in(tmp_path / "first")).max() / 100
    assert ("final", "start") in {(c.model, c.other_model) for c in results.comparisons}
    trained = json.loads((tmp_path / "second/model/model.json").read_text())["trained"]
    assert {site: len(runs) for site, runs in trained.items()} == {"a": 2, "b": 2, "c": 1}


def test_a_run_resumes_from_its_own_study_file_once_the_model_is_gone(first, tmp_path):
    def kill(name, request):
        if b"round 2" in request:
            raise Killed

    study = study_in(tmp_path, "model: {path: first, use: continue}")
    first.conduct(study, tmp_path / "whole")
    first.before = kill
    with pytest.raises(Killed):
        first.conduct(study, tmp_path / "second")
    shutil.rmtree(tmp_path / "first")
    first.before = lambda name, request: True
    first.conduct(load_study(tmp_path / "second/study.yaml"), tmp_path / "second")
    assert np.array_equal(weights_in(tmp_path / "second"), weights_in(tmp_path / "whole"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("model: nowhere", "not a model folder"),
        ("model: first\ntarget: lnm", "`target` differs from the model's"),
        ("model: first\nheld_out: c", "`held_out` has no meaning"),
        ("model: {path: first, use: continue}\noptions: {size: 3}", "`options` differs"),
        ("model: {path: first, use: continue}\nheld_out: a", "was trained at a"),
        ("model: {path: first, use: continue}\nheld_out: each", "was trained at a"),
        ("model: {use: continue}", "give the model's folder"),
    ],
)
def test_what_cannot_hold_is_refused(first, tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        study_in(tmp_path, text)


def test_the_approval_says_who_is_read(first, tmp_path):
    gate, proposal = first.gates["a"], Proposal(study_in(tmp_path, "model: first"), {}, "waiting")
    text = " ".join(describe(proposal, gate.site, Approvals(gate.database, AuditLog(gate.database))).split())
    assert "It trains nothing" in text
    assert "who were added since" in text
    assert "change of three weights" not in text


def test_a_simulation_knows_its_later_patients_too(tmp_path, thyrofed):
    sites = [write_site(tmp_path, name) for name in "ab"]
    (tmp_path / "one.yaml").write_text("system: toy")
    (tmp_path / "two.yaml").write_text("model: first")
    assert thyrofed("simulate", tmp_path / "one.yaml", *sites, "--out", tmp_path / "first").status == 0
    write_site(tmp_path, "a", 130)
    assert thyrofed("simulate", tmp_path / "two.yaml", *sites, "--out", tmp_path / "second").status == 0
    evaluations = json.loads((tmp_path / "second/results.json").read_text())["evaluations"]
    assert {e["patients"] for e in evaluations} == {30}


def test_a_site_tunes_the_model_for_itself(first, tmp_path, thyrofed):
    done = thyrofed("tune", tmp_path / "c.yaml", tmp_path / "first", "--out", tmp_path / "own")
    assert done.status == 0, done.err
    evaluations = json.loads((tmp_path / "own/results.json").read_text())["evaluations"]
    assert {e["model"] for e in evaluations if e["site"] == "c"} == {"final", "start"}
    assert not np.array_equal(weights_in(tmp_path / "own"), weights_in(tmp_path / "first"))
