"""Differential privacy as the gate enforces it."""

import shutil

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.stats import norm

from tests.lab import MARKER, RUN, Killed, Lab, toy_study, write_site
from tests.toy_system import CountPatients, Descend, Unbounded
from thyrofed.blobs import Blob
from thyrofed.errors import InputError, ThyrofedError
from thyrofed.masking.encoding import Scale, decode_statistics
from thyrofed.protocol import Close, Opened
from thyrofed.refusals import Reason
from thyrofed_client.audit import AuditLog
from thyrofed_client.ledger import Ledger

pytestmark = pytest.mark.usefixtures("toy")

# Unmasked, so that the tests see what one site releases.
PRIVATE = toy_study(privacy={"epsilon": 2}, masking=False)
COUNT = CountPatients(group="train")


def lab_in(folder, **site):
    return Lab([write_site(folder, "a", **site), write_site(folder, "b"), write_site(folder, "c")])


def ledger_of(lab):
    return Ledger(lab.gates["a"].database)


def values_of(reply):
    return decode_statistics(reply.words[0].array)


def test_the_noise_is_what_the_ledger_is_charged_for_and_ignores_the_seed(tmp_path):
    lab, copies, noise = lab_in(tmp_path), 20_000, []
    for run in (RUN, "1" * 32):
        lab.open("a", PRIVATE, run)
        noise.append(values_of(lab.ask("a", CountPatients(group="train", copies=copies), run=run))[::2] - 60)
    [charge, _] = ledger_of(lab).charges()
    assert noise[0].std() == pytest.approx(charge.noise_multiplier * (2 * copies) ** 0.5, rel=0.03)
    assert abs(np.corrcoef(noise)[0, 1]) < 0.05

    # The study plans five Gaussian releases on every patient, whose exact epsilon has a closed form.
    mu = 5**0.5 / charge.noise_multiplier
    exact = brentq(lambda e: norm.cdf(mu / 2 - e / mu) - np.exp(e) * norm.cdf(-mu / 2 - e / mu) - 1e-5, 0, 20)
    assert 1.97 < exact <= 2


def test_asking_again_gives_the_same_answer_at_no_cost_even_after_a_restart(tmp_path):
    lab = lab_in(tmp_path)
    lab.open("a", PRIVATE)
    first = values_of(lab.ask("a", COUNT))
    lab.restart("a")
    assert values_of(lab.ask("a", COUNT)).tolist() == first.tolist()
    assert len(ledger_of(lab).charges()) == 1
    assert lab.ask("a", COUNT, position="1").reason == Reason.NOT_ALLOWED  # the plan has it once


def test_a_site_killed_between_charging_and_replying_keeps_the_charge(tmp_path, monkeypatch):
    lab, record = lab_in(tmp_path), AuditLog.record
    lab.open("a", PRIVATE)

    def die_before_release(self, event, **facts):
        if event == "release":
            raise Killed
        record(self, event, **facts)

    with monkeypatch.context() as patch:
        patch.setattr(AuditLog, "record", die_before_release)
        with pytest.raises(Killed):
            lab.ask("a", COUNT)
    lab.restart("a")
    spent = ledger_of(lab).epsilon(1e-5)
    assert spent > 0.5
    assert lab.ask("a", COUNT).words
    assert ledger_of(lab).epsilon(1e-5) == spent


def test_a_query_without_a_sensitivity_is_refused(tmp_path):
    lab = lab_in(tmp_path)
    lab.open("a", PRIVATE)
    assert lab.ask("a", Unbounded(group="train")).reason == Reason.UNBOUNDED
    assert ledger_of(lab).charges() == []


def test_a_private_update_has_the_declared_weight_and_no_loss(tmp_path):
    lab = lab_in(tmp_path, edit=lambda rows: [row | {"malignant": ""} for row in rows[:30]] + rows[30:])
    lab.open("a", PRIVATE)
    query, scale = (
        Descend(group="train", weights=Blob(np.zeros(3))),
        Scale(bits=32, lengths=[3], limits=[1e4]),
    )
    assert decode_statistics(lab.ask("a", query, scale=scale).words[1].array).tolist() == [60, 0, 0]


def test_budgets_add_up_over_runs_at_the_sites_own_delta(tmp_path):
    lab = lab_in(tmp_path, policy={"max_epsilon": 3.5, "delta": 1e-7})
    spent = [lab.conduct(PRIVATE, tmp_path / f"run{number}").privacy[0] for number in range(2)]
    assert spent[0].delta == 1e-7
    assert 2 < spent[0].epsilon == spent[0].epsilon_total < spent[1].epsilon_total < 2 * spent[0].epsilon
    charges = ledger_of(lab).charges()
    with pytest.raises(InputError, match=f"overspend.* epsilon {3.5 - spent[1].epsilon_total:.2f} left"):
        lab.conduct(PRIVATE, tmp_path / "third")
    assert ledger_of(lab).charges() == charges


