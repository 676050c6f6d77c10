import json

import numpy as np
import pytest

from tests.lab import MARKER, Killed, Lab, kind_of, toy_study, write_site
from tests.plain_federation import PlainFederation
from tests.toy_system import Descend, Toy
from thyrofed.blobs import Blob
from thyrofed.errors import InputError, ThyrofedError
from thyrofed.model import load_model
from thyrofed.protocol import Deliver
from thyrofed.refusals import Reason
from thyrofed_client.cohort import load_cohort
from thyrofed_server.results import load_results

pytestmark = pytest.mark.usefixtures("toy")


@pytest.fixture
def lab(tmp_path):
    return Lab(
        [write_site(tmp_path / "sites", name, size) for name, size in [("a", 100), ("b", 60), ("c", 80)]]
    )


def weights_in(run):
    return load_model(run)[0].tensors["w"].array


def steps_in(run):
    return [json.loads(line) for line in (run / "journal" / "steps.jsonl").read_text().splitlines()]


def plainly(lab, study, names="abc"):
    cases = {name: load_cohort(lab.gates[name].site, "features").cases for name in names}
    return Toy(study).run(PlainFederation(Toy(study), cases)).model


def test_the_masked_run_gives_what_plain_averaging_gives(lab, tmp_path):
    results = lab.conduct(toy_study(), tmp_path / "run")
    model, reference = load_model(tmp_path / "run")[0], plainly(lab, toy_study())
    assert model.tensors["w"].array == pytest.approx(reference.tensors["w"].array, abs=2e-3)
    assert model.settings == reference.settings
    assert model.tensors["counter"].array.dtype.kind == "i"
    assert [step["bits"] for step in steps_in(tmp_path / "run") if step["query"] == "descend"] == [32, 16, 16]
    [kept] = [record for record in results.rounds if record.kept]
    assert kept.validation == max(record.validation for record in results.rounds)


def test_masking_changes_no_bit_of_the_model(lab, tmp_path):
    lab.conduct(toy_study(), tmp_path / "masked")
    lab.conduct(toy_study(masking=False), tmp_path / "clear")
    np.testing.assert_array_equal(weights_in(tmp_path / "masked"), weights_in(tmp_path / "clear"))
    assert {step["mode"] for step in steps_in(tmp_path / "masked")} == {"masked", "each"}


def test_the_best_round_is_kept_and_an_overflow_is_repeated_in_32_bits(lab, tmp_path):
    study = toy_study(training={"rates": [1, -500]})
    results = lab.conduct(study, tmp_path / "run")
    assert [step["bits"] for step in steps_in(tmp_path / "run") if step["query"] == "descend"] == [32, 16, 32]
    assert [record.kept for record in results.rounds] == [True, False]
    assert results.rounds[1].validation < 0.3
    assert weights_in(tmp_path / "run") == pytest.approx(plainly(lab, study).tensors["w"].array, abs=1e-5)


def test_a_run_killed_at_any_message_resumes_to_the_same_weights(tmp_path):
    lab = Lab([write_site(tmp_path / "sites", name, 50) for name in "ab"])
    study = toy_study(training={"rates": [1, 1]})
    expected = lab.conduct(study, tmp_path / "whole")
    kills = 0
    # Each life lasts just long enough for a step, and ends in another of its phases.
    for life in [9, 10, 11, 12, 13, 14, 15, 16] * 20:
        lab.received.clear()

        def kill(name, reply, life=life):
            if len(lab.received) == life:
                raise Killed

        lab.after = kill
        try:
            results = lab.conduct(study, tmp_path / "broken")
            break
        except Killed:
            kills += 1
            lab.restart("ab"[kills % 2])
    assert kills >= 8
    np.testing.assert_array_equal(weights_in(tmp_path / "broken"), weights_in(tmp_path / "whole"))
    assert (results.rounds, results.evaluations) == (expected.rounds, expected.evaluations)
    assert not list((tmp_path / "broken").rglob("*.step"))


def in_round(lab, number):
    asks = [request for _, request in lab.sent if kind_of(request) == "Ask"]
    return f"/round {number}".encode() in asks[-1] if asks else False


@pytest.mark.parametrize("phase", ["Ask", "Share", "Collect", "Reveal"])
def test_with_a_quorum_the_run_finishes_when_a_site_dies_in_any_phase(lab, tmp_path, phase):
    def die(name, request):
        if name == "b" and kind_of(request) == phase and in_round(lab, 2):
            lab.offline.add("b")
        return name not in lab.offline

    lab.before = die
    results = lab.conduct(toy_study(quorum=2, deadline_s=0.02), tmp_path / "run")
    second = ("a", "b", "c") if phase == "Reveal" else ("a", "c")
    assert [record.sites for record in results.rounds] == [("a", "b", "c"), second, ("a", "c")]
    assert results.rounds[2].absent == ("b",)
    assert any("b was absent" in note for note in results.notes)
    assert next(record for record in results.evaluations if record.site == "all").auc > 0.75


