"""Who is invited, who has joined and who is revoked: one file, which commands and the server both change."""

import hashlib
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import AwareDatetime

from thyrofed.errors import InputError
from thyrofed.files import write_atomically
from thyrofed.invitation import Enrolment, Format1, Invitation, minute
from thyrofed.settings import Strict, checked, parse_yaml, suggest


class Membership(Strict):
    state: Literal["invited", "joined", "revoked"]
    since: AwareDatetime
    expires: AwareDatetime  # of the invitation
    token_digest: str  # the token itself is only in the invitation
    node_key: str = ""
    identity: str = ""


class _File(Strict):
    format: Format1 = 1
    sites: dict[str, Membership] = {}


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


class Members:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._text = b"{}"
        self._sites: dict[str, Membership] = {}

    def read(self) -> dict[str, Membership]:
        """As the file stands now. The gateway asks at every request, so a revocation holds at once."""
        text = self._path.read_bytes() if self._path.exists() else b"{}"
        if text != self._text:
            self._sites = checked(_File, parse_yaml(text, self._path), self._path).sites
            self._text = text
        return dict(self._sites)

    def joined(self) -> dict[str, Membership]:
        return {name: site for name, site in self.read().items() if site.state == "joined"}

    @contextmanager
    def _changing(self) -> Iterator[dict[str, Membership]]:
        with FileLock(self._path.with_suffix(".lock")):
            sites = self.read()
            yield sites
            write_atomically(self._path, _File(sites=sites).model_dump_json(indent=2), private=True)

    def invite(self, invitation: Invitation, out: Path) -> None:
        """Write the invitation and record it. It voids any earlier one for that site."""
        name = invitation.site
        with self._changing() as sites:
            if name in sites and sites[name].state == "joined":
                raise InputError(
                    f"{name} has already joined. If it lost its keys, revoke it and invite again."
                )
            for other, site in sites.items():
                if other != name and other.casefold() == name.casefold() and site.state != "revoked":
                    raise InputError(f"There is already a site called '{other}'. Choose a distinct name.")
            invitation.write(out)
            sites[name] = Membership(
                state="invited",
                since=datetime.now(UTC),
                expires=invitation.expires,
                token_digest=_digest(invitation.token),
            )

    def revoke(self, name: str) -> None:
        with self._changing() as sites:
            if name not in sites:
                hint = suggest(name, list(sites)) if sites else "Nobody has been invited yet."
                raise InputError(f"There is no site called '{name}'. {hint}")
            sites[name] = sites[name].model_copy(update={"state": "revoked", "since": datetime.now(UTC)})

    def enrol(self, request: Enrolment) -> None:
        """Use up an invitation. Whoever lacks its token learns nothing, not even which names exist."""
        keys = {"node_key": request.node_key, "identity": request.identity}
        with self._changing() as sites:
            site = sites.get(request.site)
            if site is None or not secrets.compare_digest(site.token_digest, _digest(request.token)):
                raise InputError("The coordinator does not know this invitation, or has replaced it.")
            if site.state == "revoked":
                raise InputError("The coordinator has revoked this invitation.")
            if site.state == "joined":
                # The same keys again are the same site, which did not get our answer.
                if (site.node_key, site.identity) == (request.node_key, request.identity):
                    return
                raise InputError(
                    "This invitation has already been used. If not by you, tell the coordinator at once."
                )
            if site.expires <= datetime.now(UTC):
                raise InputError(f"This invitation expired on {minute(site.expires)}. Ask for a new one.")
            for other in sites.values():
                same_identity = other.state == "joined" and other.identity == request.identity
                if same_identity or other.node_key == request.node_key:
                    raise InputError("Another site has these keys. Each site needs its own state folder.")
            sites[request.site] = site.model_copy(
                update={"state": "joined", "since": datetime.now(UTC), **keys}
            )
