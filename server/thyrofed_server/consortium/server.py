"""`server start`: the public port and the loopback port, in front of one SuperLink."""

import asyncio
import json
import logging
import signal
import socket
import ssl
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.loops.auto import auto_loop_factory

from thyrofed.errors import ThyrofedError
from thyrofed.files import write_atomically
from thyrofed.invitation import ip_address
from thyrofed.service import service
from thyrofed_server.consortium.control import dashboard_link
from thyrofed_server.consortium.folder import Consortium
from thyrofed_server.consortium.gateway import Gateway
from thyrofed_server.consortium.local import LocalPort
from thyrofed_server.consortium.records import Records
from thyrofed_server.consortium.superlink import SuperLink

log = logging.getLogger("thyrofed")
RENEW_S = 24 * 3600
WATCH_S = 0.5


class _Listener(uvicorn.Server):
    def __init__(self, app: ASGIApp, **tls: Any) -> None:
        config = uvicorn.Config(
            app,
            http="h11",  # unlike httptools, it limits the size of headers
            ws="none",
            lifespan="off",
            proxy_headers=False,
            server_header=False,
            date_header=False,
            log_config=None,
            log_level="error",
            timeout_keep_alive=75,
            timeout_graceful_shutdown=2,
            **tls,
        )
        config.load()
        super().__init__(config)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # two listeners share the process, so `_serve` takes the signals


def _public_socket(consortium: Consortium, listen: str | None) -> socket.socket:
    host, port = consortium.coordinator.host, consortium.coordinator.port
    address = ip_address(host)
    if listen is None and (host == "localhost" or (address and address.is_loopback)):
        listen = host  # a trial on one machine stays on it
    try:
        if listen is None:
            both = socket.has_dualstack_ipv6()
            return socket.create_server(
                ("", port), family=socket.AF_INET6 if both else socket.AF_INET, dualstack_ipv6=both
            )
        return socket.create_server(
            (listen, port), family=socket.AF_INET6 if ":" in listen else socket.AF_INET
        )
    except OSError as error:
        raise ThyrofedError(f"Cannot listen on port {port}: {error.strerror}.") from None


def _local_socket(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise ThyrofedError(f"Cannot serve the dashboard on port {port}: {error.strerror}.") from None


def serve(consortium: Consortium, listen: str | None, dashboard_port: int = 0) -> None:
    logging.getLogger("flwr").setLevel(logging.ERROR)  # it would log every message
    # A study that was just stopped makes one more request, which Flower calls a failed authentication.
    logging.getLogger("flwr").addFilter(lambda record: "task-token" not in record.getMessage())
    with (
        service(consortium.lock, f"The server for {consortium.folder} is already running."),
        _public_socket(consortium, listen) as public,
        _local_socket(dashboard_port) as local,
    ):
        consortium.local_access.unlink(missing_ok=True)  # left by a server that was killed
        for listening in (public, local):
            # Inherited by each connection. Without it every small response waits 40 ms for an ACK.
            listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            with asyncio.Runner(loop_factory=auto_loop_factory()) as runner:  # uvloop, where there is one
                runner.run(_serve(consortium, public, local))
        finally:
            consortium.local_access.unlink(missing_ok=True)
        log.info("Stopped.")


async def _serve(consortium: Consortium, public: socket.socket, local: socket.socket) -> None:
    stopping = asyncio.Event()
    loop = asyncio.get_running_loop()
    superlink = SuperLink()
    await superlink.admit(consortium.members.joined())
    records = Records(consortium.folder)
    gateway = Gateway(consortium.members, superlink, records)
    local_port = LocalPort(consortium, records, superlink, gateway, stopping.set)
    outer, inner = _Listener(gateway, ssl_certfile=consortium.renew_certificate()), _Listener(local_port)
    tls = outer.config.ssl
    assert tls is not None
    tls.minimum_version = ssl.TLSVersion.TLSv1_3
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stopping.set))
    serving = asyncio.gather(outer.serve([public]), inner.serve([local]))
    access = {
        "port": local.getsockname()[1],
        "token": local_port.token,
        "dashboard": local_port.dashboard.entrance,
    }
    write_atomically(consortium.local_access, json.dumps(access), private=True)
    if sys.stdout.isatty():  # the link holds a token, and a log is kept and read by others
        log.info("The dashboard is at %s", dashboard_link(consortium))
    else:
        log.info("`thyrofed server dashboard %s` prints the dashboard's link.", consortium.folder)
    log.info("Listening for sites at %s. Stop with Ctrl-C.", consortium.coordinator.address)
    try:
        await _watch(consortium, superlink, tls, stopping)
    finally:
        await superlink.close()
        outer.should_exit = inner.should_exit = True
        await serving


async def _watch(
    consortium: Consortium, superlink: SuperLink, tls: ssl.SSLContext, stopping: asyncio.Event
) -> None:
    """Take up revocations, say who comes and goes, and keep the certificate fresh."""
    online: set[str] = set()
    renewed = time.time()
    while not stopping.is_set():
        await superlink.admit(consortium.members.joined())
        before, online = online, superlink.online()
        for name in sorted(before ^ online):
            log.info("%s is %s.", name, "online" if name in online else "offline")
        if time.time() - renewed > RENEW_S:
            renewed = time.time()
            try:
                tls.load_cert_chain(consortium.renew_certificate())
            except (OSError, ThyrofedError) as error:
                log.warning("Could not renew the certificate, and will try again tomorrow: %s", error)
        with suppress(TimeoutError):
            await asyncio.wait_for(stopping.wait(), WATCH_S)
