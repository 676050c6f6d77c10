"""A Flower Grid whose nodes live in this process."""

import secrets
from collections.abc import Iterable, Iterator

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity


def context_of(node_id: int) -> Context:
    return Context(run_id=1, node_id=node_id, node_config={}, state=RecordDict(), run_config={})


class InProcessGrid(Grid):
    """A node computes its reply only when that is pulled, so one site's update is in memory at a time."""

    def __init__(self) -> None:
        TaskIdentity.run_id = TaskIdentity.task_id = TaskIdentity.node_id = 1  # `Message` reads them
        self._run = Run.create_empty(1)
        self._apps: dict[int, ClientApp] = {}
        self._waiting: dict[str, Message] = {}

    def add(self, app: ClientApp) -> int:
        node_id = len(self._apps) + 2  # 1 is the coordinator
        self._apps[node_id] = app
        return node_id

    @property
    def run(self) -> Run:
        return self._run

    def set_run(self, run: Run) -> None:
        self._run = run

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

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
                yield self._apps[node_id](message, context_of(node_id))

    def send_and_receive(self, messages: Iterable[Message], *, timeout: float | None = None) -> list[Message]:
        return list(self.pull_messages(self.push_messages(messages)))
