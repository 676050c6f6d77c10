"""The one way out of a hospital: bytes in, bytes out, each on record, and no failure told but by its code."""

import hashlib
import logging
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

from thyrofed import __version__, wire
from thyrofed.blobs import Blob
from thyrofed.cases import Case, Cohort
from thyrofed.errors import InputError
from thyrofed.failures import in_words, is_out_of_memory
from thyrofed.identity import identity_key, public_identity
from thyrofed.masking.encoding import Words
from thyrofed.masking.party import MaskingError, Party
from thyrofed.protocol import (
    Advertised,
    Ask,
    Close,
    Closed,
    Collect,
    Contribution,
    Deliver,
    Delivered,
    Open,
    Opened,
    Receipt,
    Refusal,
    Reply,
    Request,
    Reveal,
    Share,
    Shares,
)
from thyrofed.refusals import Reason, Refused
from thyrofed.study import Study
from thyrofed.systems import system_for
from thyrofed.transport import release
from thyrofed_client.approvals import Approvals
from thyrofed_client.audit import AuditLog
from thyrofed_client.cohort import load_cohort
from thyrofed_client.database import DamagedLedger, Database
from thyrofed_client.delivery import store_delivery
from thyrofed_client.ledger import Ledger
from thyrofed_client.own_layers import OwnLayers
from thyrofed_client.patients import PinnedCohort
from thyrofed_client.run import Run, RunRecord
from thyrofed_client.seen import Seen
from thyrofed_client.site import Site, load_site
from thyrofed_client.spent import epsilon_spent

log = logging.getLogger("thyrofed")

Facts = dict[str, object]
RUNS_IN_MEMORY = 2
_CAUSES = {
    InputError: Reason.DATA,
    MaskingError: Reason.MASKING,
    DamagedLedger: Reason.LEDGER,
    OSError: Reason.RESOURCES,
}


@dataclass(frozen=True)
class Rehearsal:
    """What a simulation gives a site, whose `state` is then a scratch folder."""

    cohort: Cohort
    training_cases: Mapping[str, Sequence[Case]] = field(default_factory=dict)
    home: Path | None = None  # the site's real state folder


@dataclass(frozen=True)
class _Attempt:
    step: str
    party: Party
    words: Callable[[], Words]
    facts: Facts


