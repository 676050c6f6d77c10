"""Keeps every Python process of a peer on loopback.

To learn its own address, FLARE connects a socket to a private one, and it finds free ports by listening on
every interface. It has no setting for either. Refused here, it takes 127.0.0.1 for its address.
"""

import errno
import socket

_bind, _connect = socket.socket.bind, socket.socket.connect


def _bind_to_loopback(self, address):
    if self.family == socket.AF_INET and address[0] in ("", "0", "0.0.0.0"):
        address = ("127.0.0.1", address[1])
    elif self.family == socket.AF_INET6 and address[0] in ("", "::"):
        address = ("::1", *address[1:])
    _bind(self, address)


def _connect_within_loopback(self, address):
    if self.family in (socket.AF_INET, socket.AF_INET6) and address[0] not in (
        "localhost",
        "127.0.0.1",
        "::1",
    ):
        raise OSError(errno.ENETUNREACH, f"{address[0]} is not loopback")
    _connect(self, address)


socket.socket.bind, socket.socket.connect = _bind_to_loopback, _connect_within_loopback
