"""A Flower message as it travels. Sites and the coordinator share this use of Flower's private modules.

Flower sends any content as a tree of objects, five or more, at two requests each. Small content goes inside
the message instead, and saves them all. Of large content, the one array's bytes go apart as Flower's chunks
of 5 MB, so that no request is large and a broken upload goes on where it stopped. They are cut and joined
here, because Flower's own way copies and hashes each byte several times, and again for each site.
"""

import hashlib
import re
import secrets
from collections.abc import Callable, Iterable, Iterator

from flwr.app import Array, ArrayRecord, Message
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto.message_pb2 import Message as Envelope
from flwr.proto.message_pb2 import ObjectTree

from thyrofed.errors import ThyrofedError
from thyrofed.transport import MAX_MESSAGE_BYTES

INLINE_BYTES = 2**19
_CHUNK_BYTES = 5 * 2**20
_MAX_CHUNKS = -(-MAX_MESSAGE_BYTES // _CHUNK_BYTES)
_CHUNK_HEAD = re.compile(rb"ArrayChunk  \d+\0(\d{4})")


class Parcel:
    def __init__(self, message: Message, previous: "Parcel | None" = None) -> None:
        """If `previous` holds the same bytes for another site, they are not hashed again."""
        arrays = _arrays(message)
        size_bytes = sum(len(array.data) for array in arrays)
        if size_bytes > MAX_MESSAGE_BYTES:
            raise ThyrofedError(
                f"A message of {size_bytes >> 20} MB is over the limit of {MAX_MESSAGE_BYTES >> 20} MB. "
                "The study needs a smaller network."
            )
        self._data = b""
        if size_bytes > INLINE_BYTES:
            [array] = arrays
            self._data, array.data = array.data, b""
            self.envelope = message_to_proto(message)
            array.data = self._data
        else:
            self.envelope = message_to_proto(message)
        self._chunks: dict[str, tuple[bytes, memoryview]] = (
            previous._chunks if previous and previous._data is self._data else dict(_cut(self._data))
        )
        children = [ObjectTree(object_id=object_id) for object_id in self._chunks]
        self.tree = ObjectTree(object_id=secrets.token_hex(32), children=children)
        self.envelope.metadata.message_id = self.tree.object_id

    def objects(self, wanted: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        for object_id in wanted:
            if object_id in self._chunks:
                yield object_id, b"".join(self._chunks[object_id])


def _arrays(message: Message) -> list[Array]:
    records = message.content.values() if message.has_content() else ()
    return [array for record in records if isinstance(record, ArrayRecord) for array in record.values()]


def _cut(data: bytes) -> Iterator[tuple[str, tuple[bytes, memoryview]]]:
    """Flower knows an object by its hash. Each chunk begins with its number, so that no two are the same."""
    for number, start in enumerate(range(0, len(data), _CHUNK_BYTES)):
        body = memoryview(data)[start : start + _CHUNK_BYTES]
        head = b"ArrayChunk  %d\0%04d" % (4 + len(body), number)
        content = hashlib.sha256(head)
        content.update(body)
        yield content.hexdigest(), (head, body)


def content_ids(tree: ObjectTree) -> list[str]:
    """The objects that travel apart from the envelope."""
    return [child.object_id for child in tree.children]


def is_well_formed(envelope: Envelope, tree: ObjectTree) -> bool:
    return (
        envelope.metadata.message_id == tree.object_id
        and len(tree.children) <= _MAX_CHUNKS
        and not any(child.children for child in tree.children)
        and all(re.fullmatch("[0-9a-f]{64}", each) for each in (tree.object_id, *content_ids(tree)))
    )


def unpack(envelope: Envelope, tree: ObjectTree, fetch: Callable[[str], bytes]) -> Message:
    """Content that cannot be put together arrives empty, for the receiver to refuse like any other."""
    try:
        message = message_from_proto(envelope)
    except (LookupError, TypeError, ValueError):
        empty = Envelope(metadata=envelope.metadata)
        empty.content.SetInParent()
        message = message_from_proto(empty)
    arrays, bodies = _arrays(message), []
    if tree.children and len(arrays) == 1 and is_well_formed(envelope, tree):
        for number, chunk in enumerate(map(fetch, content_ids(tree))):
            head = _CHUNK_HEAD.match(chunk)
            if head is None or int(head[1]) != number:
                return message
            bodies.append(memoryview(chunk)[head.end() :])
        arrays[0].data = b"".join(bodies)
    return message
