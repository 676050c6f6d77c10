"""What Flower's `Grid` asks for besides pushing and pulling, for the real Grid and the simulated one."""

import time
from collections.abc import Iterable

from flwr.app import Context, Message, RecordDict
from flwr.common.constant import SUPERLINK_NODE_ID
from flwr.serverapp import Grid
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity


class BaseGrid(Grid):
    def __init__(self, run_id: int, task_id: int) -> None:
        self._run = Run.create_empty(run_id)
        self.context = Context(run_id, SUPERLINK_NODE_ID, {}, RecordDict(), {})
        # Every new `Message` reads these.
        TaskIdentity.run_id, TaskIdentity.task_id, TaskIdentity.node_id = run_id, task_id, SUPERLINK_NODE_ID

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

    def send_and_receive(self, messages: Iterable[Message], *, timeout: float | None = None) -> list[Message]:
        waiting, replies, began = set(self.push_messages(messages)), [], time.monotonic()
        while waiting and (timeout is None or time.monotonic() - began < timeout):
            for reply in self.pull_messages(list(waiting)):
                waiting.discard(reply.metadata.reply_to_message_id)
                replies.append(reply)
        return replies
