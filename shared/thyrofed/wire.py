"""Records as bytes: one safetensors payload that holds the record as JSON, and its arrays by digest."""

import json
from collections.abc import Container, Iterable
from typing import TypeVar
from weakref import WeakValueDictionary

import numpy as np
import safetensors.numpy
from flwr.app import Array, ArrayRecord, Message, RecordDict
from pydantic import BaseModel

from thyrofed.blobs import Blob

Record = TypeVar("Record", bound=BaseModel)

# A site holds on to the inputs of its last few queries, and the coordinator does not send those again.
REMEMBERED_QUERIES = 4
# Simulated sites share one process, and through this table one copy of each model.
_received: WeakValueDictionary[str, Blob] = WeakValueDictionary()


class MissingBlob(Exception):
    """The sender left out an array that the receiver no longer holds."""


def pack(record: BaseModel, omit: Container[str] = ()) -> bytes:
    blobs: dict[str, Blob] = {}
    fields = record.model_dump(mode="json", context=blobs)
    header = json.dumps({"kind": type(record).__name__, "blobs": list(blobs), "fields": fields})
    arrays = {digest: blob.array for digest, blob in blobs.items() if digest not in omit}
    return safetensors.numpy.save(arrays | {"header": np.frombuffer(header.encode(), np.uint8)})


def unpack(payload: bytes, kinds: Iterable[type[Record]], *, share: bool = False) -> Record:
    """With `share`, arrays that this process already holds are used, and new ones are offered to others."""
    try:
        arrays = safetensors.numpy.load(payload)
        header = json.loads(arrays.pop("header").tobytes())
        blobs = {digest: Blob(array, digest) for digest, array in arrays.items()}
        if share:
            blobs = {digest: _received.setdefault(digest, blob) for digest, blob in blobs.items()}
            held = {digest: _received.get(digest) for digest in header["blobs"]}
            blobs = {digest: blob for digest, blob in held.items() if blob}
            if len(blobs) < len(held):
                raise MissingBlob
        kind = {kind.__name__: kind for kind in kinds}[header["kind"]]
        return kind.model_validate(header["fields"], context=blobs)
    except (safetensors.SafetensorError, KeyError, RecursionError, TypeError) as error:
        raise ValueError("not a record of the expected kind") from error


def content_of(payload: bytes) -> RecordDict:
    """A single array, because Flower spends two HTTP requests or more on each."""
    array = Array(dtype="uint8", shape=(len(payload),), stype="safetensors", data=payload)
    return RecordDict({"thyrofed": ArrayRecord({"payload": array})})


def payload_of(message: Message) -> bytes:
    """Empty, and so malformed, if the message is not one of ours."""
    record = message.content.array_records.get("thyrofed") if message.has_content() else None
    return record["payload"].data if record and "payload" in record else b""
