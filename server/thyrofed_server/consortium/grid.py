"""The Flower Grid of a real run. `server run` is the ServerApp, and uses the SuperLink's Runtime routes."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import httpx
from flwr.app import Message

from thyrofed.errors import ThyrofedError
from thyrofed.parcel import Parcel, unpack
from thyrofed.transport import MAX_MESSAGE_BYTES, post
from thyrofed_server.consortium import flower
from thyrofed_server.consortium.control import local_client, raise_refusal
from thyrofed_server.consortium.folder import Consortium
from thyrofed_server.grid import BaseGrid

_SUPERLINK = flower.Node(node_id=flower.SUPERLINK_NODE_ID)
_GONE = "The server has gone."
_START_GRACE_S = 5.0  # for scripts that start the server and a study together


class RunEndedError(ThyrofedError):
    """The server ended the run, or has gone."""


class LinkGrid(BaseGrid):
    def __init__(self, client: httpx.Client, held: Iterator[str]) -> None:
        """`held` is the response that keeps the run open."""
        begun = json.loads(next(held))
        super().__init__(begun["run_id"], begun["task_id"])
        self._client = client
        self._held = held
        self._headers = {"content-type": flower.PROTOBUF_MEDIA_TYPE, flower.TASK_TOKEN_HEADER: begun["token"]}
        self.nodes: dict[str, int] = begun["nodes"]

    def _call(self, route: str, request: bytes) -> bytes:
        try:
            response = post(self._client, f"/v1/runtime/{route}", request, self._headers, MAX_MESSAGE_BYTES)
        except httpx.TransportError:
            raise RunEndedError(self._why_ended()) from None
        if response.status_code == httpx.codes.UNAUTHORIZED:
            raise RunEndedError(self._why_ended())
        if response.is_error:
            raise RunEndedError(f"The SuperLink failed at {route}. The output of `server start` says why.")
        return response.content

    def _why_ended(self) -> str:
        try:
            return str(json.loads(next(self._held)))
        except (httpx.TransportError, StopIteration):
            return _GONE

    def get_node_ids(self) -> list[int]:
        answer = self._call("get-nodes", flower.GetNodesRequest().SerializeToString())
        return [node.node_id for node in flower.GetNodesResponse.FromString(answer).nodes]

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        """One request a message, so that the first site works while the others' messages are sent.

        A message for a site that has never been online is dropped; pulling it gives an error reply.
        """
        pushed, parcel = [], None
        for message in messages:
            parcel = Parcel(message, parcel)
            pushed.append(self._push(parcel))
        return pushed

    def _push(self, parcel: Parcel) -> str:
        push = flower.PushAppMessagesRequest(
            messages_list=[parcel.envelope], message_object_trees=[parcel.tree]
        )
        pushed = flower.PushAppMessagesResponse.FromString(
            self._call("push-messages", push.SerializeToString())
        )
        for object_id, content in parcel.objects(pushed.objects_to_push):
            chunk = flower.PushObjectRequest(
                node=_SUPERLINK, session_id=pushed.session_id, object_id=object_id, object_content=content
            )
            if not flower.PushObjectResponse.FromString(
                self._call("push-object", chunk.SerializeToString())
            ).stored:
                break  # the SuperLink has dropped the message, and pulling it will say so
        return parcel.tree.object_id

    def _fetch(self, object_id: str) -> bytes:
        request = flower.PullObjectRequest(node=_SUPERLINK, object_id=object_id).SerializeToString()
        return bytes(flower.PullObjectResponse.FromString(self._call("pull-object", request)).object_content)

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        """Returns as soon as there is a reply, or with none after half a second."""
        request = flower.PullAppMessagesRequest(message_ids=message_ids).SerializeToString()
        answer = flower.PullAppMessagesResponse.FromString(self._call("pull-messages", request))
        parcels = zip(answer.messages_list, answer.message_object_trees, strict=True)
        return [unpack(envelope, tree, self._fetch) for envelope, tree in parcels]


@contextmanager
def open_grid(consortium: Consortium, study: str, out: Path, sites: Sequence[str]) -> Iterator[LinkGrid]:
    asked = {"study": study, "out": str(out.resolve()), "sites": list(sites)}
    with local_client(consortium, _START_GRACE_S) as client:
        try:
            with client.stream("POST", "/run", json=asked) as held:
                raise_refusal(held)
                yield LinkGrid(client, held.iter_lines())
        except httpx.TransportError:
            raise RunEndedError(_GONE) from None
