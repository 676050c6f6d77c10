"""Where a site stands: its key, its privacy budget and its studies."""

from contextlib import closing

from thyrofed.identity import fingerprint, identity_key, public_identity
from thyrofed.settings import Strict
from thyrofed_client.approvals import Approvals, Decision
from thyrofed_client.audit import AuditLog
from thyrofed_client.database import Database
from thyrofed_client.ledger import Ledger
from thyrofed_client.site import Site
from thyrofed_client.spent import epsilon_spent


class StudyStatus(Strict):
    name: str
    digest: str
    decision: Decision


class Status(Strict):
    name: str
    fingerprint: str
    epsilon_spent: float
    epsilon_left: float | None
    max_epsilon: float | None
    delta: float
    protected_patients: int
    evaluation_only_patients: int
    studies: list[StudyStatus]
    pinned: dict[str, str]

    def in_words(self) -> str:
        budget = "no limit is set"
        if self.max_epsilon is not None:
            budget = f"{self.epsilon_left:.2f} of {self.max_epsilon:g} is left"
        rows = [
            ("Site", self.name),
            ("Key", self.fingerprint),
            ("Budget", f"epsilon {self.epsilon_spent:.2f} spent at delta {self.delta:g}; {budget}"),
            (
                "Patients",
                f"{self.protected_patients} protected, {self.evaluation_only_patients} evaluation-only",
            ),
            *(("Study", f"{study.name} ({study.digest[:12]}): {study.decision}") for study in self.studies),
            *(("Member", f"{name}: {key}") for name, key in self.pinned.items()),
        ]
        return "\n".join(f"{title:<10}{text}" for title, text in rows)


def status_of(site: Site) -> Status:
    with closing(Database(site.state)) as database:
        ledger, approvals = Ledger(database), Approvals(database, AuditLog(database))
        spent, limit, marks = epsilon_spent(site, ledger), site.policy.max_epsilon, ledger.marks()
        return Status(
            name=site.name,
            fingerprint=fingerprint(public_identity(identity_key(site.state))),
            epsilon_spent=spent,
            epsilon_left=None if limit is None else max(0.0, limit - spent),
            max_epsilon=limit,
            delta=site.policy.delta,
            protected_patients=sum(marks.values()),
            evaluation_only_patients=len(marks) - sum(marks.values()),
            studies=[
                StudyStatus(name=each.study.name, digest=each.study.digest, decision=each.decision)
                for each in approvals.proposals()
            ],
            pinned={
                name: fingerprint(key) for name, key in sorted(approvals.pins().items()) if name != site.name
            },
        )
