"""Filling in the site's card. It decodes no image and assigns no split."""

import hashlib
import logging

from thyrofed import __version__
from thyrofed.card import Card
from thyrofed.cases import Modality
from thyrofed.errors import ThyrofedError
from thyrofed.protocol import Receipt
from thyrofed_client.audit import AuditLog
from thyrofed_client.cohort.listing import list_cases
from thyrofed_client.cohort.splits import stored_splits
from thyrofed_client.gate import Gate
from thyrofed_client.ledger import Ledger
from thyrofed_client.spent import epsilon_spent

log = logging.getLogger("thyrofed")


class Cards:
    def __init__(self, gate: Gate) -> None:
        self._gate, self._ledger, self._audit = gate, Ledger(gate.database), AuditLog(gate.database)
        self._card: Card | None = None
        self._as_of = self._stamp()

    def is_stale(self) -> bool:
        return self._stamp() != self._as_of

    def release(self) -> bytes | None:
        """The card, once it is in the audit log. A failure costs the site no more than its card."""
        try:
            if self._card is None or self.is_stale():
                self._as_of = self._stamp()
                self._card = self._fill_in()
            body = self._card.model_dump_json().encode()
            facts = {"card": self._card.model_dump(), "sha256": hashlib.sha256(body).hexdigest()}
            self._audit.record("release", what="the site's card", bytes=len(body), **facts)
            return body
        except Exception as error:
            log.warning("The dashboard gets no card from this site: %s", error)
            return None

    def _stamp(self) -> tuple[Receipt, int]:
        """Changes with each run, each charge and each new patient's split."""
        splits = self._gate.site.state / "splits.json"
        return self._ledger.receipt(), splits.stat().st_mtime_ns if splits.exists() else 0

    def _fill_in(self) -> Card:
        site = self._gate.site
        limit, left = site.policy.max_epsilon, None
        if limit is not None and not self._audit.is_ahead_of_ledger():
            left = max(0.0, limit - epsilon_spent(site, self._ledger))
        device = "cpu"
        if site.modalities != ("features",):  # tables are always worked on the CPU
            from thyrofed.training.hardware import best_hardware

            device = best_hardware().device.type
        patients = {modality: self._training_patients(modality) for modality in site.modalities}
        fields = {"training_patients": patients, "max_epsilon": limit, "epsilon_left": left}
        return Card.model_validate({"version": __version__, "device": device, **fields})

    def _training_patients(self, modality: Modality) -> int | None:
        """Of all who are listed, so that no label and no unreadable image changes it."""
        try:
            listed = list_cases(self._gate.site, modality).patients
        except (ThyrofedError, OSError) as error:
            log.warning("The site's %s cannot be listed: %s", modality, error)
            return None
        with stored_splits(self._gate.site.state) as splits:
            sides = [splits.patients[patient] for patient in listed if patient in splits.patients]
        return sides.count("train") if sides else None