class Gate:
    def __init__(self, site: Site, rehearsal: Rehearsal | None = None, site_file: Path | None = None) -> None:
        """With `site_file`, each new run obeys that file as it is then, with its exclusions and policy."""
        self.site, self._rehearsal, self._site_file = site, rehearsal, site_file
        self.database = Database(site.state, scratch=rehearsal is not None)
        self._key = identity_key(site.state)
        self.identity = public_identity(self._key)
        self._audit, self._ledger = AuditLog(self.database), Ledger(self.database)
        self._approvals = Approvals(self.database, self._audit)
        self._seen = Seen((rehearsal and rehearsal.home) or site.state)
        self._runs: dict[str, Run] = {}
        self._attempts: dict[str, _Attempt] = {}  # by run
        self._inputs: deque[tuple[Blob, ...]] = deque(maxlen=wire.REMEMBERED_QUERIES)

    def reply(self, payload: bytes) -> bytes:
        """Never raises. Nothing is released unless its audit entry has been written."""
        facts: Facts = {}
        try:
            reply = wire.pack(self._handle(self._read(payload), facts))
            self._audit.record("release", **facts, bytes=len(reply), sha256=hashlib.sha256(reply).hexdigest())
            return reply
        except Exception as error:
            refusal = self._refusal(error)
        if refusal.reason not in (Reason.AWAITING_APPROVAL, Reason.MISSING_INPUT):  # asked again and again
            try:
                self._audit.record("refusal", **facts | {"what": refusal.reason})
            except Exception as error:
                log.error("The audit log cannot be written. %s", in_words(error))
        return wire.pack(refusal)

    def _read(self, payload: bytes) -> Request:
        try:
            request: Request = wire.unpack(payload, get_args(Request), share=True)
        except wire.MissingBlob:
            raise Refused(Reason.MISSING_INPUT) from None
        except ValueError:
            raise Refused(Reason.MALFORMED) from None
        return request

    def _refusal(self, error: Exception) -> Refusal:
        if isinstance(error, Refused):
            routine = error.reason in (Reason.AWAITING_APPROVAL, Reason.MISSING_INPUT, Reason.RESTARTED)
            log.log(logging.DEBUG if routine else logging.WARNING, "%s %s", self.site.name, error)
            return Refusal(reason=error.reason, epsilon_left=error.epsilon_left)
        reason = next((reason for kind, reason in _CAUSES.items() if isinstance(error, kind)), Reason.FAILED)
        if is_out_of_memory(error):
            reason = Reason.RESOURCES
        log.error(
            "%s: %s", self.site.name, in_words(error), exc_info=error if reason == Reason.FAILED else None
        )
        return Refusal(reason=reason)

    def _handle(self, request: Request, facts: Facts) -> Reply:
        facts["run"] = request.run
        if isinstance(request, Open):
            return self._open(request, facts)
        if isinstance(request, Deliver):
            name = self._record(request.run).study.name
            folder = self.site.state / "results" / f"{name}-{request.run[:8]}"
            store_delivery(request.files, folder)
            OwnLayers(self.site.state, request.run).save_models(folder)
            facts.update(study=name, what="receipt for the model and report")
            log.info("The study '%s' is finished. Its model and report are in %s", name, folder)
            return Delivered()
        run = self._run(request.run)
        facts["study"] = run.study.name
        if isinstance(request, Close):
            facts["what"] = "privacy spent"
            self._attempts.pop(run.id, None)
            self._inputs.clear()
            if spent := self._runs.pop(run.id).close():
                epsilon_spent(
                    self.site, self._ledger
                )  # while torch is loaded, so that `site status` is quick
            return Closed(spent=spent)
        self._check_consent(run.study, run.members)
        if isinstance(request, Ask):
            return self._ask(run, request, facts)
        return self._continue(run, request, facts)

    def _open(self, request: Open, facts: Facts) -> Opened:
        if release(request.version) != release(__version__):
            raise Refused(Reason.VERSION)
        if self._site_file:
            fixed = {"name": self.site.name, "state": self.site.state}
            self.site = load_site(self._site_file).model_copy(update=fixed)
        system = system_for(Study.model_validate(request.study))
        study = system.study
        facts.update(study=study.name, what="cohort size")
        if request.members.get(self.site.name) != self.identity:
            raise Refused(Reason.NOT_ALLOWED)
        if system.modality not in self.site.modalities:
            raise Refused(Reason.NO_DATA)
        self._check_ledger(study, request.receipts)
        self._check_consent(study, request.members)
        if not self.database.run("SELECT 1 FROM runs WHERE run = ?", request.run):
            cohort = PinnedCohort.of(self._cohort_of(study))
            record = RunRecord(id=request.run, study=study, members=request.members, cohort=cohort)
            self.database.run("INSERT INTO runs VALUES (?, ?)", record.id, record.model_dump_json())
        run = self._run(request.run)
        if (run.study.digest, run.members) != (study.digest, request.members):
            raise Refused(Reason.NOT_ALLOWED)
        log.info("Taking part in the study '%s'.", study.name)
        return run.open()

    def _check_consent(self, study: Study, members: Mapping[str, str]) -> None:
        """Before every request, so that declining a study stops its runs at once."""
        if study.privacy is None and self.site.policy.max_epsilon is not None:
            raise Refused(Reason.NEEDS_PRIVACY)
        automatic = self.site.policy.auto_approve or self._rehearsal is not None
        decision = self._approvals.consider(study, members, automatic=automatic)
        if decision != "approved":
            raise Refused(Reason.DECLINED if decision == "declined" else Reason.AWAITING_APPROVAL)

    def _check_ledger(self, study: Study, receipts: Mapping[str, Receipt]) -> None:
        """A ledger that has lost noised releases may have lost whom they protect: then no study may run."""
        own, seen = self._ledger.receipt(), receipts.get(self.site.name, Receipt())
        behind_log = self._audit.is_ahead_of_ledger()
        if own.charges < seen.charges or (behind_log and self._audit.has_noised_release()):
            raise Refused(Reason.LEDGER)
        if study.privacy and (behind_log or own.runs < seen.runs):
            raise Refused(Reason.LEDGER)

    def _contribution(self, words: Words) -> Contribution:
        # These are sent once, so a place serves as a name, and a large array is not hashed twice.
        parts = tuple(Blob(part, str(place)) for place, part in enumerate(words))
        return Contribution(words=parts, receipt=self._ledger.receipt())

    def _cohort_of(self, study: Study) -> Cohort:
        modality = system_for(study).modality
        cohort = self._rehearsal.cohort if self._rehearsal else load_cohort(self.site, modality)
        return self._seen.new_to_the_model(cohort, study, self.site.name)

    def _record(self, run: str) -> RunRecord:
        for (record,) in self.database.run("SELECT record FROM runs WHERE run = ?", run):
            return RunRecord.model_validate_json(record)
        raise Refused(Reason.UNKNOWN_RUN)

    def _run(self, run: str) -> Run:
        if run not in self._runs:
            record = self._record(run)
            rows_lent = self._rehearsal.training_cases if self._rehearsal else {}
            self._runs[run] = Run(self.site, self.database, record, self._cohort_of(record.study), rows_lent)
            for old in list(self._runs)[:-RUNS_IN_MEMORY]:
                del self._runs[old]
                self._attempts.pop(old, None)
        self._runs[run] = self._runs.pop(run)  # the one that was used last is dropped last
        return self._runs[run]

    def _ask(self, run: Run, ask: Ask, facts: Facts) -> Reply:
        self._inputs.append(ask.inputs)
        self._attempts.pop(run.id, None)
        self._check_ledger(run.study, ask.receipts)
        query, step = run.admit(ask), ask.step
        if query.group == "train" and not self._seen.has(run.id):
            self._seen.remember(run.id, self._record(run.id).cohort.patients)
        facts.update(
            step=step,
            query=query.name,
            group=query.group,
            patients=run.patients_in(query.group, query.annotated),
            noised=run.is_noised(query.group),
        )
        self._audit.record("request", **facts, what=ask.mode)
        log.log(logging.INFO if ask.scale else logging.DEBUG, "%s: %s", run.study.name, ask.position)
        words = run.answer(ask, query)
        if ask.mode != "masked":
            facts["what"] = "own answer"
            return self._contribution(words())
        party = Party(self.site.name, self._key, {name: run.members[name] for name in ask.sites}, step)
        self._attempts[run.id] = _Attempt(step, party, words, dict(facts))
        facts["what"] = "public keys"
        return Advertised(keys=party.keys, survivors=run.steps.survivors(step))

    def _continue(self, run: Run, request: Share | Collect | Reveal, facts: Facts) -> Reply:
        attempt = self._attempts.get(run.id)
        if attempt is None or attempt.party.keys.masking != request.key:
            raise Refused(Reason.RESTARTED)
        facts.update(attempt.facts)
        if isinstance(request, Share):
            facts.update(what="sealed shares")
            return Shares(shares=attempt.party.share(request.keys))
        if isinstance(request, Collect):
            facts.update(what="masked answer")
            words = attempt.words()
            attempt.party.mask(words, request.sealed)
            return self._contribution(words)
        facts.update(what="unmasking shares", survivors=request.survivors)
        del self._attempts[run.id]
        shares = attempt.party.reveal(request.survivors)
        run.steps.bind(attempt.step, request.survivors)
        return Shares(shares=shares)
