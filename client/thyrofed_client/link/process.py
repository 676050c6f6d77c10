"""`site start`: one warm process that takes each message to the installed ClientApp."""

import logging
import random
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp

from thyrofed import wire
from thyrofed.allocator import keep_freed_memory, return_freed_memory
from thyrofed.errors import ThyrofedError
from thyrofed.parcel import Parcel
from thyrofed.protocol import Close
from thyrofed_client.link.connection import Connection, LinkError, UnwantedError
from thyrofed_client.link.fleet import HEARTBEAT_S, Fleet
from thyrofed_client.link.membership import Membership

if TYPE_CHECKING:
    from thyrofed_client.card import Cards

log = logging.getLogger("thyrofed")
FIRST_RETRY_S, LONGEST_RETRY_S = 0.25, 15.0
GOODBYE_S = 2.0
_CLOSE_BYTES = 512  # more than any `Close` has


def serve(membership: Membership, app: ClientApp, cards: "Cards | None" = None) -> None:
    """Work until interrupted or refused, through any outage."""
    keep_freed_memory()
    # The heartbeat shares no sockets with the work, so neither can upset the other.
    with Connection(membership.coordinator) as connection, Connection(membership.coordinator) as second:
        fleet = Fleet(connection, membership.key)
        stopping = threading.Event()
        pulse = threading.Thread(
            target=_beat, args=(Fleet(second, membership.key), fleet, stopping), daemon=True
        )
        pulse.start()
        try:
            _work(fleet, app, connection.address, cards)
        finally:
            stopping.set()
            pulse.join(GOODBYE_S)


def _beat(own: Fleet, working: Fleet, stopping: threading.Event) -> None:
    """Keeps the site online while it computes, and signs it off. Failures are for `_work` to meet."""
    stopped = False
    while not stopped:
        stopped = stopping.wait(HEARTBEAT_S / 2)
        own.node_id = working.node_id
        with suppress(Exception):  # without this thread the site would seem offline for good
            if stopped:
                own.deactivate()
            else:
                own.heartbeat()


def _work(fleet: Fleet, app: ClientApp, address: str, cards: "Cards | None") -> None:
    unsent: Parcel | None = None  # outlives a dropped link, so that no work is done twice
    connected, trouble, wait_s = False, "", FIRST_RETRY_S
    card_due = False
    while True:
        try:
            if not connected:
                fleet.activate()
                connected, trouble, card_due = True, "", True
                log.info("Connected to %s. Waiting for work; stop with Ctrl-C.", address)
            if unsent is not None:
                fleet.send(unsent)
                unsent = None
            elif cards and card_due:
                card_due = False
                if card := cards.release():
                    with suppress(LinkError):  # if the link is down, the next connection sends it
                        fleet.send_card(card)
            else:
                message = fleet.receive()
                unsent = _answer(message, app)
                # A run that is stopped sends no `Close`, and the site then falls idle.
                if message is None or _closes_a_run(message):
                    card_due = bool(cards and cards.is_stale())
                    return_freed_memory()
            wait_s = FIRST_RETRY_S
        except UnwantedError:
            log.info("The coordinator has withdrawn its last request.")
            unsent = None
        except LinkError as error:
            if str(error) != trouble:
                log.warning("Not connected, and trying again. %s", error)
            connected, trouble = False, str(error)
            time.sleep(wait_s * random.uniform(0.5, 1))
            wait_s = min(1.5 * wait_s, LONGEST_RETRY_S)


def _closes_a_run(message: Message) -> bool:
    payload = wire.payload_of(message)
    with suppress(ValueError):
        return len(payload) < _CLOSE_BYTES and bool(wire.unpack(payload, [Close]))
    return False


def _answer(message: Message | None, app: ClientApp) -> Parcel | None:
    if message is None:
        return None
    context = Context(message.metadata.run_id, message.metadata.dst_node_id, {}, RecordDict(), {})
    reply = app(message, context)
    try:
        return Parcel(reply)
    except ThyrofedError as too_large:
        log.error("%s", too_large)
        return Parcel(Message(RecordDict(), reply_to=message))  # ends the study, and spares the site
