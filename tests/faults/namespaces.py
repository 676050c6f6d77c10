"""Linux namespaces that have no name, and so end with this process: small disks, and a bad network."""

import ctypes
import fcntl
import os
import random
import select
import socket
import struct
import subprocess
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

MOUNTS, NETWORK = 0x20000, 0x40000000
_TUNSETIFF, _TUN_WITHOUT_HEADER = 0x400454CA, 0x1001


class Unavailable(Exception):
    """Namespaces need Linux, root, and `ip` or `mount`."""


class Namespace:
    """Held by one thread. Other processes enter it by `path`."""

    def __init__(self, kind):
        self._thread = ThreadPoolExecutor(1)
        unshare = getattr(ctypes.CDLL(None), "unshare", None)
        if unshare is None or self.call(unshare, kind):
            raise Unavailable("namespaces need Linux and root")
        thread = self.call(threading.get_native_id)
        self.path = f"/proc/{os.getpid()}/task/{thread}/ns/{'net' if kind == NETWORK else 'mnt'}"

    def call(self, work, *arguments):
        return self._thread.submit(work, *arguments).result()

    def run(self, *command):
        try:
            self.call(subprocess.check_call, command)
        except (OSError, subprocess.CalledProcessError) as error:
            raise Unavailable(str(error)) from None

    def close(self):
        self._thread.shutdown()


def small_disks(folders, megabytes):
    space = Namespace(MOUNTS)
    space.run("mount", "--make-rprivate", "/")
    for folder in folders:
        folder.mkdir()
        space.run("mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "small", folder)
    return space


def _tun():
    if not os.access("/dev/net/tun", os.W_OK):
        raise Unavailable("there is no /dev/net/tun")
    device = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(device, _TUNSETIFF, struct.pack("16sH", b"wire", _TUN_WITHOUT_HEADER))
    return device


class Network:
    """A namespace for each party, and no route but to the others. A relay carries each IP packet between
    their TUN devices, or delays or drops it, since not every kernel has netem."""

    def __init__(self, parties):
        self.delay_s, self.loss, self._cut = 0.0, 0.0, set()
        self.carried = self.lost = 0
        self.spaces, self.addresses, self._devices = {}, {}, {}
        for number, party in enumerate(parties, 1):
            space = self.spaces[party] = Namespace(NETWORK)
            self.addresses[party] = f"192.0.2.{number}"  # reserved for examples
            self._devices[party] = space.call(_tun)
            space.run("ip", "address", "add", f"{self.addresses[party]}/24", "dev", "wire")
            for device in ("lo", "wire"):
                space.run("ip", "link", "set", device, "up")
        self._open = True
        self._relay = threading.Thread(target=self._carry, daemon=True)
        self._relay.start()

    @contextmanager
    def without(self, *parties):
        """Every packet to and from them vanishes."""
        self._cut = set(parties)
        yield
        self._cut = set()

    def _carry(self):
        senders = {device: party for party, device in self._devices.items()}
        receivers = {socket.inet_aton(address): party for party, address in self.addresses.items()}
        under_way, chance = deque(), random.Random(0)
        while self._open:
            wait_s = max(0, under_way[0][0] - time.monotonic()) if under_way else 0.2
            for device in select.select(list(senders), [], [], wait_s)[0]:
                packet = os.read(device, 65536)
                receiver = receivers.get(packet[16:20])
                if receiver is None or self._cut & {receiver, senders[device]}:
                    continue
                if chance.random() < self.loss:
                    self.lost += 1
                else:
                    under_way.append((time.monotonic() + self.delay_s, receiver, packet))
            while under_way and under_way[0][0] <= time.monotonic():
                _, receiver, packet = under_way.popleft()
                with suppress(OSError):
                    os.write(self._devices[receiver], packet)
                    self.carried += 1

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._open = False
        self._relay.join()
        for party, space in self.spaces.items():
            os.close(self._devices[party])
            space.close()
