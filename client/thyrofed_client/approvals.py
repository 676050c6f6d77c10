"""Which studies the site's staff have approved, and with which members' keys."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from thyrofed.identity import fingerprint
from thyrofed.study import Study
from thyrofed_client.audit import AuditLog
from thyrofed_client.database import Database

Decision = Literal["waiting", "approved", "declined"]


@dataclass(frozen=True)
class Proposal:
    study: Study
    members: Mapping[str, str]  # identity keys; none where the study was approved before it arrived
    decision: Decision


class Approvals:
    def __init__(self, database: Database, audit: AuditLog) -> None:
        self._database, self._audit = database, audit

    def proposals(self) -> list[Proposal]:
        rows = self._database.run("SELECT study, members, decision FROM studies ORDER BY rowid")
        return [Proposal(Study.model_validate_json(s), json.loads(m), decision) for s, m, decision in rows]

    def find(self, study: Study) -> Proposal | None:
        rows = self._database.run("SELECT members, decision FROM studies WHERE digest = ?", study.digest)
        return next((Proposal(study, json.loads(members), decision) for members, decision in rows), None)

    def pins(self) -> dict[str, str]:
        return dict(self._database.run("SELECT * FROM pins"))

    def consider(self, study: Study, members: Mapping[str, str], *, automatic: bool) -> Decision:
        """A new member, or a key other than the pinned one, sends an approved study back to waiting."""
        known, pins = self.find(study), self.pins()
        if known and known.decision == "declined":
            return "declined"
        approved = known is not None and known.decision == "approved"
        if known and approved and members.items() <= known.members.items():
            return "approved"
        keys_hold = all(pins.get(name, identity) == identity for name, identity in members.items())
        ahead = known is not None and approved and not known.members
        proposal = Proposal(
            study, dict(members), "approved" if keys_hold and (ahead or automatic) else "waiting"
        )
        if proposal != known:
            self.decide(proposal, by="earlier approval" if ahead else "policy")
        return proposal.decision

    def decide(self, proposal: Proposal, *, by: str) -> None:
        study = proposal.study
        self._audit.record(
            "request" if proposal.decision == "waiting" else "decision",
            study=study.name,
            study_digest=study.digest,
            what=proposal.decision,
            by=by,
            members={name: fingerprint(identity) for name, identity in proposal.members.items()},
        )
        with self._database.transaction():
            self._database.run(
                "INSERT OR REPLACE INTO studies VALUES (?, ?, ?, ?)",
                *(study.digest, study.model_dump_json(), json.dumps(proposal.members), proposal.decision),
            )
            if proposal.decision == "approved":
                for pin in proposal.members.items():
                    self._database.run("INSERT OR REPLACE INTO pins VALUES (?, ?)", *pin)
