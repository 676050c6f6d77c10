"""How the coordinator's commands reach the running server."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx

from thyrofed.errors import InputError, ThyrofedError
from thyrofed.service import is_running
from thyrofed_server.consortium.folder import Consortium

PATIENCE_S = 60.0


def _access(consortium: Consortium, grace_s: float) -> dict[str, Any]:
    began = time.monotonic()
    while True:
        running = is_running(consortium.lock)
        if running and consortium.local_access.exists():
            access: dict[str, Any] = json.loads(consortium.local_access.read_text())
            return access
        if time.monotonic() - began > (PATIENCE_S if running else grace_s):
            raise ThyrofedError(
                f"The server is not running. Start it with `thyrofed server start {consortium.folder}`."
            )
        time.sleep(0.05)


@contextmanager
def local_client(consortium: Consortium, grace_s: float = 0) -> Iterator[httpx.Client]:
    """Waits for a server that is starting, and for `grace_s` even for one that has yet to take its lock."""
    access = _access(consortium, grace_s)
    with httpx.Client(
        base_url=f"http://127.0.0.1:{access['port']}",
        headers={"authorization": f"Bearer {access['token']}"},
        timeout=5 * PATIENCE_S,
        verify=False,  # plain HTTP: spare loading the system's certificates
        trust_env=False,  # never through a proxy
    ) as client:
        yield client


def dashboard_link(consortium: Consortium) -> str:
    access = _access(consortium, 0)
    return f"http://127.0.0.1:{access['port']}{access['dashboard']}"


def raise_refusal(response: httpx.Response) -> None:
    if response.is_error:
        response.read()
        kind = InputError if response.status_code == httpx.codes.CONFLICT else ThyrofedError
        raise kind(response.json()["detail"])


def command(consortium: Consortium, path: str, **arguments: str) -> dict[str, Any]:
    with local_client(consortium) as client:
        try:
            response = client.post(path, json=arguments)
        except httpx.TransportError as error:
            raise ThyrofedError(f"The server does not answer: {error}") from None
    raise_refusal(response)
    answer: dict[str, Any] = response.json()
    return answer


def stop_server(consortium: Consortium) -> None:
    command(consortium, "/stop")
    deadline = time.monotonic() + PATIENCE_S
    while is_running(consortium.lock):
        if time.monotonic() > deadline:
            raise ThyrofedError("The server was asked to stop, and is still running.")
        time.sleep(0.05)
