"""Flower's SuperLink, hosted in the server's own process, so that it can never be left behind.

Payloads travel inside their messages. Flower's object store would cost twenty more requests an exchange,
and three passes of SHA-256 on each leg; here it holds only an empty entry for each message.
"""

import asyncio
import logging
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import Message, Send

from thyrofed.transport import LONG_POLL_S
from thyrofed_server.consortium import flower
from thyrofed_server.consortium.members import Membership

log = logging.getLogger("thyrofed")
REPLY_POLL_S = 0.5  # short, because the coordinator has a progress display to keep alive
_MESSAGE_ID = re.compile("[0-9a-f]{64}")


@dataclass
class OpenRun:
    """A Flower run, whose ServerApp is a `server run` process."""

    run_id: int
    task_id: int
    token: str
    study: str
    out: str
    nodes: dict[str, int]
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    reason: str = ""


class SuperLink:
    def __init__(self) -> None:
        self.app, self._state = flower.superlink_app()
        # Innermost, so that Flower has parsed each request and authenticated its node.
        self.app.user_middleware.append(Middleware(BaseHTTPMiddleware, dispatch=self._dispatch))
        self.runs: dict[int, OpenRun] = {}
        self._nodes: dict[tuple[str, str], int] = {}  # by name and public key
        # Flower's handlers run in threads. Under this condition's lock the state has one user at a time.
        self._changed = asyncio.Condition()
        self._closing = False

    async def serve(self, request: Request, body: bytes, send: Send) -> None:
        """Have Flower answer a request whose body has been read.

        In one piece, because each of Flower's middlewares starts a task for every piece.
        """
        unread = [{"type": "http.request", "body": body}]
        del body

        async def receive() -> Message:
            return unread.pop() if unread else await request.receive()

        await self.app(request.scope, receive, send)

    async def admit(self, members: Mapping[str, Membership]) -> None:
        """Make the SuperLink's nodes exactly these members, and end the runs that lose one."""
        wanted = {(name, member.node_key) for name, member in members.items()}
        if wanted == self._nodes.keys():
            return
        async with self._changed:
            for name, key in self._nodes.keys() - wanted:
                node_id = self._nodes.pop((name, key))
                self._state.delete_node(flower.NOOP_FLWR_AID, node_id)
                del self._state.node_public_key_to_node_id[key.encode()]
                log.info("%s is revoked.", name)
                for run in list(self.runs.values()):
                    if node_id in run.nodes.values():
                        self._end(run, f"{name} was revoked, so the study cannot go on with it.")
            for name, key in wanted - self._nodes.keys():
                self._nodes[name, key] = self._state.create_node(
                    flower.NOOP_FLWR_AID, flower.NOOP_ACCOUNT_NAME, key.encode(), 0, name=name
                )
            self._changed.notify_all()

    def online(self) -> set[str]:
        return {node.name for node in self._state.get_node_info(statuses=[flower.NodeStatus.ONLINE])}

    async def begin(self, study: str, out: str, sites: list[str]) -> OpenRun:
        state = self._state
        async with self._changed:
            run_id = state.create_run(
                *(None, None, None),  # there is no app bundle
                override_config={},
                federation_id=flower.NOOP_FEDERATION_ID,
                federation_config=None,
                flwr_aid=flower.NOOP_FLWR_AID,
                primary_task_type=flower.TaskType.SERVER_APP,
            )
            task_id = state.get_run_info(run_ids=[run_id])[0].primary_task_id or 0
            token = state.claim_task(task_id) or ""
            state.activate_task(task_id)
            # A run lasts as long as its process keeps its connection, so it needs no heartbeat.
            record = state.task_token_store[task_id]
            record.active_until = record.active_until.replace(year=9000, day=1)
            nodes = {name: node_id for (name, _), node_id in self._nodes.items() if name in sites}
            self.runs[run_id] = OpenRun(run_id, task_id, token, study, out, nodes)
        log.info("Study %s began, writing to %s.", study, out)
        return self.runs[run_id]

    async def end(self, run: OpenRun, reason: str) -> None:
        async with self._changed:
            self._end(run, reason)
            self._changed.notify_all()

    async def close(self) -> None:
        """End every run, and answer every request that is being held open."""
        async with self._changed:
            self._closing = True
            for run in list(self.runs.values()):
                self._end(run, "The server was stopped.")
            self._changed.notify_all()

    def _end(self, run: OpenRun, reason: str) -> None:
        if self.runs.pop(run.run_id, None):
            self._state.stop_run(run.run_id)  # drops its messages, so that no site works on for nothing
            run.reason = reason
            run.ended.set()
            log.info("Study %s ended. %s", run.study, reason)

    async def _dispatch(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        asked = getattr(request.state, "protobuf_request", None)
        async with self._changed:
            match asked:
                case flower.ActivateNodeRequest():
                    # Flower would refuse a site that was killed, until its last heartbeat ran out.
                    self._state.deactivate_node(self._state.get_node_id_by_public_key(asked.public_key) or 0)
                case flower.PullMessagesRequest():
                    await self._wait(lambda: self._offer_work(asked.node.node_id), LONG_POLL_S)
                case flower.PullAppMessagesRequest():
                    await self._wait(lambda: self._any_settled(list(asked.message_ids)), REPLY_POLL_S)
                case flower.PushMessagesRequest() if not self._is_awaited(asked):
                    return JSONResponse({"detail": "Nobody is waiting for this reply."}, 410)
            response = await call_next(request)
            self._drop_spent_entries()
            self._changed.notify_all()
        return response

    async def _wait(self, ready: Callable[[], bool], limit_s: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(limit_s):
                await self._changed.wait_for(lambda: ready() or self._closing)

    def _offer_work(self, node_id: int) -> bool:
        """Whether the node has something to hear. A site asks for work only when it has none in hand, so
        what it was given and has not answered was lost to a dropped link or a restart, and is due again."""
        for message_id, message in self._state.message_ins_store.items():
            answered = message_id in self._state.message_ins_id_to_message_res_id
            if message.metadata.dst_node_id == node_id and not answered:
                message.metadata.delivered_at = ""
                return True
        return node_id not in self._nodes.values()

    def _any_settled(self, message_ids: list[str]) -> bool:
        sent, answered = self._state.message_ins_store, self._state.message_ins_id_to_message_res_id
        return not message_ids or any(each in answered or each not in sent for each in message_ids)

    def _is_awaited(self, push: flower.PushMessagesRequest) -> bool:
        """Flower believes the sender that a reply names, which would let one member answer for another."""
        if len(push.messages_list) != 1 or len(push.message_object_trees) != 1:
            return False
        reply, tree = push.messages_list[0].metadata, push.message_object_trees[0]
        question = self._state.message_ins_store.get(reply.reply_to_message_id)
        return (
            question is not None
            and question.metadata.dst_node_id == reply.src_node_id == push.node.node_id
            and tree == flower.ObjectTree(object_id=reply.message_id)
            and _MESSAGE_ID.fullmatch(reply.message_id) is not None
        )

    def _drop_spent_entries(self) -> None:
        state = self._state
        for run_id in self.runs:
            state.delete_sessions_in_run(run_id)
            entries = state.object_store.run_objects_mapping.get(run_id, set())  # type: ignore[attr-defined]
            for entry in entries - state.message_ins_store.keys() - state.message_res_store.keys():
                state.object_store.delete(entry)
