"""Flower's SuperLink, hosted in the server's own process, so that it can never be left behind."""

import asyncio
import gc
import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus

from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import Message, Send

from thyrofed.transport import LONG_POLL_S
from thyrofed_server.consortium import flower
from thyrofed_server.consortium.mail import Mail
from thyrofed_server.consortium.members import Membership

log = logging.getLogger("thyrofed")
_COLLECT_AFTER, _CHUNK_WEIGHT = 80, 10  # requests; one with a chunk holds ten times the most of another
REPLY_POLL_S = 0.5  # short, because the coordinator has a progress display to keep alive


@dataclass
class HeldRun:
    """A Flower run, whose ServerApp is a `server run` process."""

    run_id: int
    task_id: int
    token: str
    study: str
    out: str
    nodes: dict[str, int]
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    reason: str = ""
    collecting: set[str] = field(default_factory=set)  # the replies that its last pull was given


class SuperLink:
    def __init__(self) -> None:
        self.app, self._state = flower.superlink_app()
        # Innermost, so that Flower has parsed each request and authenticated its node.
        self.app.user_middleware.append(Middleware(BaseHTTPMiddleware, dispatch=self._dispatch))
        self._mail = Mail(self._state)
        self.runs: dict[int, HeldRun] = {}
        self._nodes: dict[tuple[str, str], int] = {}  # by name and public key
        # Flower's handlers run in threads. Under this condition's lock the state has one user at a time.
        self._changed = asyncio.Condition()
        self._closing = False
        self._served = 0
        gc.freeze()  # what has been imported need not be searched by each collection

    async def serve(self, request: Request, body: bytes, send: Send) -> None:
        """Have Flower answer a request whose body has been read.

        In one piece, because each of Flower's middlewares starts a task for every piece.
        """
        unread = [{"type": "http.request", "body": body}]

        async def receive() -> Message:
            return unread.pop() if unread else await request.receive()

        await self.app(request.scope, receive, send)
        # Those middlewares also leave each body in a reference cycle, which Python may ignore for long.
        self._served += _CHUNK_WEIGHT if request.scope["path"].endswith("-object") else 1
        if self._served >= _COLLECT_AFTER:
            self._served = 0
            gc.collect()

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
                        self._end(run, f"{name} was revoked.")
            for name, key in wanted - self._nodes.keys():
                self._nodes[name, key] = self._state.create_node(
                    flower.NOOP_FLWR_AID, flower.NOOP_ACCOUNT_NAME, key.encode(), 0, name=name
                )
            self._changed.notify_all()

    def online(self) -> set[str]:
        return {node.name for node in self._state.get_node_info(statuses=[flower.NodeStatus.ONLINE])}

    async def begin(self, study: str, out: str, sites: list[str]) -> HeldRun:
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
            self.runs[run_id] = HeldRun(run_id, task_id, token, study, out, nodes)
        log.info("Study %s began, writing to %s.", study, out)
        return self.runs[run_id]

    async def end(self, run: HeldRun, reason: str) -> None:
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

    def _end(self, run: HeldRun, reason: str) -> None:
        if self.runs.pop(run.run_id, None):
            self._state.stop_run(run.run_id)  # drops its messages, so that no site works on for nothing
            run.reason = reason
            run.ended.set()
            log.info("Study %s ended. %s", run.study, reason)

    async def _dispatch(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        asked = getattr(request.state, "protobuf_request", None)
        is_fleet = request.url.path.startswith("/v1/fleet/")
        async with self._changed:
            match asked:
                case flower.ActivateNodeRequest():
                    # Flower would refuse a site that was killed, until its last heartbeat ran out.
                    self._state.deactivate_node(self._state.get_node_id_by_public_key(asked.public_key) or 0)
                case flower.PullMessagesRequest(node=node):
                    await self._wait(lambda: self._has_news(node.node_id), LONG_POLL_S)
                    self._mail.offer(node.node_id)
                case flower.PullAppMessagesRequest(message_ids=ids):
                    await self._wait(lambda: not ids or any(map(self._mail.is_settled, ids)), REPLY_POLL_S)
                    ids[:] = [each for each in ids if not self._mail.is_arriving(each)]
                case flower.PushMessagesRequest() if not self._mail.accept(asked):
                    return JSONResponse({}, HTTPStatus.GONE)
                case flower.PullObjectRequest() | flower.PushObjectRequest() if (
                    asked.run_id not in self.runs and is_fleet
                ):
                    return JSONResponse({}, HTTPStatus.GONE)
            response = await call_next(request)
            answer = getattr(request.state, "protobuf_response", None)
            for run in self.runs.values():
                if isinstance(answer, flower.PullAppMessagesResponse) and run.token == request.headers.get(
                    flower.TASK_TOKEN_HEADER
                ):
                    run.collecting = {tree.object_id for tree in answer.message_object_trees}
                self._mail.drop_spent(run.run_id, keep=run.collecting)
            self._changed.notify_all()
        return response

    async def _wait(self, ready: Callable[[], bool], limit_s: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(limit_s):
                await self._changed.wait_for(lambda: ready() or self._closing)

    def _has_news(self, node_id: int) -> bool:
        return self._mail.next_for(node_id) is not None or node_id not in self._nodes.values()
