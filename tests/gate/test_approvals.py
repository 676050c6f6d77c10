import io

import pytest

from tests.lab import Lab, toy_study, write_site
from tests.toy_system import CountPatients
from thyrofed.identity import fingerprint
from thyrofed.protocol import Opened
from thyrofed.refusals import Reason

pytestmark = pytest.mark.usefixtures("toy")


@pytest.fixture
def lab(tmp_path):
    (tmp_path / "toy.yaml").write_text("system: toy\n")
    return Lab([write_site(tmp_path, name, 20, {"auto_approve": name == "b"}) for name in "ab"])


def with_new_key(lab, name):
    return {each: gate.identity for each, gate in lab.gates.items()} | {name: "ab" * 32}


def test_a_study_waits_until_staff_have_read_and_approved_it(lab, thyrofed, monkeypatch):
    assert lab.open("a", toy_study()).reason == Reason.AWAITING_APPROVAL
    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    shown = thyrofed("site", "approve", lab.files["a"]).out
    for fact in (CountPatients.leaves, "masked total", "NO noise", fingerprint(lab.gates["b"].identity)):
        assert fact in shown
    assert "UNMASKED" not in shown
    assert lab.open("a", toy_study()).reason == Reason.AWAITING_APPROVAL
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    thyrofed("site", "approve", lab.files["a"])
    assert isinstance(lab.open("a", toy_study()), Opened)
    assert lab.open("a", toy_study(seed=1), "1" * 32).reason == Reason.AWAITING_APPROVAL


@pytest.mark.parametrize("keys", [{"masking": False}, {"compare": "local"}])
def test_what_leaves_unmasked_is_named(lab, thyrofed, keys):
    lab.open("a", toy_study(**keys))
    assert "UNMASKED" in thyrofed("site", "approve", lab.files["a"], "--yes").out


def test_a_study_cannot_write_on_the_screen(lab, thyrofed):
    lab.open("a", toy_study(target="x\x1b[2Jy"))
    assert "\x1b" not in thyrofed("site", "approve", lab.files["a"], "--yes").out


def test_approval_ahead_pins_keys_on_first_use_and_a_new_member_needs_another(lab, thyrofed, tmp_path):
    assert thyrofed("site", "approve", lab.files["a"], tmp_path / "toy.yaml", "--yes").status == 0
    assert isinstance(lab.open("a", toy_study()), Opened)
    assert (
        lab.open("a", toy_study(), "1" * 32, members=with_new_key(lab, "c")).reason
        == Reason.AWAITING_APPROVAL
    )


def test_a_changed_key_needs_staff_even_with_auto_approve(lab, thyrofed):
    assert isinstance(lab.open("b", toy_study()), Opened)
    changed = with_new_key(lab, "a")
    assert lab.open("b", toy_study(seed=1), "1" * 32, members=changed).reason == Reason.AWAITING_APPROVAL
    assert "CHANGED" in thyrofed("site", "approve", lab.files["b"], "--yes").out
    assert isinstance(lab.open("b", toy_study(seed=1), "1" * 32, members=changed), Opened)


def test_declining_stops_a_run_that_is_going_on(lab, thyrofed, tmp_path):
    lab.open("b", toy_study())
    thyrofed("site", "approve", lab.files["b"], tmp_path / "toy.yaml", "--decline", "--yes")
    assert lab.ask("b", CountPatients(group="train"), "masked").reason == Reason.DECLINED
    assert "declined" in thyrofed("site", "status", lab.files["b"]).out


def test_a_study_that_comes_again_shows_what_changed(lab, thyrofed):
    lab.open("a", toy_study(privacy={"epsilon": 1}))
    assert "Changed since" not in thyrofed("site", "approve", lab.files["a"], "--yes").out
    lab.open("a", toy_study(privacy={"epsilon": 9}), "1" * 32)
    assert "privacy.epsilon: 1.0 -> 9.0" in thyrofed("site", "approve", lab.files["a"], "--yes").out
