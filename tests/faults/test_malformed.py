"""A message that is malformed gets a refusal or ends its run in words, and the study can then go on."""

from typing import get_args

import numpy as np
import pytest
import safetensors.numpy
from flwr.app import Message, RecordDict

from tests.consortium.lab import message, until
from tests.faults.rig import weights_of
from tests.lab import Lab, toy_study, write_site
from thyrofed import wire
from thyrofed.blobs import Blob
from thyrofed.errors import ThyrofedError
from thyrofed.parcel import Envelope, ObjectTree, Parcel, unpack
from thyrofed.protocol import Advertised, Contribution, Refusal, Reply, Shares
from thyrofed.refusals import Reason
from thyrofed_client.link.connection import Connection
from thyrofed_client.link.fleet import Fleet
from thyrofed_client.link.membership import load_membership
from thyrofed_server.consortium.folder import open_consortium
from thyrofed_server.consortium.grid import open_grid


def with_header(text):
    return safetensors.numpy.save({"header": np.frombuffer(text, np.uint8)})


def test_real_processes_outlast_malformed_messages_from_each_other(rig):
    rig.found(rig.tables("ab"))
    rig.sites["a"].says("Connected")
    with open_grid(open_consortium(rig.hub), "malformed", rig.folder / "malformed", ["a"]) as grid:
        node = grid.nodes["a"]
        payloads = [b"\xff" * 9, bytes(2**20), *map(with_header, [b"[" * 10**5, b"[]", b'{"kind": "Ask"}'])]
        messages = [Message(wire.content_of(payload), node, "query") for payload in payloads]
        for reply in grid.send_and_receive([*messages, Message(RecordDict(), node, "train")], timeout=200):
            assert wire.unpack(wire.payload_of(reply), [Refusal]).reason == Reason.MALFORMED
        assert rig.sites["a"].poll() is None

        rig.sites["a"].kill()
        membership = load_membership("a", rig.folder / "a.state")
        with Connection(membership.coordinator) as connection:
            fleet = Fleet(connection, membership.key)
            fleet.activate()
            sent = grid.push_messages([message(b"question", node)])
            parcel = Parcel(Message(message(bytes(6 * 2**20), 1).content, reply_to=until(fleet.receive)))
            del parcel.tree.children[0]  # its first chunk
            fleet.send(parcel)
        assert [wire.payload_of(reply) for reply in until(lambda: grid.pull_messages(sent))] == [b""]
    rig.start_site("a")
    rig.run(rig.study(1, masking=False), rig.folder / "run").succeeds()
    assert "Traceback" not in rig.server.output


def test_an_envelope_with_neither_content_nor_error_arrives_empty():
    envelope = Envelope(metadata={"message_type": "query", "ttl": 1, "created_at": 1})
    assert wire.payload_of(unpack(envelope, ObjectTree(), fetch=None)) == b""


@pytest.mark.parametrize(
    ("kind", "number", "change"),
    [
        (Advertised, 0, {"survivors": ("nobody",)}),
        (Shares, 0, {"shares": {}}),
        (Shares, 1, {"shares": {"a": "zz", "b": ""}}),
        (Contribution, 0, {"words": ()}),
        (Contribution, 0, {"words": (Blob(np.zeros(1, np.uint64)),)}),
        (Contribution, "own", {"words": ()}),
    ],
)
def test_a_malformed_reply_is_named_and_never_journaled(toy, tmp_path, monkeypatch, kind, number, change):
    lab, study = Lab([write_site(tmp_path, name) for name in "ab"]), toy_study(training={"rates": [1]})
    truthful, seen = lab.gates["b"].reply, []

    def reply(request):
        answer = wire.unpack(truthful(request), get_args(Reply))
        if isinstance(answer, kind):
            seen.append(answer)
            if len(seen) - 1 == number or (number == "own" and b'"mode": "each"' in request):
                answer = answer.model_copy(update=change)
        return wire.pack(answer)

    with monkeypatch.context() as patch:
        patch.setattr(lab.gates["b"], "reply", reply)
        with pytest.raises(ThyrofedError, match=r"sites? (a and )?b sent"):
            lab.conduct(study, tmp_path / "run")
    lab.conduct(study, tmp_path / "run")
    lab.conduct(study, tmp_path / "unbroken")
    assert weights_of(tmp_path / "run") == weights_of(tmp_path / "unbroken")
