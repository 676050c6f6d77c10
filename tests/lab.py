"""Real gates over real site files, on a Grid that records what it carries and can fail on purpose."""

from typing import get_args

import numpy as np
import yaml

from thyrofed import __version__, wire
from thyrofed.protocol import Ask, Open, Reply
from thyrofed.study import Study
from thyrofed_client.gate import Gate
from thyrofed_client.node import client_app
from thyrofed_client.site import load_site
from thyrofed_server.app import Job, Member, server_app
from thyrofed_server.results import load_results
from thyrofed_sim.grid import InProcessGrid

MARKER = "QXZMARKER"
RUN = "0" * 32


def toy_study(**keys):
    return Study(name="toy", system="toy", **keys)


def write_site(folder, name, patients=100, policy=None, edit=lambda rows: rows):
    rng = np.random.default_rng(list(name.encode()))
    rows = []
    for number in range(patients):
        label = int(rng.random() < 0.4)
        split = ("train", "train", "train", "validation", "test")[number % 5]
        for _ in range(1 + number % 2):
            x, y = rng.normal([1.5 * label, -label]).round(4)
            rows.append({"patient": f"{MARKER}{number}", "split": split, "malignant": label, "x": x, "y": y})
    table = folder / f"{MARKER}-data" / f"{name}.csv"
    table.parent.mkdir(parents=True, exist_ok=True)
    rows = edit(rows)
    table.write_text("\n".join(",".join(map(str, row)) for row in [rows[0], *map(dict.values, rows)]))
    content = {
        "name": name,
        "features": {"table": str(table)},
        "policy": {"auto_approve": True} | (policy or {}),
    }
    (folder / f"{name}.yaml").write_text(yaml.safe_dump(content))
    return folder / f"{name}.yaml"


def quick_gate(site_file):
    """A real site's gate, but for waiting on the disk: no test cuts the power."""
    gate = Gate(load_site(site_file))
    gate.database.scratch = True
    gate.database.run("PRAGMA synchronous = OFF")
    return gate


def kind_of(payload):
    return payload[payload.index(b'{"kind": "') + 10 :][:20].split(b'"')[0].decode()


class Killed(BaseException):
    """Stands for a SIGKILL: nothing in the product catches it."""


class Lab(InProcessGrid):
    """`before(name, request)` may return False to lose a request. `after(name, reply)` may lose a reply."""

    def __init__(self, site_files):
        super().__init__()
        self.files = {path.stem: path for path in site_files}
        self.gates = {name: quick_gate(path) for name, path in self.files.items()}
        self.nodes = {name: self.add(client_app(gate)) for name, gate in self.gates.items()}
        self.offline, self.received, self.sent = set(), [], []
        self.before = self.after = lambda name, payload: True

    def restart(self, name):
        self.gates[name] = quick_gate(self.files[name])
        self._apps[self.nodes[name]] = client_app(self.gates[name])

    def get_node_ids(self):
        return [node for name, node in self.nodes.items() if name not in self.offline]

    def pull_messages(self, message_ids):
        names = {node: name for name, node in self.nodes.items()}
        for message_id in [each for each in message_ids if each in self._waiting]:
            message = self._waiting[message_id]
            name, request = names[message.metadata.dst_node_id], wire.payload_of(message)
            self.sent.append((name, request))
            if self.before(name, request) is False:
                del self._waiting[message_id]
            for reply in super().pull_messages([message_id]):
                if self.after(name, wire.payload_of(reply)) is not False:
                    self.received.append((name, wire.payload_of(reply)))
                    yield reply

    def conduct(self, study, out):
        members = {name: Member(node, self.gates[name].identity) for name, node in self.nodes.items()}
        server_app(Job(study, out, members, receipts=self.files["a"].with_name("receipts.json")))(
            self, self.context
        )
        return load_results(out)

    def send(self, name, request):
        return wire.unpack(self.gates[name].reply(wire.pack(request)), get_args(Reply))

    def open(self, name, study, run=RUN, **changes):
        members = {name: gate.identity for name, gate in self.gates.items()}
        fields = {"version": __version__, "study": study.model_dump(mode="json"), "members": members}
        return self.send(name, Open(run=run, **fields | changes))

    def ask(self, name, query, mode="clear", position="0", run=RUN, **rest):
        rest = {"sites": tuple(self.gates)} | rest
        return self.send(name, Ask.of(query, run=run, position=position, mode=mode, **rest))
