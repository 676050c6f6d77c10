import csv
import hashlib
import json

import pytest

from tests.lab import Killed, Lab, toy_study, write_site
from thyrofed_client.audit import AuditLog
from thyrofed_client.database import Database


@pytest.fixture
def log(tmp_path):
    write_site(tmp_path, "a", 5)
    log = AuditLog(Database(tmp_path / "a.state"))
    for number in range(4):
        log.record("release", patients=10 + number)
    return log


@pytest.mark.usefixtures("toy")
def test_every_reply_that_left_is_on_record_with_its_size_and_hash(tmp_path, thyrofed):
    lab = Lab([write_site(tmp_path, name, 50) for name in "ab"])
    lab.conduct(toy_study(training={"rates": [1]}), tmp_path / "run")
    entries = json.loads(thyrofed("site", "audit", lab.files["a"], "--json").out)["entries"]
    assert [(entry["bytes"], entry["sha256"]) for entry in entries if entry["event"] == "release"] == [
        (len(reply), hashlib.sha256(reply).hexdigest()) for name, reply in lab.received if name == "a"
    ]
    assert {entry["event"] for entry in entries} == {"decision", "request", "release"}
    assert {(e["study"], e["patients"]) for e in entries if e.get("query") == "descend"} == {("toy", 30)}
    assert thyrofed("site", "audit", lab.files["a"], "--export", tmp_path / "audit.csv").status == 0
    assert len(list(csv.DictReader((tmp_path / "audit.csv").read_text().splitlines()))) == len(entries)


@pytest.mark.parametrize(
    "damage",
    [
        lambda lines: lines[:-1],
        lambda lines: lines[1:],
        lambda lines: [],
        lambda lines: [lines[0], *lines[2:]],
        lambda lines: [lines[1], lines[0], *lines[2:]],
        lambda lines: [*lines, lines[-1]],
        lambda lines: [line.replace('"patients": 11', '"patients": 99') for line in lines],
        lambda lines: [line.replace('"patients": 13', '"patients": 99') for line in lines],
        lambda lines: [*lines[:-1], lines[-1][:20]],
    ],
)
def test_an_edited_or_shortened_log_fails_to_verify_for_good(log, thyrofed, tmp_path, damage):
    assert thyrofed("site", "audit", tmp_path / "a.yaml").status == 0
    log.path.write_text("".join(damage(log.path.read_text().splitlines(keepends=True))))
    for _ in range(2):
        failed = thyrofed("site", "audit", tmp_path / "a.yaml", "--verify")
        assert (failed.status, "fails to verify" in failed.err) == (1, True)
        log.record("request")


@pytest.mark.parametrize("written", [0, 17, None])
def test_a_crash_in_the_middle_of_an_entry_loses_nothing(log, monkeypatch, written):
    def crash(self, text):
        self.path.write_bytes(self.path.read_bytes() + text[:written])
        raise Killed

    with monkeypatch.context() as patch:
        patch.setattr(AuditLog, "_append", crash)
        with pytest.raises(Killed):
            log.record("release", patients=14)
    assert [entry["patients"] for entry in log.entries()] == [10, 11, 12, 13, 14]
    assert not log.is_ahead_of_ledger()
