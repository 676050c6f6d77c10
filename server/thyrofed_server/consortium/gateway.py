"""The one public port: enrolment, cards, and the Fleet routes that a site needs. Other paths are 404."""

import asyncio
import logging
from base64 import b64decode
from datetime import UTC, datetime
from email.utils import formatdate

from cryptography.exceptions import UnsupportedAlgorithm
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import Message, Receive, Scope, Send

from thyrofed import __version__
from thyrofed.card import Card
from thyrofed.errors import InputError
from thyrofed.identity import fingerprint
from thyrofed.invitation import Enrolment
from thyrofed.transport import ENROL_PATH, MAX_BODY_BYTES, VERSION_HEADER, release
from thyrofed_server.consortium import flower
from thyrofed_server.consortium.members import Members
from thyrofed_server.consortium.records import Records
from thyrofed_server.consortium.superlink import SuperLink

log = logging.getLogger("thyrofed")
SMALL_BYTES = 4096
STALL_S = 60.0
_CARD_PATH = "/v1/fleet/card"
# Compared with the path's bytes as they were sent, so there is no spelling or escape to get wrong.
BODY_LIMITS = {
    ENROL_PATH.encode(): SMALL_BYTES,
    _CARD_PATH.encode(): SMALL_BYTES,
    b"/v1/fleet/activate-node": SMALL_BYTES,
    b"/v1/fleet/deactivate-node": SMALL_BYTES,
    b"/v1/fleet/send-node-heartbeat": SMALL_BYTES,
    b"/v1/fleet/pull-messages": SMALL_BYTES,
    b"/v1/fleet/push-messages": MAX_BODY_BYTES,
    b"/v1/fleet/pull-object": SMALL_BYTES,
    b"/v1/fleet/push-object": MAX_BODY_BYTES,
}


async def read_body(request: Request, limit_bytes: int) -> bytes:
    length = request.headers.get("content-length", "")
    if not length.isdecimal() or "transfer-encoding" in request.headers:
        raise HTTPException(411, "A request must state its length.")
    if int(length) > limit_bytes:
        raise HTTPException(413, f"This route takes at most {limit_bytes} bytes.")
    pieces = []
    try:
        async with asyncio.timeout(STALL_S) as deadline:
            async for piece in request.stream():
                pieces.append(piece)
                deadline.reschedule(asyncio.get_running_loop().time() + STALL_S)
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, "The request was cut short.") from None
    return b"".join(pieces)


class Gateway:
    def __init__(self, members: Members, superlink: SuperLink, records: Records) -> None:
        self._members = members
        self._superlink = superlink
        self._records = records
        self.versions: dict[str, str] = {}  # as each site last stated it

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_stamped(event: Message) -> None:
            if event["type"] == "http.response.start":
                stamps = [
                    (VERSION_HEADER.encode(), __version__.encode()),
                    (b"date", formatdate(usegmt=True).encode()),
                ]
                event["headers"] = [*event["headers"], *stamps]
            await send(event)

        request = Request(scope, receive)
        try:
            limit_bytes = BODY_LIMITS.get(scope["raw_path"])
            if limit_bytes is None or request.method != "POST":
                raise HTTPException(404)
            if scope["path"] == ENROL_PATH:
                _check_version(request)
                self._enrol(await read_body(request, limit_bytes))
                await JSONResponse({})(scope, receive, send_stamped)
                return
            # Flower authenticates too, but only after it has read the body, however large.
            name = self._authenticate(request)
            self.versions[name] = ".".join(map(str, release(request.headers.get(VERSION_HEADER, ""))))
            _check_version(request)
            if scope["path"] == _CARD_PATH:
                self._take_card(self._members.read()[name].identity, await read_body(request, limit_bytes))
                await JSONResponse({})(scope, receive, send_stamped)
                return
            await self._superlink.admit(self._members.joined())
            await self._superlink.serve(request, await read_body(request, limit_bytes), send_stamped)
        except HTTPException as refusal:
            response = JSONResponse({"detail": refusal.detail}, refusal.status_code, {"connection": "close"})
            await response(scope, receive, send_stamped)

    def _enrol(self, body: bytes) -> None:
        try:
            enrolment = Enrolment.model_validate_json(body)
        except (ValueError, UnsupportedAlgorithm):
            raise HTTPException(400, "This is not a request to enrol.") from None
        try:
            self._members.enrol(enrolment)
        except InputError as refusal:
            log.warning("Refused a request to join as %s. %s", enrolment.site, refusal)
            raise HTTPException(403, str(refusal)) from None
        log.info("%s joined, with the fingerprint %s.", enrolment.site, fingerprint(enrolment.identity))

    def _take_card(self, identity: str, body: bytes) -> None:
        try:
            self._records.note_card(identity, Card.model_validate_json(body))
        except ValueError:
            raise HTTPException(400, "This is not a site's card.") from None

    def _authenticate(self, request: Request) -> str:
        """The name of the member who signed the request."""
        try:
            key = b64decode(request.headers[flower.FLEET_HTTP_PUBLIC_KEY_HEADER])
            signature = b64decode(request.headers[flower.FLEET_HTTP_SIGNATURE_HEADER])
            timestamp = request.headers[flower.TIMESTAMP_HEADER]
            age_s = (datetime.now(UTC) - datetime.fromisoformat(timestamp)).total_seconds()
        except (KeyError, ValueError, TypeError):
            raise HTTPException(401, "The request is not signed.") from None
        for name, site in self._members.read().items():
            if key and site.node_key.encode() == key:
                if not flower.verify_signature(
                    flower.bytes_to_public_key(key), timestamp.encode(), signature
                ):
                    break
                if site.state == "revoked":
                    raise HTTPException(403, "The coordinator has revoked this site.")
                if not -flower.SYSTEM_TIME_TOLERANCE < age_s < flower.TIMESTAMP_TOLERANCE:
                    raise HTTPException(401, "The signature's time is not the coordinator's.")
                return name
        raise HTTPException(403, "This site is not a member of the consortium. Ask for an invitation.")


def _check_version(request: Request) -> None:
    theirs, ours = release(request.headers.get(VERSION_HEADER, "")), release(__version__)
    if theirs < ours:
        raise HTTPException(
            426, f"The coordinator runs thyrofed {__version__}. This site must upgrade to it."
        )
    if theirs > ours:
        raise HTTPException(503, f"The coordinator runs the older thyrofed {__version__}, and must upgrade.")
