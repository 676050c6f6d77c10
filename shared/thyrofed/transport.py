"""What both ends of the HTTPS link agree on."""

from collections.abc import Iterator, Mapping

import httpx

from thyrofed import __version__
from thyrofed.errors import ThyrofedError

ENROL_PATH = "/v1/enrol"
VERSION_HEADER = "thyrofed-version"
MAX_MESSAGE_BYTES = 2**30
# A site's request for work is held open this long, which is under the idle limit of common proxies.
LONG_POLL_S = 20.0
_PIECE_BYTES = 2**18


def release(version: str) -> tuple[int, ...]:
    """The first two numbers of a version. Members work together when these are equal."""
    return tuple(int(part) if part.isdecimal() else 0 for part in version[:32].split(".")[:2])


def post(client: httpx.Client, path: str, body: bytes, headers: Mapping[str, str]) -> httpx.Response:
    """Send `body`, and return the whole response unless it is over the limit for a message."""

    # In pieces, because httpx copies what is left of one large body after each partial write.
    def pieces() -> Iterator[bytes]:
        for start in range(0, len(body), _PIECE_BYTES):
            yield body[start : start + _PIECE_BYTES]

    if len(body) > MAX_MESSAGE_BYTES:
        raise ThyrofedError(_too_large(len(body)))
    headers = {**headers, "content-length": str(len(body)), VERSION_HEADER: __version__}
    with client.stream("POST", path, content=pieces(), headers=headers) as response:
        received = bytearray()
        for piece in response.iter_raw():
            received += piece
            if len(received) > MAX_MESSAGE_BYTES:
                raise ThyrofedError(_too_large(len(received)))
    # A new response, because httpx's own refers to itself, and would keep the body until a full collection.
    return httpx.Response(response.status_code, headers=response.headers, content=bytes(received))


def _too_large(size_bytes: int) -> str:
    return (
        f"A message of {size_bytes // 2**20} MB is over the limit of {MAX_MESSAGE_BYTES // 2**20} MB. "
        "The study needs a smaller network."
    )
