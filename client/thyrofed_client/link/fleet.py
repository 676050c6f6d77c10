"""Flower's Fleet API as a site speaks it, and the only file of the link that uses Flower's private modules.

There is no call here that fetches an app: a site runs only what is installed on it.
"""

from base64 import b64encode
from datetime import UTC, datetime, timedelta
from typing import Any

from cryptography.hazmat.primitives.asymmetric import ec
from flwr.app import Message
from flwr.common.constant import TIMESTAMP_HEADER
from flwr.proto.fleet_pb2 import (
    ActivateNodeRequest,
    ActivateNodeResponse,
    DeactivateNodeRequest,
    PullMessagesRequest,
    PullMessagesResponse,
    PushMessagesRequest,
    PushMessagesResponse,
)
from flwr.proto.heartbeat_pb2 import SendNodeHeartbeatRequest
from flwr.proto.message_pb2 import (
    PullObjectRequest,
    PullObjectResponse,
    PushObjectRequest,
    PushObjectResponse,
)
from flwr.proto.node_pb2 import Node
from flwr.supercore.constant import FLEET_HTTP_PUBLIC_KEY_HEADER, FLEET_HTTP_SIGNATURE_HEADER
from flwr.supercore.primitives.asymmetric import sign_message
from flwr.supercore.protobuf.constants import PROTOBUF_MEDIA_TYPE
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from thyrofed.invitation import public_pem
from thyrofed.parcel import Parcel, unpack
from thyrofed_client.link.connection import Connection, LinkError, UnwantedError

HEARTBEAT_S = 20.0  # the SuperLink calls a site offline after two of these
_CLOCK_STEP = timedelta(seconds=3)


def _read(kind: Any, answer: bytes) -> Any:
    try:
        return kind.FromString(answer)
    except DecodeError:
        raise LinkError("The coordinator's answer cannot be read.") from None


class Fleet:
    def __init__(self, connection: Connection, key: ec.EllipticCurvePrivateKey) -> None:
        self._connection = connection
        self._key = key
        self._public_key = public_pem(key.public_key()).encode()
        self.node_id = 0  # a new one each time that the SuperLink starts

    def _call(self, route: str, request: bytes) -> bytes:
        offset = self._connection.clock_offset
        try:
            return self._signed(route, request)
        except LinkError:
            if abs(self._connection.clock_offset - offset) < _CLOCK_STEP:
                raise
        return self._signed(route, request)  # the refusal has told us the coordinator's time

    def _signed(self, route: str, request: bytes) -> bytes:
        # Flower refuses a time 5 s ahead of its own, so we sign by its clock and not the hospital's.
        timestamp = (datetime.now(UTC) + self._connection.clock_offset).isoformat()
        headers = {
            "content-type": PROTOBUF_MEDIA_TYPE,
            TIMESTAMP_HEADER: timestamp,
            FLEET_HTTP_PUBLIC_KEY_HEADER: b64encode(self._public_key).decode(),
            FLEET_HTTP_SIGNATURE_HEADER: b64encode(sign_message(self._key, timestamp.encode())).decode(),
        }
        return self._connection.post(f"/v1/fleet/{route}", request, headers)

    def activate(self) -> None:
        request = ActivateNodeRequest(public_key=self._public_key, heartbeat_interval=HEARTBEAT_S)
        answer = self._call("activate-node", request.SerializeToString())
        self.node_id = _read(ActivateNodeResponse, answer).node_id

    def deactivate(self) -> None:
        self._call("deactivate-node", DeactivateNodeRequest(node_id=self.node_id).SerializeToString())

    def heartbeat(self) -> None:
        request = SendNodeHeartbeatRequest(node=Node(node_id=self.node_id), heartbeat_interval=HEARTBEAT_S)
        self._call("send-node-heartbeat", request.SerializeToString())

    def send_card(self, card: bytes) -> None:
        self._call("card", card)

    def receive(self) -> Message | None:
        """The coordinator holds this request open until it has work, or for twenty seconds."""
        node = Node(node_id=self.node_id)
        answer = self._call("pull-messages", PullMessagesRequest(node=node).SerializeToString())
        pulled = _read(PullMessagesResponse, answer)
        if not (pulled.messages_list and pulled.message_object_trees):
            return None
        envelope = pulled.messages_list[0]
        envelope.metadata.message_type = "query"  # whatever it claims to be, the gate is to judge it

        def fetch(object_id: str) -> bytes:
            request = PullObjectRequest(node=node, run_id=envelope.metadata.run_id, object_id=object_id)
            found = _read(PullObjectResponse, self._call("pull-object", request.SerializeToString()))
            if not found.object_available:
                raise UnwantedError
            return bytes(found.object_content)

        return unpack(envelope, pulled.message_object_trees[0], fetch)

    def send(self, reply: Parcel) -> None:
        """Sending the same parcel again sends only the chunks that did not arrive."""
        node = Node(node_id=self.node_id)
        push = PushMessagesRequest(
            node=node, messages_list=[reply.envelope], message_object_trees=[reply.tree]
        )
        pushed = _read(PushMessagesResponse, self._call("push-messages", push.SerializeToString()))
        for object_id, content in reply.objects(pushed.objects_to_push):
            chunk = PushObjectRequest(
                node=node,
                run_id=reply.envelope.metadata.run_id,
                session_id=pushed.session_id,
                object_id=object_id,
                object_content=content,
            )
            if not _read(PushObjectResponse, self._call("push-object", chunk.SerializeToString())).stored:
                raise LinkError("The coordinator dropped an upload.")
