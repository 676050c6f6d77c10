"""Write a sample of each stored format: `PYTHONPATH=. python tests/formats/make_samples.py NEW_FOLDER`.

Do this when a format changes, and keep the earlier samples: users still have such files. The data are
synthetic, no private key is written, and the invitation's secret is all zeros.
"""

import shutil
import sys
import tempfile
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest.mock import patch

import thyrofed
from tests.lab import Killed, Lab, toy_study, write_site
from thyrofed.card import Card
from thyrofed.invitation import Enrolment, Invitation
from thyrofed.systems import SYSTEMS
from thyrofed_client.backup import back_up
from thyrofed_client.card import Cards
from thyrofed_client.link.connection import Connection
from thyrofed_client.link.membership import join
from thyrofed_server.consortium.folder import create_consortium
from thyrofed_server.consortium.records import Records

STUDY = toy_study(privacy={"epsilon": 8}, training={"rates": [1, 1]}, masking=False)


def make(scratch, out):
    def keep(source, folder):
        (out / folder).mkdir(parents=True, exist_ok=True)
        (shutil.copytree if source.is_dir() else shutil.copyfile)(source, out / folder / source.name)

    lab, state, run = (
        Lab([write_site(scratch, name, 50) for name in "ab"]),
        scratch / "a.state",
        scratch / "run",
    )

    def stop_in_round_two(name, request):
        if b"round 2" in request:
            raise Killed

    lab.before = stop_in_round_two
    with suppress(Killed):
        lab.conduct(STUDY, run)
    for path in run.glob("journal/[!.]*.*"):
        keep(path, "unfinished-run/journal")
    lab.before = lambda name, request: True
    lab.conduct(STUDY, run)
    for name in ("model", "results.json"):
        keep(run / name, "run")

    consortium = create_consortium(scratch / "hub", "fed.example.org", 8443)
    expires = datetime.now(UTC) + timedelta(days=7)
    invitation = Invitation(site="a", expires=expires, token="0" * 64, coordinator=consortium.coordinator)
    consortium.members.invite(invitation, out / "a.invitation")
    with patch.object(Connection, "post") as post:
        join("a", state, invitation)
    consortium.members.enrol(Enrolment.model_validate_json(post.call_args.args[1]))
    records = Records(consortium.folder)
    records.note_run(consortium.folder / "runs" / "first")
    records.note_card(lab.gates["a"].identity, Card.model_validate_json(Cards(lab.gates["a"]).release()))
    for path in (*scratch.glob("hub/*.json"), scratch / "receipts.json"):
        keep(path, "consortium")

    for name in ("audit.jsonl", "splits.json", "membership.json", "seen"):
        keep(state / name, "site")
    database = lab.gates["a"].database
    [(version,)] = database.run("PRAGMA user_version")
    dump = [*database._connection.iterdump(), f"PRAGMA user_version = {version};", ""]
    (out / "site" / "ledger.sql").write_text("\n".join(dump))
    for key in state.glob("*.key"):
        key.unlink()
    shutil.rmtree(state / "results")
    back_up(lab.gates["a"].site, out / "site-backup.zip")

    (scratch / "simulated").mkdir()
    sites = [write_site(scratch / "simulated", name, 50) for name in "ab"]
    thyrofed.simulate(thyrofed.load_study({"system": "toy", "seeds": 2}), sites, scratch / "plan")
    for name in ("plan.json", "results.json"):
        keep(scratch / "plan" / name, "plan")


if __name__ == "__main__":
    SYSTEMS["toy"] = "tests.toy_system:Toy"
    with tempfile.TemporaryDirectory() as folder:
        make(Path(folder), Path(sys.argv[1]))