@pytest.mark.parametrize("phase", ["Ask", "Share", "Collect", "Reveal"])
def test_a_site_that_restarts_in_any_phase_changes_nothing(lab, tmp_path, phase):
    lab.conduct(toy_study(), tmp_path / "calm")
    restarts = []

    def restart(name, request):
        if name == "a" and kind_of(request) == phase and in_round(lab, 2) and not restarts:
            restarts.append(lab.restart("a"))

    lab.before = restart
    lab.conduct(toy_study(), tmp_path / "run")
    assert restarts
    np.testing.assert_array_equal(weights_in(tmp_path / "run"), weights_in(tmp_path / "calm"))


def test_by_default_the_run_waits_for_a_missing_site_and_says_so(lab, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("thyrofed_server.waiting.FIRST_NOTICE_S", 0)
    monkeypatch.setattr("thyrofed_server.exchange.RETRY_S", 0.01)
    looks, online = iter(range(10**6)), lab.get_node_ids
    lab.get_node_ids = lambda: online()[:2] if 8 < next(looks) < 20 else online()
    results = lab.conduct(toy_study(deadline_s=0.001), tmp_path / "run")
    assert "Waiting for c (offline)" in capsys.readouterr().err
    assert {record.sites for record in results.rounds} == {("a", "b", "c")}


def test_a_step_unmasked_before_a_crash_is_repeated_for_the_same_sites_only(lab, tmp_path):
    def lose_b_then_crash(name, request):
        if in_round(lab, 1) and kind_of(request) == "Reveal" and name == "c":
            raise Killed
        return not (name == "b" and in_round(lab, 1))

    lab.before, study = lose_b_then_crash, toy_study(quorum=2, deadline_s=0.02)
    with pytest.raises(Killed):
        lab.conduct(study, tmp_path / "run")
    lab.before = lambda name, request: True
    results = lab.conduct(study, tmp_path / "run")
    assert [record.sites for record in results.rounds] == [("a", "c"), ("a", "b", "c"), ("a", "b", "c")]


def test_a_model_is_sent_to_a_site_once(lab, tmp_path):
    lab.conduct(toy_study(), tmp_path / "run")
    kept = weights_in(tmp_path / "run").tobytes()
    asks = [request for name, request in lab.sent if name == "a" and b'"inputs": ["' in request]
    assert 1 <= sum(kept in request for request in asks) <= 2 < len(asks)


@pytest.mark.parametrize("failure", [None, RuntimeError, InputError, FileNotFoundError])
def test_no_marker_reaches_the_coordinator(lab, tmp_path, monkeypatch, capsys, caplog, failure):
    def fail(self, site):
        raise failure(f"{site.cases[0].patient} in /archive/{MARKER}")

    study, message = toy_study(held_out="c", compare=["local"]), ""
    if failure:
        monkeypatch.setattr(Descend, "answer", fail)
        with pytest.raises(ThyrofedError, match="The site a ") as caught:
            lab.conduct(study, tmp_path / "run")
        message = str(caught.value)
        assert MARKER in caplog.text  # the site's own log has the cause
    else:
        lab.conduct(study, tmp_path / "run")
    files = [path.read_bytes() for path in (tmp_path / "run").rglob("*") if path.is_file()]
    seen = [*files, *(reply for _, reply in lab.received), "".join([message, *capsys.readouterr()]).encode()]
    assert not any(MARKER.encode() in content for content in seen)


def test_a_site_that_is_too_small_is_named_and_left_out(tmp_path):
    lab = Lab([write_site(tmp_path, name, size) for name, size in [("a", 100), ("b", 60), ("tiny", 4)]])
    results = lab.conduct(toy_study(), tmp_path / "run")
    assert {record.sites for record in results.rounds} == {("a", "b")}
    assert "tiny has fewer than 5 training patients" in results.notes[0]
    with pytest.raises(InputError, match="1 of the sites can train, and 2 must"):
        lab.conduct(toy_study(sites=["a", "tiny"]), tmp_path / "other")


def test_a_single_training_site_must_be_named_in_the_study(tmp_path):
    lab = Lab([write_site(tmp_path, name) for name in "ab"])
    with pytest.raises(InputError, match="nothing could mask"):
        lab.conduct(toy_study(held_out="b"), tmp_path / "run")
    assert lab.conduct(toy_study(sites="a", held_out="b"), tmp_path / "run").rounds[0].sites == ("a",)


def test_each_site_receives_the_model_and_a_report_that_can_run_nothing(lab, tmp_path):
    results = lab.conduct(toy_study(held_out="c"), tmp_path / "run")
    for gate in lab.gates.values():
        [folder] = (gate.site.state / "results").iterdir()
        assert load_model(folder)[0].digest == load_model(tmp_path / "run")[0].digest
        assert load_results(folder) == results
        assert "default-src 'none'" in (folder / "report.html").read_text()[:200]
    for name in ("../identity.key", "model/without-a/../../../audit.jsonl", "/report.html", "start.py"):
        request = Deliver.model_construct(run="0" * 32, files={name: Blob([0])})
        assert lab.send("a", request).reason == Reason.MALFORMED
