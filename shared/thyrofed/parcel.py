"""A Flower message as it travels. Sites and the coordinator share this use of Flower's private modules.

Flower sends any content as a tree of objects, five or more, at two requests each. Small content goes inside
the message instead, and saves them all. Large content takes Flower's way, in chunks of 5 MB, so that memory
stays bounded and a broken upload goes on where it stopped.
"""

import re
import secrets
from collections.abc import Callable, Iterable, Iterator

from flwr.app import Message, RecordDict
from flwr.app.message import remove_content_from_message
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto.message_pb2 import Message as Envelope
from flwr.proto.message_pb2 import ObjectTree
from flwr.supercore.inflatable.inflatable_object import (
    InflatableObject,
    get_all_nested_objects,
    get_object_tree,
    iterate_object_tree,
)
from flwr.supercore.inflatable.inflatable_utils import inflate_object_from_contents

from thyrofed.errors import ThyrofedError
from thyrofed.transport import MAX_MESSAGE_BYTES

INLINE_BYTES = 2**19
_MAX_OBJECTS = MAX_MESSAGE_BYTES // (5 * 2**20) + 8


class Parcel:
    def __init__(self, message: Message) -> None:
        records = message.content.array_records.values() if message.has_content() else ()
        size_bytes = sum(len(array.data) for record in records for array in record.values())
        if size_bytes > MAX_MESSAGE_BYTES:
            raise ThyrofedError(
                f"A message of {size_bytes >> 20} MB is over the limit of {MAX_MESSAGE_BYTES >> 20} MB. "
                "The study needs a smaller network."
            )
        self.tree = ObjectTree(object_id=secrets.token_hex(32))
        self._objects: dict[str, InflatableObject] = {}
        if size_bytes > INLINE_BYTES:
            self._objects = get_all_nested_objects(message.content)
            self.tree.children.append(get_object_tree(message.content))
            message = remove_content_from_message(message)
        self.envelope = message_to_proto(message)
        self.envelope.metadata.message_id = self.tree.object_id

    def objects(self, wanted: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        for object_id in wanted:
            if object_id in self._objects:
                yield object_id, self._objects[object_id].deflate()


def content_ids(tree: ObjectTree) -> list[str]:
    """The objects that travel apart from the envelope."""
    return [node.object_id for child in tree.children for node in iterate_object_tree(child)]


def is_well_formed(envelope: Envelope, tree: ObjectTree) -> bool:
    ids = [tree.object_id, *content_ids(tree)]
    return (
        envelope.metadata.message_id == tree.object_id
        and len(ids) <= _MAX_OBJECTS
        and all(re.fullmatch("[0-9a-f]{64}", each) for each in ids)
    )


def unpack(envelope: Envelope, tree: ObjectTree, fetch: Callable[[str], bytes]) -> Message:
    """Content that cannot be put together arrives empty, for the receiver to refuse like any other."""
    try:
        message = message_from_proto(envelope)
    except (LookupError, TypeError, ValueError):
        empty = Envelope(metadata=envelope.metadata)
        empty.content.SetInParent()
        message = message_from_proto(empty)
    if tree.children and message.has_content() and is_well_formed(envelope, tree):
        objects = {object_id: fetch(object_id) for object_id in content_ids(tree)}
        try:
            content = inflate_object_from_contents(tree.children[0].object_id, objects)
        except (LookupError, TypeError, ValueError):
            return message
        if isinstance(content, RecordDict):
            message.content = content
    return message
