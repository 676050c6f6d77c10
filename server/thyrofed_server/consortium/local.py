"""The loopback port, for the coordinator's own commands. It answers only to the token in the folder."""

import asyncio
import json
import secrets
from collections.abc import AsyncIterator, Callable

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from thyrofed.transport import MAX_BODY_BYTES
from thyrofed_server.consortium.gateway import Gateway, read_body
from thyrofed_server.consortium.members import Members
from thyrofed_server.consortium.superlink import SuperLink

_RUNTIME = {
    f"/v1/runtime/{route}"
    for route in ("get-nodes", "push-messages", "pull-messages", "push-object", "pull-object")
}


class LocalPort:
    def __init__(
        self, members: Members, superlink: SuperLink, gateway: Gateway, stop: Callable[[], None]
    ) -> None:
        self.token = secrets.token_hex(32)
        self._members = members
        self._superlink = superlink
        self._gateway = gateway
        self._stop = stop

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            given = request.headers.get("authorization", "")
            if not secrets.compare_digest(given.encode(), f"Bearer {self.token}".encode()):
                raise HTTPException(401)
            await self._superlink.admit(self._members.joined())
            if scope["path"] in _RUNTIME:
                await self._superlink.serve(request, await read_body(request, MAX_BODY_BYTES), send)
            elif scope["path"] == "/run":
                await self._hold_run(request, send)
            else:
                await (await self._command(request))(scope, receive, send)
        except HTTPException as refusal:
            await JSONResponse({"detail": refusal.detail}, refusal.status_code)(scope, receive, send)

    async def _command(self, request: Request) -> Response:
        runs = list(self._superlink.runs.values())
        match request.scope["path"]:
            case "/status":
                return JSONResponse(
                    {
                        "online": sorted(self._superlink.online()),
                        "versions": self._gateway.versions,
                        "runs": [
                            {"study": run.study, "out": run.out, "sites": sorted(run.nodes)} for run in runs
                        ],
                    }
                )
            case "/stop":
                self._stop()
            case "/stop-run":
                out = (await request.json())["out"]
                run = next((run for run in runs if run.out == out), None)
                if run is None:
                    raise HTTPException(409, f"No study is running in {out}.")
                await self._superlink.end(run, "It was stopped with `thyrofed server stop`.")
            case _:
                raise HTTPException(404)
        return JSONResponse({})

    async def _hold_run(self, request: Request, send: Send) -> None:
        """A run lasts as long as this request, so a killed `server run` leaves nothing behind.

        The response is two lines of JSON: what the run needs, and later why the server ended it.
        """
        asked = await request.json()
        if any(run.out == asked["out"] for run in self._superlink.runs.values()):
            raise HTTPException(409, f"A study is already running in {asked['out']}.")
        run = await self._superlink.begin(asked["study"], asked["out"], asked["sites"])

        async def lines() -> AsyncIterator[str]:
            begun = {"run_id": run.run_id, "task_id": run.task_id, "token": run.token, "nodes": run.nodes}
            yield json.dumps(begun) + "\n"
            await run.ended.wait()
            yield json.dumps(run.reason) + "\n"

        try:
            await StreamingResponse(lines())(request.scope, request.receive, send)
        finally:
            await asyncio.shield(self._superlink.end(run, "Its process has left."))
