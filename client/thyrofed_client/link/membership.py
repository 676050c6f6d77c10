"""Joining a consortium, and what the site keeps of it."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from thyrofed.errors import InputError, ThyrofedError
from thyrofed.files import write_atomically
from thyrofed.identity import identity_key, public_identity
from thyrofed.invitation import Coordinator, Enrolment, Format1, Invitation, private_pem, public_pem
from thyrofed.settings import Strict, checked, read_yaml
from thyrofed.study import Name
from thyrofed.transport import ENROL_PATH
from thyrofed_client.link.connection import Connection, RefusedError

_RECORD = "membership.json"


class _Record(Strict):
    format: Format1 = 1
    site: Name
    coordinator: Coordinator
    key_file: Name


@dataclass(frozen=True)
class Membership:
    coordinator: Coordinator
    key: ec.EllipticCurvePrivateKey


def _record(state: Path) -> _Record | None:
    path = state / _RECORD
    return checked(_Record, read_yaml(path), path) if path.exists() else None


def _read_key(path: Path) -> ec.EllipticCurvePrivateKey:
    try:
        key = serialization.load_pem_private_key(path.read_bytes(), password=None)
    except (FileNotFoundError, ValueError):
        key = None
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise ThyrofedError(f"{path} is missing or damaged. Restore it, or ask for a new invitation.")
    return key


def load_membership(name: str, state: Path) -> Membership:
    record = _record(state)
    if record is None:
        raise InputError(
            f"{name} has not joined a consortium. First run `thyrofed site join SITE.yaml FILE`."
        )
    if record.site != name:
        raise InputError(
            f"The site joined as '{record.site}', but its file now says '{name}'. Change it back."
        )
    return Membership(record.coordinator, _read_key(state / record.key_file))


def join(name: str, state: Path, invitation: Invitation, *, replace: bool = False) -> None:
    """Make the site's keys, and send their public halves to the coordinator."""
    if invitation.site != name:
        raise InputError(
            f"The invitation is for '{invitation.site}', but the site file says `name: {name}`. "
            "Change the name, or ask for an invitation in this one."
        )
    # One key for each invitation: a retry presents the same key, and a revoked key is never used again.
    key_file = f"node-{hashlib.sha256(invitation.token.encode()).hexdigest()[:12]}.key"
    before = _record(state)
    if before and before.key_file == key_file:
        raise InputError(f"This invitation has already been used: {name} joined with it. Run `site start`.")
    if before and before.coordinator.authority != invitation.coordinator.authority and not replace:
        raise InputError(
            f"{name} belongs to another consortium, at {before.coordinator.address}. "
            "To leave that one for this, add --replace."
        )
    state.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (state / key_file).exists():
        write_atomically(state / key_file, private_pem(ec.generate_private_key(ec.SECP384R1())), private=True)
    enrolment = Enrolment(
        site=name,
        token=invitation.token,
        node_key=public_pem(_read_key(state / key_file).public_key()),
        identity=public_identity(identity_key(state)),
    )
    with Connection(invitation.coordinator) as connection:
        try:
            connection.post(ENROL_PATH, enrolment.model_dump_json().encode(), {})
        except RefusedError as refusal:
            raise InputError(str(refusal)) from None
    record = _Record(site=name, coordinator=invitation.coordinator, key_file=key_file)
    write_atomically(state / _RECORD, record.model_dump_json(indent=2))
    if before:
        (state / before.key_file).unlink(missing_ok=True)
