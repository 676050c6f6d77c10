"""Requests and replies over a Flower Grid: sending again until enough sites have answered."""

import time
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from typing import TypeVar

from flwr.app import Message
from flwr.serverapp import Grid

from thyrofed import wire
from thyrofed.errors import InputError, ThyrofedError
from thyrofed.protocol import Ask, Contribution, Phase, Refusal, Request
from thyrofed.refusals import SENTENCES, WRONG_INPUT, Reason
from thyrofed.revision import Revision
from thyrofed.settings import Strict
from thyrofed_server.progress import Progress
from thyrofed_server.receipts import Receipts
from thyrofed_server.waiting import Queue, Wait, await_turn

Expected = TypeVar("Expected", bound=Strict)

MESSAGE_LIFE_S = 7 * 24 * 3600
RETRY_S = 1.0


class SiteRestarted(Exception):
    """A site has lost the secrets of a masked sum, which must begin again."""


class Exchange:
    def __init__(
        self, grid: Grid, nodes: Mapping[str, int], progress: Progress, receipts: Receipts, queue: Queue
    ) -> None:
        self.receipts = receipts
        self._grid, self._nodes, self._progress, self._queue = grid, nodes, progress, queue
        self._sent: dict[str, deque[set[str]]] = defaultdict(lambda: deque(maxlen=wire.REMEMBERED_QUERIES))

    def online(self) -> set[str]:
        nodes = set(self._grid.get_node_ids())
        return {name for name, node in self._nodes.items() if node in nodes}

    def ask(
        self, requests: Mapping[str, Request], expected: type[Expected], need: int = 0, deadline_s: float = 0
    ) -> Iterator[tuple[str, Expected]]:
        """Replies as they arrive: from all, or from those within `deadline_s` of the first `need`."""
        if any(isinstance(request, Ask) for request in requests.values()):
            await_turn(self._queue, self._progress)
        wait = Wait(self._queue, self._progress)
        unsent = dict.fromkeys(requests, 0.0)  # with the time at which to send
        in_flight: dict[str, str] = {}  # sites by message
        lost: set[str] = set()
        give_up, replies = float("inf"), 0
        while unsent or in_flight:
            in_flight |= self._push({name: requests[name] for name in self._take_due(unsent, wait)})
            for message in self._grid.pull_messages(list(in_flight)) if in_flight else ():
                name = in_flight.pop(message.metadata.reply_to_message_id)
                if message.has_error():
                    lost.add(name)
                    unsent[name], wait.holdups[name] = time.monotonic() + RETRY_S, "connection lost"
                    continue
                reply = _read(name, message, expected)
                if isinstance(reply, Refusal):
                    pause = self._pause_after(name, reply, name in lost and isinstance(requests[name], Phase))
                    unsent[name] = time.monotonic() + pause
                    if pause:
                        wait.holdups[name] = "has yet to approve"
                    continue
                if isinstance(reply, Contribution):
                    self.receipts.note(name, reply.receipt)
                wait.holdups.pop(name, None)
                replies += 1
                if replies == need:
                    give_up = time.monotonic() + deadline_s
                yield name, reply
            if time.monotonic() >= give_up:
                break
            if unsent or in_flight:
                wait.pause(sorted([*unsent, *in_flight.values()]))
        wait.end()

    def _take_due(self, unsent: dict[str, float], wait: Wait) -> list[str]:
        """The sites whose request can go now. Those that are offline are put off."""
        due = [name for name, when in unsent.items() if when <= time.monotonic()]
        online = self.online() if due else set()
        for name in due:
            if name not in online:
                unsent[name], wait.holdups[name] = time.monotonic() + RETRY_S, "offline"
                continue
            del unsent[name]
            if wait.holdups.get(name) != "has yet to approve":
                wait.holdups.pop(name, None)
        return [name for name in due if name in online]

    def _push(self, requests: Mapping[str, Request]) -> dict[str, str]:
        """Most requests are the same for all sites, and are then packed once."""
        packed: dict[tuple[int, frozenset[str]], bytes] = {}
        messages = []
        for name, request in requests.items():
            held: frozenset[str] = frozenset()
            if isinstance(request, Ask):
                inputs = {blob.digest for blob in request.inputs}
                bases = {blob.base for blob in request.inputs if isinstance(blob, Revision)}
                held = frozenset((inputs | bases) & set().union(*self._sent[name]))
                self._sent[name].append(inputs)
            key = id(request), held
            if key not in packed:
                packed[key] = wire.pack(request, held)
            content = wire.content_of(packed[key])
            messages.append(Message(content, self._nodes[name], "query", ttl=MESSAGE_LIFE_S))
        return dict(zip(self._grid.push_messages(messages), requests, strict=True)) if messages else {}

    def _pause_after(self, name: str, refusal: Refusal, repeated_phase: bool) -> float:
        """How long to wait before asking again. Raises where that cannot help."""
        if refusal.reason == Reason.AWAITING_APPROVAL:
            return RETRY_S
        if refusal.reason == Reason.MISSING_INPUT:
            self._sent[name].clear()
            return 0
        if refusal.reason == Reason.RESTARTED or (refusal.reason == Reason.MASKING and repeated_phase):
            raise SiteRestarted
        sentence = f"The site {name} {SENTENCES[refusal.reason]}"
        if refusal.epsilon_left is not None:
            sentence += f" It has epsilon {refusal.epsilon_left:.2f} left."
        raise (InputError if refusal.reason in WRONG_INPUT else ThyrofedError)(sentence)


def _read(name: str, message: Message, expected: type[Expected]) -> Expected | Refusal:
    kinds: list[type[Expected | Refusal]] = [expected, Refusal]
    try:
        return wire.unpack(wire.payload_of(message), kinds)
    except ValueError:
        raise ThyrofedError(f"The site {name} sent a reply that cannot be read.") from None
