"""HTTPS to the coordinator, with each way that it can fail put into words."""

import logging
import socket
import ssl
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Self

import httpx
from cryptography import x509

from thyrofed.errors import InputError, ThyrofedError
from thyrofed.invitation import Coordinator, minute
from thyrofed.terminal import printable
from thyrofed.transport import LONG_POLL_S, VERSION_HEADER, post

_X509_NOT_YET_VALID, _X509_EXPIRED = 9, 10
# The coordinator renews its certificate daily, for 90 days. One with less than this left is a fault.
WARN_AHEAD = timedelta(days=30)
LONGEST_TEXT = 300  # of what came over the network, in a message


class LinkError(ThyrofedError):
    """The coordinator cannot be reached for now."""


class RefusedError(ThyrofedError):
    """The coordinator has refused this site, and asking again will not change that."""


class UnwantedError(ThyrofedError):
    """The coordinator has withdrawn the request that the site is working on."""


def _proxy(coordinator: Coordinator) -> httpx.Proxy | None:
    given = urllib.request.getproxies().get("https")
    if not given or urllib.request.proxy_bypass(coordinator.address):
        return None
    try:
        proxy = httpx.Proxy(given if "://" in given else f"http://{given}")
    except (ValueError, httpx.InvalidURL):
        proxy = None
    if proxy is None or proxy.url.scheme not in ("http", "https"):
        # The value may hold a password, so it is not repeated.
        raise InputError(
            "HTTPS_PROXY must look like http://user:password@proxy.example.org:3128, "
            "with any of / ? # in the password percent-encoded."
        )
    return proxy


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


class Connection:
    def __init__(self, coordinator: Coordinator) -> None:
        tls = ssl.create_default_context(cadata=coordinator.authority)  # and none of the system's
        tls.minimum_version = ssl.TLSVersion.TLSv1_3
        proxy = _proxy(coordinator)
        self.address = coordinator.address
        self.proxy = proxy.url.netloc.decode() if proxy else None  # without its password
        self.clock_offset = timedelta()  # the coordinator's clock less ours, to a second
        self.version: str | None = None  # the coordinator's
        self.expires: datetime | None = None  # of its certificate
        self.warning = ""
        self._stream: object = None
        self._client = httpx.Client(
            event_hooks={"response": [self._watch_certificate]},
            base_url=f"https://{coordinator.address}",
            verify=tls,
            proxy=proxy,
            trust_env=False,
            timeout=httpx.Timeout(3 * LONG_POLL_S, connect=15),
            limits=httpx.Limits(keepalive_expiry=30),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def post(self, path: str, body: bytes, headers: Mapping[str, str]) -> bytes:
        try:
            response = post(self._client, path, body, headers)
        except httpx.TransportError as error:
            raise LinkError(self._explain(error)) from None
        if VERSION_HEADER not in response.headers:
            raise LinkError(f"The coordinator failed with HTTP status {response.status_code}.")
        self.version = printable(response.headers[VERSION_HEADER][:LONGEST_TEXT])
        if len(response.content) < 4096:  # a large one's date is as old as its download was long
            with suppress(KeyError, TypeError, ValueError):
                self.clock_offset = parsedate_to_datetime(response.headers["date"]) - datetime.now(UTC)
        if response.is_success:
            return response.content
        kinds = {403: RefusedError, 410: UnwantedError, 426: RefusedError}
        try:
            detail = response.json()["detail"]
        except (KeyError, RecursionError, TypeError, ValueError):
            detail = f"The coordinator failed with status {response.status_code}."
        raise kinds.get(response.status_code, LinkError)(printable(str(detail)[:LONGEST_TEXT]))

    def _watch_certificate(self, response: httpx.Response) -> None:
        """Looks once at each connection, and warns once a day."""
        stream = response.extensions["network_stream"]
        if stream is self._stream:
            return
        self._stream = stream
        certificate = x509.load_der_x509_certificate(stream.get_extra_info("ssl_object").getpeercert(True))
        self.expires, before = certificate.not_valid_after_utc, self.warning
        left = self.expires - datetime.now(UTC)
        self.warning = (
            f"The coordinator's certificate expires in {left.days} days, on {minute(self.expires)}. "
            "Tell the coordinator, whose log says why it is not being renewed."
        ) * (left < WARN_AHEAD)
        if self.warning and self.warning != before:
            logging.getLogger("thyrofed").warning("%s", self.warning)

    def _explain(self, error: httpx.TransportError) -> str:
        dialled = f"the proxy {self.proxy}" if self.proxy else self.address
        for cause in _causes(error):
            if isinstance(cause, socket.gaierror):
                return f"DNS does not know the name of {dialled}."
            if isinstance(cause, ConnectionRefusedError):
                return f"Nothing accepts connections at {dialled}: it is not running, or a firewall refuses."
            if isinstance(cause, ssl.SSLCertVerificationError):
                if cause.verify_code in (_X509_NOT_YET_VALID, _X509_EXPIRED):
                    return "The coordinator's certificate is not valid today. Check this machine's date."
                return (
                    f"What answers at {self.address} does not have the consortium's certificate. "
                    "If a proxy inspects TLS here, this address must be exempt from it."
                )
        said = printable(str(error)[:LONGEST_TEXT])
        if isinstance(error, httpx.ProxyError):
            hint = " Check the user and password in HTTPS_PROXY." if "407" in str(error) else ""
            return f"The proxy {self.proxy} did not connect to {self.address}: {said}.{hint}"
        if isinstance(error, httpx.ConnectTimeout):
            return f"No answer from {dialled}. A firewall may block the port, or HTTPS_PROXY may be needed."
        return f"The connection to {self.address} failed: {said or type(error).__name__}"
