"""What both ends of the HTTPS link agree on."""

from collections.abc import Mapping

import httpx

from thyrofed import __version__

ENROL_PATH = "/v1/enrol"
VERSION_HEADER = "thyrofed-version"
MAX_MESSAGE_BYTES = 2**30
MAX_BODY_BYTES = 6 * 2**20  # of one request or response: a chunk of a large message, and its wrapping
# A site's request for work is held open this long, which is under the idle limit of common proxies.
LONG_POLL_S = 20.0


def release(version: str) -> tuple[int, ...]:
    """The first two numbers of a version. Members work together when these are equal."""
    return tuple(int(part) if part.isdecimal() else 0 for part in version[:32].split(".")[:2])


def post(
    client: httpx.Client,
    path: str,
    body: bytes,
    headers: Mapping[str, str],
    limit_bytes: int = MAX_BODY_BYTES,
) -> httpx.Response:
    """Send `body`, and return the whole response unless it is over the limit."""
    headers = {**headers, "content-length": str(len(body)), VERSION_HEADER: __version__}
    pieces, size_bytes = [], 0
    # httpx's responses refer to themselves, so they outlive the call. They are left holding neither body.
    with client.stream("POST", path, content=iter([body]), headers=headers) as response:
        for piece in response.iter_raw():
            pieces.append(piece)
            size_bytes += len(piece)
            if size_bytes > limit_bytes:
                raise httpx.RemoteProtocolError("the response is too large")
    return httpx.Response(response.status_code, headers=response.headers, content=b"".join(pieces))
