"""A consortium on loopback, made of real processes."""

import os
import secrets
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from thyrofed.invitation import Invitation
from thyrofed_client.link.connection import Connection
from thyrofed_client.link.fleet import Fleet
from thyrofed_client.link.membership import join, load_membership
from thyrofed_server.consortium.folder import create_consortium
from thyrofed_server.consortium.grid import open_grid
from thyrofed_server.consortium.status import status

THYROFED = [sys.executable, "-c", "from thyrofed.cli import main; main()"]
PATIENCE_S = 240  # only ever spent by a test that fails


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return result


def message(data, node_id):
    from flwr.app import Array, ArrayRecord, Message, RecordDict

    array = Array(dtype="uint8", shape=(len(data),), stype="bytes", data=data)
    return Message(RecordDict({"payload": ArrayRecord({"bytes": array})}), node_id, "query", ttl=600)


def payload(reply):
    return reply.content["payload"]["bytes"].data


class Process(subprocess.Popen):
    def __init__(self, command, log, **environment):
        self.log = log
        environment = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONUNBUFFERED": "1"} | environment
        with log.open("wb") as file:
            super().__init__(
                list(map(str, command)), stdin=subprocess.DEVNULL, stdout=file, stderr=file, env=environment
            )

    @property
    def output(self):
        return self.log.read_text()

    def says(self, words, times=1):
        with suppress(AssertionError):  # the output is the better message
            until(lambda: self.poll() is not None or self.output.count(words) >= times)
        assert self.output.count(words) >= times, self.output
        return self

    def memory_mb(self, field="VmRSS"):
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) // 1024 for line in lines if line.startswith(field))

    def ends(self):
        return self.wait(PATIENCE_S)


class Processes:
    def __init__(self, folder):
        self.folder = folder
        self._started = []

    def spawn(self, label, *command, **environment):
        log = self.folder / f"{label}-{len(self._started)}.log"
        self._started.append(Process(command, log, **environment))
        return self._started[-1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            process.kill()
            process.wait()


class Lab(Processes):
    def __init__(self, folder):
        super().__init__(folder)
        self.consortium = create_consortium(folder / "hub", "127.0.0.1", free_port())

    def start_server(self):
        self.server = self.spawn("server", *THYROFED, "server", "start", self.consortium.folder)
        return self.server.says("Listening")

    def invite(self, name, days=1):
        invitation = Invitation(
            site=name,
            expires=datetime.now(UTC) + timedelta(days=days),
            token=secrets.token_hex(32),
            coordinator=self.consortium.coordinator,
        )
        self.consortium.members.invite(invitation, self.folder / f"{name}.invitation")
        return invitation

    def join(self, name):
        join(name, self.folder / name, self.invite(name))
        return self.folder / name

    def start_site(self, name, **environment):
        script = Path(__file__).with_name("echo_site.py")
        return self.spawn(name, sys.executable, script, name, self.folder / name, **environment)

    def online(self):
        return {site["name"] for site in status(self.consortium)["members"] if site["online"]}

    def runs(self):
        return status(self.consortium)["runs"]

    def grid(self, *sites):
        return open_grid(self.consortium, "echo", self.folder / secrets.token_hex(4), sites)

    @contextmanager
    def fleet(self, name):
        """A new member that is online, and that the test itself speaks for."""
        membership = load_membership(name, self.join(name))
        with Connection(membership.coordinator) as connection:
            fleet = Fleet(connection, membership.key)
            fleet.activate()
            yield fleet

    def site_file(self, name, folder=None):
        folder = self.folder / (folder or name)
        folder.mkdir(exist_ok=True)
        (folder / "cases.csv").write_text("patient,malignant\n")
        (folder / "site.yaml").write_text(f"name: {name}\nstate: .\nfeatures: {{table: cases.csv}}\n")
        return folder / "site.yaml"


def listening(process):
    """The addresses and ports on which a process listens, from Linux's own tables."""
    sockets = {str(fd.readlink()) for fd in Path(f"/proc/{process.pid}/fd").iterdir() if fd.exists()}
    found = set()
    for table in ("tcp", "tcp6", "udp", "udp6"):
        path = Path("/proc/net") / table
        for row in map(str.split, path.read_text().splitlines()[1:] if path.exists() else []):
            if f"socket:[{row[9]}]" in sockets and (row[3] == "0A" or "udp" in table):
                address, port = row[1].split(":")
                found.add(("127.0.0.1" if address == "0100007F" else address, int(port, 16)))
    return found