def test_two_open_runs_cannot_both_spend_the_same_budget(tmp_path):
    lab = lab_in(tmp_path, policy={"max_epsilon": 2})
    assert all(isinstance(lab.open("a", PRIVATE, run), Opened) for run in (RUN, "1" * 32))
    assert lab.ask("a", COUNT).words
    assert lab.ask("a", COUNT, run="1" * 32).reason == Reason.BUDGET


def test_the_whole_study_with_its_rotations_and_local_arm_stays_within_epsilon(tmp_path):
    study = toy_study(privacy={"epsilon": 2}, held_out="each", compare="local")
    results = lab_in(tmp_path).conduct(study, tmp_path / "run")
    assert all(1.7 < site.epsilon <= 2 for site in results.privacy)
    assert {record.loss for record in results.rounds} == {None}


def test_a_study_that_another_site_refuses_marks_nobody(tmp_path):
    lab = Lab([write_site(tmp_path, "a"), write_site(tmp_path, "b", policy={"max_epsilon": 1})])
    for study in (PRIVATE, toy_study()):
        with pytest.raises(InputError, match="The site b"):
            lab.conduct(study, tmp_path / "run")
    assert ledger_of(lab).marks() == {}


def test_patients_once_read_without_noise_are_never_reported_as_covered(tmp_path):
    lab = lab_in(tmp_path)
    lab.conduct(toy_study(), tmp_path / "plain")
    spent = lab.conduct(PRIVATE, tmp_path / "private").privacy[0]
    assert (spent.covered_patients, spent.uncovered_patients) == (0, 100)


def test_a_held_out_site_with_a_budget_keeps_its_training_patients_out_of_validation(tmp_path):
    lab = lab_in(tmp_path, policy={"max_epsilon": 8})
    results = lab.conduct(toy_study(privacy={"epsilon": 2}, held_out="a"), tmp_path / "run")
    assert {record.patients for record in results.evaluations if record.cohort == "external"} == {40}
    assert results.privacy[0].epsilon == 0


def test_no_release_without_noise_depends_on_a_protected_patient(tmp_path):
    """Not even when the site is the held-out center of a later study without privacy."""

    def releases(folder, change):
        lab = lab_in(folder, edit=lambda rows: [row | change.get(row["patient"], {}) for row in rows])
        opened = lab.open("a", PRIVATE)
        lab.ask("a", COUNT)
        unnoised = [values_of(lab.ask("a", CountPatients(group=g))).tolist() for g in ("all", "validation")]
        closed = lab.send("a", Close(run=RUN))
        lab.conduct(toy_study(held_out="a"), folder / "later")
        with pytest.raises(InputError, match="patients of a are protected"):
            lab.conduct(toy_study(sites=["a", "b"]), folder / "refused")
        return opened, unnoised, closed, [reply for name, reply in lab.received if name == "a"]

    unchanged = releases(tmp_path / "0", {})
    for number, change in enumerate([{"malignant": 0}, {"malignant": 1}, {"malignant": ""}, {"x": 40}], 1):
        assert releases(tmp_path / str(number), {f"{MARKER}1": change}) == unchanged
    assert releases(tmp_path / "control", {f"{MARKER}4": {"x": 40}}) != unchanged  # a test patient


def test_a_site_whose_ledger_was_lost_refuses_private_studies(tmp_path):
    lab = lab_in(tmp_path)
    lab.conduct(PRIVATE, tmp_path / "run")
    lab.gates["a"].database.close()
    (tmp_path / "a.state" / "ledger.sqlite").unlink()
    lab.restart("a")
    assert lab.open("a", PRIVATE).reason == lab.open("a", PRIVATE).reason == Reason.LEDGER
    assert lab.open("a", toy_study(), "1" * 32).reason == Reason.LEDGER  # it has forgotten whom it protects


def test_the_coordinator_reminds_a_site_that_was_restored_from_an_older_backup(tmp_path):
    lab, state = lab_in(tmp_path), tmp_path / "a.state"
    shutil.copytree(state, tmp_path / "backup")
    lab.conduct(PRIVATE, tmp_path / "run")
    lab.gates["a"].database.close()
    shutil.rmtree(state)
    (tmp_path / "backup").rename(state)
    lab.restart("a")
    for study in (PRIVATE, toy_study(held_out="a")):
        with pytest.raises(ThyrofedError, match="older than its last release"):
            lab.conduct(study, tmp_path / "again")
