import sqlite3

import numpy as np
import pytest

from tests.lab import RUN, Lab, toy_study, write_site
from tests.toy_system import CountPatients, Descend
from thyrofed import wire
from thyrofed.blobs import Blob
from thyrofed.masking.encoding import Scale, decode_statistics
from thyrofed.protocol import Collect, Refusal, Reveal, Share, Shares
from thyrofed.refusals import SENTENCES, Reason
from thyrofed_client.audit import AuditLog

pytestmark = pytest.mark.usefixtures("toy")

COUNT = CountPatients(group="train")


@pytest.fixture
def lab(tmp_path):
    return Lab([write_site(tmp_path, name, 20) for name in "abc"])


def test_every_reason_has_a_sentence():
    assert SENTENCES.keys() == set(Reason)


@pytest.mark.parametrize(
    ("study", "how"),
    [
        ({}, {"mode": "clear"}),
        ({}, {"mode": "each"}),
        ({}, {"mode": "clear", "sites": ["a"]}),
        ({}, {"mode": "masked", "sites": ["a"]}),
        ({}, {"mode": "masked", "sites": ["a", "stranger"]}),
        ({"masking": False}, {"mode": "clear", "sites": ["a"]}),
        ({"compare": "local"}, {"mode": "clear"}),
        ({"held_out": "a"}, {"mode": "masked"}),
    ],
)
def test_an_answer_leaves_only_in_the_way_that_was_approved(lab, study, how):
    lab.open("a", toy_study(**study))
    assert lab.ask("a", COUNT, **how).reason == Reason.NOT_ALLOWED


def test_a_group_under_min_patients_gets_no_answer_however_many_rows_it_has(lab):
    opened = lab.open("a", toy_study(masking=False))
    assert opened.groups == ("train", "all")
    assert lab.ask("a", CountPatients(group="validation")).reason == Reason.TOO_FEW  # 4 patients, 6 rows


def test_a_step_is_unmasked_for_one_set_of_survivors_across_restarts(lab):
    def attempt(survivors):
        keys = {name: lab.ask(name, COUNT, "masked").keys for name in "abc"}
        sealed = {n: lab.send(n, Share(run=RUN, key=keys[n].masking, keys=keys)).shares for n in keys}
        own = {"run": RUN, "key": keys["a"].masking}
        masked = lab.send("a", Collect(**own, sealed={name: sealed[name]["a"] for name in "bc"}))
        return masked.words[0].array.tolist(), lab.send("a", Reveal(**own, survivors=list(survivors)))

    for name in "abc":
        lab.open(name, toy_study())
    first, _ = attempt("abc")
    lab.restart("a")
    assert attempt("ab")[1].reason == Reason.MASKING
    again, shares = attempt("abc")
    assert isinstance(shares, Shares)
    assert again != first


def test_an_update_that_is_not_finite_never_leaves(lab):
    lab.open("a", toy_study(masking=False))
    query, scale = Descend(group="train", weights=Blob([np.nan] * 3)), Scale(bits=16, lengths=[3], limits=[1])
    assert lab.ask("a", query, scale=scale).reason == Reason.OUT_OF_RANGE


def test_new_cases_wait_for_the_next_run_and_a_removed_one_ends_this_run(lab, tmp_path):
    lab.open("a", toy_study(masking=False))
    write_site(tmp_path, "a", 40)
    lab.restart("a")
    assert decode_statistics(lab.ask("a", COUNT).words[0].array)[0] == 12
    write_site(tmp_path, "a", 40, edit=lambda rows: rows[1:])
    lab.restart("a")
    assert lab.ask("a", COUNT).reason == Reason.COHORT_CHANGED


def test_nothing_is_released_when_the_audit_log_cannot_be_written(lab, monkeypatch):
    def full_disk(self, text):
        raise OSError(28, "No space left on device")

    lab.open("a", toy_study(masking=False))
    monkeypatch.setattr(AuditLog, "_append", full_disk)
    assert lab.ask("a", COUNT).reason == Reason.RESOURCES


@pytest.mark.parametrize("payload", [b"", b"\xff" * 64, wire.pack(Refusal(reason=Reason.FAILED))])
def test_a_malformed_request_gets_a_code(lab, payload):
    assert wire.unpack(lab.gates["a"].reply(payload), [Refusal]).reason == Reason.MALFORMED


def test_other_versions_and_unknown_runs_are_refused(lab):
    assert lab.open("a", toy_study(), version="0.0.0").reason == Reason.VERSION
    assert lab.ask("a", COUNT).reason == Reason.UNKNOWN_RUN


def test_the_state_is_the_owners_alone_and_marks_cannot_be_taken_back(lab, tmp_path):
    lab.open("a", toy_study(masking=False))
    lab.ask("a", COUNT)
    files = [path for path in (tmp_path / "a.state").iterdir() if path.suffix != ".lock"]
    assert {"identity.key", "ledger.sqlite", "audit.jsonl"} <= {path.name for path in files}
    assert not any(path.stat().st_mode & 0o077 for path in files)
    with pytest.raises(sqlite3.IntegrityError, match="never rolled back"):
        lab.gates["a"].database.run("DELETE FROM marks")
