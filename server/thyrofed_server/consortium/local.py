"""The loopback port, for the coordinator's own commands and the dashboard. Their tokens are in the folder."""

import asyncio
import json
import secrets
import time
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from thyrofed.transport import MAX_BODY_BYTES
from thyrofed_server.consortium.folder import Consortium
from thyrofed_server.consortium.gateway import Gateway, read_body
from thyrofed_server.consortium.queue import StudyQueue
from thyrofed_server.consortium.records import Records
from thyrofed_server.consortium.status import describe
from thyrofed_server.consortium.superlink import SuperLink
from thyrofed_server.dashboard.web import Dashboard
from thyrofed_server.progress import Live

_RUNTIME = {
    f"/v1/runtime/{route}"
    for route in ("get-nodes", "push-messages", "pull-messages", "push-object", "pull-object")
}


class LocalPort:
    def __init__(
        self,
        consortium: Consortium,
        records: Records,
        superlink: SuperLink,
        gateway: Gateway,
        stop: Callable[[], None],
    ) -> None:
        self.token = secrets.token_hex(32)
        self.dashboard = Dashboard(consortium.folder, self._status, self._stop_run)
        self._consortium = consortium
        self._records = records
        self._queue = StudyQueue()
        self._superlink = superlink
        self._gateway = gateway
        self._stop = stop

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        if scope["path"].startswith(self.dashboard.base):
            await (await self.dashboard.answer(request))(scope, receive, send)
            return
        try:
            given = request.headers.get("authorization", "")
            if not secrets.compare_digest(given.encode(), f"Bearer {self.token}".encode()):
                raise HTTPException(401)
            await self._superlink.admit(self._consortium.members.joined())
            if scope["path"] in _RUNTIME:
                await self._superlink.serve(request, await read_body(request, MAX_BODY_BYTES), send)
            elif scope["path"] == "/run":
                await self._hold_run(request, send)
            else:
                await (await self._command(request))(scope, receive, send)
        except HTTPException as refusal:
            await JSONResponse({"detail": refusal.detail}, refusal.status_code)(scope, receive, send)

    async def _command(self, request: Request) -> Response:
        match request.scope["path"]:
            case "/status":
                return JSONResponse(self._status())
            case "/turn":
                asked = await request.json()
                return JSONResponse({"ahead": self._ahead_of(asked["run_id"], asked["ready"])})
            case "/stop":
                self._stop()
            case "/stop-run":
                out = (await request.json())["out"]
                if not await self._stop_run(out, "It was stopped with `thyrofed server stop`."):
                    raise HTTPException(409, f"No study is running in {out}.")
            case _:
                raise HTTPException(404)
        return JSONResponse({})

    def _status(self) -> dict[str, Any]:
        running = {
            Path(run.out): Live(study=run.study, sites=tuple(sorted(run.nodes)), began=time.time())
            for run in self._superlink.runs.values()
        }
        online = self._superlink.online()
        return describe(self._consortium, self._records, online, self._gateway.versions, running)

    def _ahead_of(self, run_id: int, ready: bool) -> list[str]:
        runs = self._superlink.runs
        sites = {number: run.nodes for number, run in runs.items()}
        ahead = self._queue.ahead_of(run_id, ready, sites) if run_id in runs else []
        return [runs[number].study for number in ahead]

    async def _stop_run(self, out: str, reason: str) -> bool:
        run = next((run for run in self._superlink.runs.values() if run.out == out), None)
        if run:
            await self._superlink.end(run, reason)
        return run is not None

    async def _hold_run(self, request: Request, send: Send) -> None:
        """A run lasts as long as this request, so a killed `server run` leaves nothing behind.

        The response is two lines of JSON: what the run needs, and later why the server ended it.
        """
        asked = await request.json()
        if any(run.out == asked["out"] for run in self._superlink.runs.values()):
            raise HTTPException(409, f"A study is already running in {asked['out']}.")
        run = await self._superlink.begin(asked["study"], asked["out"], asked["sites"])
        self._records.note_run(Path(run.out))

        async def lines() -> AsyncIterator[str]:
            begun = {"run_id": run.run_id, "task_id": run.task_id, "token": run.token, "nodes": run.nodes}
            yield json.dumps(begun) + "\n"
            await run.ended.wait()
            yield json.dumps(run.reason) + "\n"

        try:
            await StreamingResponse(lines())(request.scope, request.receive, send)
        finally:
            await asyncio.shield(self._superlink.end(run, "Its process has left."))
