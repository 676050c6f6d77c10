"""Files as each release wrote them must open in this one."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from tests.formats.make_samples import STUDY
from tests.lab import write_site
from thyrofed.cases import Cohort
from thyrofed.errors import ThyrofedError
from thyrofed.invitation import private_pem, read_invitation
from thyrofed.model import load_lineage, load_model
from thyrofed.study import Earlier
from thyrofed_client.approvals import Approvals
from thyrofed_client.audit import AuditLog
from thyrofed_client.cohort.splits import stored_splits
from thyrofed_client.database import Database
from thyrofed_client.ledger import Ledger
from thyrofed_client.link.membership import load_membership
from thyrofed_client.run import RunRecord
from thyrofed_client.seen import Seen
from thyrofed_server.consortium.folder import open_consortium
from thyrofed_server.consortium.records import Records
from thyrofed_server.federation import _Sum
from thyrofed_server.journal import Journal
from thyrofed_server.progress import read_live
from thyrofed_server.receipts import Receipts
from thyrofed_server.results import load_results
from thyrofed_server.rounds import Checkpoint
from thyrofed_sim.plan_folder import _Manifest

pytestmark = pytest.mark.usefixtures("toy")
RELEASES = sorted(Path(__file__).parent.glob("[0-9]*"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def sample(request, tmp_path):
    folder = shutil.copytree(request.param, tmp_path / "sample")
    with closing(sqlite3.connect(folder / "site" / "ledger.sqlite")) as ledger:
        ledger.executescript((folder / "site" / "ledger.sql").read_text())
    return folder


def test_there_are_samples_and_they_hold_no_private_key():
    files = [path for release in RELEASES for path in release.rglob("*") if path.is_file()]
    assert len(files) > 10
    assert not any(b"PRIVATE KEY" in path.read_bytes() for path in files)


def test_the_model_and_the_results(sample, thyrofed):
    model, study = load_model(sample / "run")
    assert (model.tensors["w"].array.shape, study) == ((3,), STUDY)
    assert [record.round for record in load_results(sample / "run").rounds] == [1, 2]
    assert thyrofed("report", sample / "run").status == 0


def test_the_journal(sample):
    folder = sample / "unfinished-run"
    journal = Journal(folder, STUDY)
    with journal.opened():
        assert (list(journal.manifest.opened), journal.manifest.finished) == (["a", "b"], False)
    steps = map(json.loads, (folder / "journal" / "steps.jsonl").read_text().splitlines())
    first = next(step for step in steps if step["mode"] != "each")
    assert journal.load(first["step"], _Sum).sites == ("a", "b")
    (checkpoint,) = (path for path in folder.glob("journal/*.step") if b"Checkpoint" in path.read_bytes())
    assert [record.round for record in journal.load(checkpoint.stem, Checkpoint).rounds] == [1]


def test_the_ledger_the_audit_log_and_the_splits(sample):
    with closing(Database(sample / "site")) as database:
        ledger, audit = Ledger(database), AuditLog(database)
        assert (len(ledger.charges()), sum(ledger.marks().values())) == (3, 30)
        assert (
            sum(entry["event"] == "release" and entry.get("noised", False) for entry in audit.entries()) == 3
        )
        assert Approvals(database, audit).find(STUDY).decision == "approved"
        [(record,)] = database.run("SELECT record FROM runs")
    with stored_splits(sample / "site") as splits:
        assert splits.patients == RunRecord.model_validate_json(record).cohort.patients != {}


def test_the_invitation_the_membership_the_members_and_the_receipts(sample):
    key_file = json.loads((sample / "site" / "membership.json").read_text())["key_file"]
    (sample / "site" / key_file).write_bytes(private_pem(ec.generate_private_key(ec.SECP384R1())))
    consortium = open_consortium(sample / "consortium")
    assert read_invitation(sample / "a.invitation").coordinator == consortium.coordinator
    assert load_membership("a", sample / "site").coordinator == consortium.coordinator
    identities = {name: member.identity for name, member in consortium.members.joined().items()}
    assert Receipts(sample / "consortium" / "receipts.json", identities).by_site["a"].charges == 3


def test_the_dashboards_records(sample):
    records = Records(sample / "consortium")
    assert records.runs == [sample / "consortium" / "runs" / "first"]
    assert [card.training_patients for card in records.cards.values()] == [{"features": 30}]
    assert read_live(sample / "unfinished-run").study == STUDY.name


def test_the_plan_and_the_patients_that_a_model_has_met(sample, thyrofed):
    if not (sample / "plan").exists():
        pytest.skip("this release had no plans")
    assert thyrofed("report", sample / "plan").status == 0
    assert _Manifest.model_validate_json((sample / "plan/plan.json").read_bytes()).study.system == "toy"
    earlier = Earlier(trained=load_lineage(sample / "run"))
    with stored_splits(sample / "site") as splits:
        cohort = Cohort([], splits.patients | {"later": "test"})
    new = Seen(sample / "site").new_to_the_model(cohort, STUDY.model_copy(update={"model": earlier}), "a")
    assert list(new.patients) == ["later"]


def test_the_backup(sample, thyrofed):
    assert thyrofed("site", "restore", write_site(sample, "a"), sample / "site-backup.zip").status == 0
    assert (sample / "a.state/audit.jsonl").read_bytes() == (sample / "site/audit.jsonl").read_bytes()


@pytest.mark.parametrize(
    ("name", "open_it"),
    [
        ("run/model/model.json", lambda s: load_model(s / "run")),
        ("run/results.json", lambda s: load_results(s / "run")),
        (
            "unfinished-run/journal/run.json",
            lambda s: Journal(s / "unfinished-run", STUDY).opened().__enter__(),
        ),
        ("site/splits.json", lambda s: stored_splits(s / "site").__enter__()),
        ("site/membership.json", lambda s: load_membership("a", s / "site")),
        ("consortium/consortium.json", lambda s: open_consortium(s / "consortium")),
        ("consortium/members.json", lambda s: open_consortium(s / "consortium").members.read()),
        ("consortium/receipts.json", lambda s: Receipts(s / "consortium/receipts.json", {})),
    ],
)
def test_a_file_from_a_later_release_is_refused_as_such(sample, name, open_it):
    (sample / name).write_text(json.dumps(json.loads((sample / name).read_text()) | {"format": 99}))
    with pytest.raises(ThyrofedError, match=r"Upgrade|newer"):
        open_it(sample)
