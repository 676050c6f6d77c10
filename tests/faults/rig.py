"""A consortium of real processes, run by the commands that users type, and made to be broken."""

import multiprocessing
import os
import re
import signal
import sqlite3
from contextlib import closing, contextmanager
from unittest.mock import patch

import yaml

from tests.consortium.lab import PATIENCE_S, Process, free_port
from tests.faults.launch import launch
from tests.lab import write_site

HUB = "hub"
LIBRARIES = [
    *("flwr.superlink.main", "thyrofed_server.consortium.server", "thyrofed_server.consortium.run"),
    *("thyrofed_client.node", "thyrofed_client.link.process", "thyrofed_sim.simulation"),
    *("thyrofed_client.card", "thyrofed_client.commands", "thyrofed_server.commands", "tests.faults.launch"),
    *("httpcore", "anyio._backends._asyncio", "uvicorn.protocols.http.h11_impl", "uvloop"),
]


def forking(*also):
    """Starts processes from one that has done the slow imports, which saves seconds on every restart."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([*LIBRARIES, *also])
    return context


class Command:
    output, says, memory_mb = Process.output, Process.says, Process.memory_mb

    def __init__(self, context, arguments, log, namespace):
        self.log = log
        log.touch()
        self._process = context.Process(target=launch, args=(list(map(str, arguments)), log, namespace))
        with patch.dict(os.environ, OMP_NUM_THREADS="1"):
            self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def ends(self, patience_s=PATIENCE_S):
        self._process.join(patience_s)
        return self.poll()

    def succeeds(self, patience_s=PATIENCE_S):
        assert self.ends(patience_s) == 0, self.output
        return self

    def kill(self):
        self._process.kill()
        self._process.join()

    @contextmanager
    def frozen(self):
        """As on a machine that is suspended."""
        os.kill(self.pid, signal.SIGSTOP)
        yield
        os.kill(self.pid, signal.SIGCONT)

    @property
    def round(self):
        """The last that it has reported as finished."""
        return max(map(int, re.findall(r": (\d+) of \d+, (?:loss|validation)", self.output)), default=0)


class Rig:
    """`spaces` has the namespace of each party that runs in one."""

    def __init__(self, folder, context, spaces=None):
        self.folder, self.hub, self._context, self._spaces = folder, folder / HUB, context, spaces or {}
        self.files, self.sites, self.started = {}, {}, []
        (folder / "logs").mkdir(parents=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for command in self.started:
            command.kill()

    def thyrofed(self, party, *arguments):
        log = self.folder / "logs" / f"{len(self.started):03}-{party}.log"
        space = self._spaces.get(party)
        self.started.append(Command(self._context, arguments, log, space and space.path))
        return self.started[-1]

    def found(self, site_files, host="127.0.0.1"):
        self.thyrofed(HUB, "server", "init", self.hub, "--host", host, "--port", free_port()).succeeds()
        self.start_server().says("Listening")
        for file in site_files:
            name, invitation = file.stem, self.folder / f"{file.stem}.invitation"
            self.thyrofed(HUB, "server", "invite", self.hub, name, "--out", invitation).succeeds()
            self.thyrofed(name, "site", "join", file, invitation).succeeds()
            self.files[name] = file
            self.start_site(name)
        return self

    def tables(self, names, **policy):
        return [write_site(self.folder, name, policy=policy) for name in names]

    def start_server(self):
        self.server = self.thyrofed(HUB, "server", "start", self.hub)
        return self.server

    def start_site(self, name):
        self.sites[name] = self.thyrofed(name, "site", "start", self.files[name])
        return self.sites[name]

    def study(self, rounds, weights=3, validate_every=0, **keys):
        content = {
            "system": "wide",
            "training": {"rounds": rounds, "weights": weights, "validate_every": validate_every},
        }
        (self.folder / "study.yaml").write_text(yaml.safe_dump(content | keys))
        return self.folder / "study.yaml"

    def run(self, study, out):
        return self.thyrofed(HUB, "server", "run", self.hub, study, "--out", out)

    def simulated_weights(self, study):
        out = self.folder / "unbroken"
        self.thyrofed(HUB, "simulate", study, *self.files.values(), "--out", out).succeeds(3600)
        return weights_of(out)

    def ledger(self, name):
        """Its charges and its marks."""
        path = self.files[name].with_suffix(".state") / "ledger.sqlite"
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", timeout=60, uri=True)) as database:
            return [
                database.execute(f"SELECT * FROM {table} ORDER BY rowid").fetchall()
                for table in ("charges", "marks")
            ]


def weights_of(out):
    return (out / "model" / "weights.safetensors").read_bytes()
