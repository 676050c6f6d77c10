"""`backup` and `restore`, on both sides."""

import shutil
import threading

import pytest

from tests.lab import Lab, toy_study, write_site
from tests.toy_system import CountPatients
from thyrofed.protocol import Opened
from thyrofed.refusals import Reason
from thyrofed_client.backup import back_up
from thyrofed_client.card import Cards
from thyrofed_client.ledger import Ledger
from thyrofed_server.consortium.folder import open_consortium

pytestmark = pytest.mark.usefixtures("toy")
PRIVATE = toy_study(privacy={"epsilon": 2}, masking=False)


class Hospital:
    def __init__(self, folder, thyrofed):
        self.lab = Lab([write_site(folder, name, 20) for name in "abc"])
        self.state, self.backup, self.runs = folder / "a.state", folder / "a.zip", 0
        self.identity, self._thyrofed = self.lab.gates["a"].identity, thyrofed

    def site(self, command, *rest):
        return self._thyrofed("site", command, self.lab.files["a"], *rest)

    def spend(self):
        self.runs += 1
        opened = self.lab.open("a", PRIVATE, run=f"{self.runs:032}")
        if isinstance(opened, Opened):
            self.lab.ask("a", CountPatients(group="train"), run=f"{self.runs:032}")
        return opened

    def stop(self):
        self.lab.gates["a"].database.close()

    def restore(self):
        self.stop()
        done = self.site("restore", self.backup)
        self.lab.restart("a")
        assert self.lab.gates["a"].identity == self.identity
        return done

    @property
    def charges(self):
        return len(Ledger(self.lab.gates["a"].database).charges())


@pytest.fixture
def hospital(tmp_path, thyrofed):
    made = Hospital(tmp_path, thyrofed)
    made.spend()
    assert made.site("backup", made.backup).status == 0
    return made


@pytest.mark.parametrize("started_meanwhile", [False, True])
@pytest.mark.parametrize("lost", ["*", "ledger.sqlite", "identity.key", "audit.jsonl"])
def test_a_site_comes_back_whole(hospital, lost, started_meanwhile):
    hospital.stop()
    for path in hospital.state.glob(lost):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    if started_meanwhile:  # which makes a new key or an empty ledger, and logs its card and a refusal
        hospital.lab.restart("a")
        assert Cards(hospital.lab.gates["a"]).release()
        hospital.lab.gates["a"].reply(b"")
    assert hospital.restore().status == 0
    assert (hospital.charges, hospital.site("audit", "--verify").status) == (1, 0)
    assert isinstance(hospital.spend(), Opened)
    assert not any(path.stat().st_mode & 0o077 for path in (hospital.backup, hospital.state / "identity.key"))


def test_a_newer_ledger_is_kept(hospital):
    hospital.spend()
    (hospital.state / "identity.key").unlink()
    assert "newer than the backup" in hospital.restore().out
    assert (hospital.charges, hospital.site("audit", "--verify").status) == (2, 0)


def test_a_later_refusal_of_a_study_is_kept(hospital, monkeypatch):
    monkeypatch.setattr("typer.confirm", lambda _: True)
    hospital.site("approve", "--decline")
    hospital.restore()
    assert hospital.spend().reason == Reason.DECLINED


def test_an_older_ledger_in_place_of_a_damaged_one_cannot_spend(hospital):
    hospital.spend()
    hospital.stop()
    (hospital.state / "ledger.sqlite").write_bytes(b"damaged" * 1000)
    assert "site restore" in hospital.site("status").err
    done = hospital.restore()
    assert (done.status, "older than the audit log" in done.err) == (1, True)
    assert hospital.spend().reason == Reason.LEDGER
    assert next(hospital.state.glob("before-restore-*/ledger.sqlite")).read_bytes().startswith(b"damaged")
    assert hospital.site("backup", hospital.backup).status == 2


def test_backups_of_a_working_site_verify(hospital, tmp_path, thyrofed):
    gate, done = hospital.lab.gates["a"], threading.Event()

    def work():
        while not done.wait(0.001):
            gate.reply(b"")

    worker = threading.Thread(target=work)
    worker.start()
    try:
        for number in range(5):
            back_up(gate.site, tmp_path / f"{number}.zip")
    finally:
        done.set()
        worker.join()
    for number in range(5):
        file = write_site(tmp_path / str(number), "a")
        assert thyrofed("site", "restore", file, tmp_path / f"{number}.zip").status == 0
        assert thyrofed("site", "audit", file, "--verify").status == 0


def test_wrong_files_change_nothing(hospital, tmp_path, thyrofed):
    content = hospital.backup.read_bytes()
    (tmp_path / "cut.zip").write_bytes(content[:-30])
    (tmp_path / "rotten.zip").write_bytes(content[:400] + bytes(50) + content[450:])
    file, other = hospital.lab.files["a"], hospital.lab.files["b"]
    for arguments, cause in [
        (("site", "restore", file, tmp_path / "cut.zip"), "damaged"),
        (("site", "restore", file, tmp_path / "rotten.zip"), "damaged"),
        (("site", "restore", other, hospital.backup), "of the site 'a'"),
        (("site", "backup", other, hospital.backup), "not an earlier backup"),
        (("site", "backup", file, file), "not an earlier backup"),
        (("server", "restore", tmp_path / "hub", hospital.backup), "backup of a site"),
    ]:
        refused = thyrofed(*arguments)
        assert (refused.status, cause in refused.err) == (2, True), refused.err
    assert (hospital.backup.read_bytes(), list(tmp_path.glob("*/before-restore-*"))) == (content, [])


def test_a_consortium_comes_back_and_no_revocation_is_undone(rig, thyrofed):
    rig.found(rig.tables("ab"))
    backup, other = rig.folder / "hub.zip", rig.folder / "other"
    assert thyrofed("server", "backup", rig.hub, backup).status == 0
    rig.server.kill()
    shutil.rmtree(rig.hub)
    assert "a (joined), b (joined)" in thyrofed("server", "restore", rig.hub, backup).out
    rig.start_server()
    rig.run(rig.study(1, masking=False), rig.folder / "run").succeeds()

    thyrofed("server", "revoke", rig.hub, "b")
    assert thyrofed("server", "restore", rig.hub, backup).status == 0
    assert list(open_consortium(rig.hub).members.joined()) == ["a"]
    thyrofed("server", "init", other, "--host", "127.0.0.1")
    assert "another consortium" in thyrofed("server", "restore", other, backup).err
