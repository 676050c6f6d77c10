"""Which of the SuperLink's messages are due, whole or spent.

Flower hands a message over once, even before its chunks have arrived. Here it is handed over when it is
whole, and as often as it takes to get an answer.
"""

import time

from thyrofed.parcel import content_ids, is_well_formed
from thyrofed_server.consortium import flower


class Mail:
    def __init__(self, state: "flower.InMemoryLinkState") -> None:
        self._state = state
        self._questions = state.message_ins_store
        self._reply_to = state.message_ins_id_to_message_res_id

    def _is_whole(self, message_id: str) -> bool:
        store = self._state.object_store
        return message_id in store and all(map(store.get, content_ids(store.get_object_tree(message_id))))

    def _is_answered(self, question_id: str) -> bool:
        return question_id in self._reply_to and self._is_whole(self._reply_to[question_id])

    def next_for(self, node_id: int) -> str | None:
        for question_id, question in self._questions.items():
            is_due = question.metadata.dst_node_id == node_id and not self._is_answered(question_id)
            if is_due and self._is_whole(question_id):
                return question_id
        return None

    def offer(self, node_id: int) -> None:
        """Let Flower deliver the node's next message and no other.

        A site asks for work only when it has none in hand. So what it was given and has not answered in full
        was lost to a dropped link or a restart, and is due again.
        """
        due = self.next_for(node_id)
        for question_id, question in self._questions.items():
            if question.metadata.dst_node_id == node_id:
                question.metadata.delivered_at = "" if question_id == due else "withheld"
        if due in self._reply_to:
            del self._state.message_res_store[self._reply_to.pop(due)]

    def is_settled(self, question_id: str) -> bool:
        return question_id not in self._questions or self._is_answered(question_id)

    def is_arriving(self, question_id: str) -> bool:
        """Whether a site that is still online has sent only part of its reply."""
        if question_id not in self._reply_to or self._is_answered(question_id):
            return False
        node = self._state.nodes[self._questions[question_id].metadata.dst_node_id]
        return node.online_until >= time.time()

    def accept(self, push: flower.PushMessagesRequest) -> bool:
        """Flower believes the sender that a reply names, which would let one member answer for another."""
        if len(push.messages_list) != 1 or len(push.message_object_trees) != 1:
            return False
        reply = push.messages_list[0].metadata
        question = self._questions.get(reply.reply_to_message_id)
        if question is None or not question.metadata.dst_node_id == reply.src_node_id == push.node.node_id:
            return False
        # By a site's wrong clock the reply may have expired already, and Flower would drop it in silence.
        reply.created_at, reply.ttl = question.metadata.created_at, question.metadata.ttl
        return is_well_formed(push.messages_list[0], push.message_object_trees[0])

    def drop_spent(self, run_id: int, keep: set[str]) -> None:
        """Free what Flower keeps of messages that it has finished with."""
        store = self._state.object_store
        live = self._questions.keys() | self._state.message_res_store.keys()
        # The store ignores a request to delete an object that another still refers to.
        for object_id in store.run_objects_mapping.get(run_id, set()) - live - keep:  # type: ignore[attr-defined]
            store.delete(object_id)
        if all(map(self._is_whole, live)):
            self._state.delete_sessions_in_run(run_id)
