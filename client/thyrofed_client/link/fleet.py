"""Flower's Fleet API as a site speaks it, and the only file of the link that uses Flower's private modules.

There is no call here that fetches an app: a site runs only what is installed on it.
"""

import secrets
from base64 import b64encode
from datetime import UTC, datetime, timedelta

from cryptography.hazmat.primitives.asymmetric import ec
from flwr.app import Message
from flwr.common.constant import TIMESTAMP_HEADER
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto.fleet_pb2 import (
    ActivateNodeRequest,
    ActivateNodeResponse,
    DeactivateNodeRequest,
    PullMessagesRequest,
    PullMessagesResponse,
    PushMessagesRequest,
)
from flwr.proto.heartbeat_pb2 import SendNodeHeartbeatRequest
from flwr.proto.message_pb2 import ObjectTree
from flwr.proto.node_pb2 import Node
from flwr.supercore.constant import FLEET_HTTP_PUBLIC_KEY_HEADER, FLEET_HTTP_SIGNATURE_HEADER
from flwr.supercore.primitives.asymmetric import sign_message
from flwr.supercore.protobuf.constants import PROTOBUF_MEDIA_TYPE

from thyrofed.invitation import public_pem
from thyrofed_client.link.connection import Connection, LinkError

HEARTBEAT_S = 20.0  # the SuperLink calls a site offline after two of these
_CLOCK_STEP = timedelta(seconds=3)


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
        self.node_id = ActivateNodeResponse.FromString(answer).node_id

    def deactivate(self) -> None:
        self._call("deactivate-node", DeactivateNodeRequest(node_id=self.node_id).SerializeToString())

    def heartbeat(self) -> None:
        request = SendNodeHeartbeatRequest(node=Node(node_id=self.node_id), heartbeat_interval=HEARTBEAT_S)
        self._call("send-node-heartbeat", request.SerializeToString())

    def receive(self) -> Message | None:
        """The coordinator holds this request open until it has work, or for twenty seconds."""
        request = PullMessagesRequest(node=Node(node_id=self.node_id)).SerializeToString()
        messages = PullMessagesResponse.FromString(self._call("pull-messages", request)).messages_list
        return message_from_proto(messages[0]) if messages else None

    def send(self, reply: Message) -> None:
        message_id = reply.metadata.message_id or secrets.token_hex(32)
        reply.metadata.__dict__["_message_id"] = message_id
        request = PushMessagesRequest(
            node=Node(node_id=self.node_id),
            messages_list=[message_to_proto(reply)],
            message_object_trees=[ObjectTree(object_id=message_id)],
        ).SerializeToString()
        self._call("push-messages", request)
