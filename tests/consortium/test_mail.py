"""Messages through a real SuperLink, with the test standing in for the site's loop."""

import random
from itertools import islice

import pytest
from flwr.app import Message

from tests.consortium.lab import message, payload, until
from thyrofed import parcel
from thyrofed.errors import ThyrofedError
from thyrofed.parcel import INLINE_BYTES, Parcel
from thyrofed_client.link.connection import UnwantedError

LARGE = random.Random(0).randbytes(11 * 2**20)


def echo(question):
    return Parcel(Message(question.content, reply_to=question))


class Cut(Parcel):
    """A reply whose upload stops after the first chunk."""

    def objects(self, wanted):
        return islice(super().objects(wanted), 1)


def test_payloads_of_every_size_come_back_unchanged_and_in_order(hub):
    payloads = [b"", b"x", LARGE[:INLINE_BYTES], LARGE[: INLINE_BYTES + 1], LARGE, LARGE, bytes(16 * 2**20)]
    with hub.fleet("sizes") as site, hub.grid("sizes") as grid:
        sent = grid.push_messages(message(data, site.node_id) for data in payloads)
        for message_id, data in zip(sent, payloads, strict=True):
            site.send(echo(site.receive()))
            (reply,) = grid.pull_messages([message_id])
            assert (reply.metadata.reply_to_message_id, reply.metadata.src_node_id) == (
                message_id,
                site.node_id,
            )
            assert payload(reply) == data


@pytest.mark.parametrize("site_restarts", [False, True])
def test_a_broken_upload_is_never_delivered_and_is_made_good(hub, site_restarts):
    name = f"cut-{site_restarts}"
    with hub.fleet(name) as site, hub.grid(name) as grid:
        sent = grid.push_messages([message(b"question", site.node_id)])
        answer = message(LARGE, 1).content
        reply = Cut(Message(answer, reply_to=site.receive()))
        site.send(reply)
        assert grid.pull_messages(sent) == []
        if site_restarts:
            site.send(Parcel(Message(answer, reply_to=site.receive())))
        else:
            resent = []
            reply.objects = lambda wanted: resent.extend(Parcel.objects(reply, wanted)) or resent
            site.send(reply)
            assert sum(len(content) for _, content in resent) < 7 * 2**20
        assert [payload(reply) == LARGE for reply in grid.pull_messages(sent)] == [True]


def test_a_reply_that_has_expired_by_the_site_s_clock_still_counts(hub):
    with hub.fleet("tomorrow") as site, hub.grid("tomorrow") as grid:
        sent = grid.push_messages([message(b"late", site.node_id)])
        reply = echo(site.receive())
        reply.envelope.metadata.ttl = -3600
        site.send(reply)
        assert [payload(reply) for reply in grid.pull_messages(sent)] == [b"late"]


def test_a_site_that_is_offline_gives_an_error_reply(hub):
    hub.join("never")
    with hub.fleet("left") as left, hub.grid("left", "never") as grid:
        left.deactivate()
        assert not set(grid.get_node_ids()) & set(grid.nodes.values())
        replies = grid.send_and_receive([message(LARGE, node_id) for node_id in grid.nodes.values()])
        assert [reply.has_error() for reply in replies] == [True, True]


def test_a_run_that_is_gone_leaves_no_work_behind(hub):
    with hub.fleet("orphan") as site:
        with hub.grid("orphan") as grid:
            grid.push_messages([message(b"taken", site.node_id), message(b"queued", site.node_id)])
            taken = site.receive()
        until(lambda: not hub.runs())
        with pytest.raises(UnwantedError):
            site.send(echo(taken))
        with hub.grid("orphan") as grid:
            grid.push_messages([message(b"fresh", site.node_id)])
            assert payload(site.receive()) == b"fresh"


def test_the_server_s_memory_does_not_grow_with_rounds(hub):
    with hub.fleet("rounds") as site, hub.grid("rounds") as grid:
        resident_mb = []
        for number in range(16):
            data = LARGE[number : number + 8 * 2**20]
            sent = grid.push_messages([message(data, site.node_id)])
            site.send(Parcel(Message(message(data[100:], 1).content, reply_to=site.receive())))
            assert len(grid.pull_messages(sent)) == 1
            resident_mb.append(hub.server.memory_mb())
    assert min(resident_mb[-4:]) - max(resident_mb[:4]) < 40  # keeping either direction would add 72


def test_a_message_over_the_limit_is_refused_before_it_is_sent(hub, monkeypatch):
    monkeypatch.setattr(parcel, "MAX_MESSAGE_BYTES", 2**20)
    with hub.grid() as grid, pytest.raises(ThyrofedError, match="11 MB is over the limit of 1 MB"):
        grid.push_messages([message(LARGE, 5)])
