"""A Flower Grid whose nodes live in this process."""

import secrets
from collections.abc import Iterable, Iterator

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp

from thyrofed_server.grid import BaseGrid


class InProcessGrid(BaseGrid):
    """A node computes its reply only when that is pulled, so one site's update is in memory at a time."""

    def __init__(self) -> None:
        super().__init__(run_id=1, task_id=1)
        self._apps: dict[int, ClientApp] = {}
        self._waiting: dict[str, Message] = {}

    def add(self, app: ClientApp) -> int:
        node_id = self.context.node_id + 1 + len(self._apps)
        self._apps[node_id] = app
        return node_id

    def get_node_ids(self) -> list[int]:
        return list(self._apps)

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        pushed = {secrets.token_hex(16): message for message in messages}
        self._waiting |= pushed
        return list(pushed)

    def pull_messages(self, message_ids: Iterable[str]) -> Iterator[Message]:
        for message_id in message_ids:
            if message := self._waiting.pop(message_id, None):
                message.metadata.__dict__["_message_id"] = message_id  # as a SuperLink does
                node_id = message.metadata.dst_node_id
                yield self._apps[node_id](message, Context(self.run.run_id, node_id, {}, RecordDict(), {}))
