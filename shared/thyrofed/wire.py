"""Records as bytes: one safetensors payload that holds the record as JSON, and its arrays by digest."""

import json
from collections.abc import Container, Iterable, Mapping
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import numpy as np
import safetensors.numpy
from flwr.app import Array, ArrayRecord, Message, RecordDict
from numpy.typing import NDArray
from pydantic import BaseModel

from thyrofed.blobs import Blob
from thyrofed.revision import Change, Revision
from thyrofed.tensors import Pieces, pieces_of

Record = TypeVar("Record", bound=BaseModel)

# A site holds on to the inputs of its last few queries, and the coordinator does not send those again.
REMEMBERED_QUERIES = 4
# Simulated sites share one process, and through this table one copy of each model.
_received: WeakValueDictionary[str, Blob] = WeakValueDictionary()


class MissingBlob(Exception):
    """The sender left out an array that the receiver no longer holds."""


def pack(record: BaseModel, held: Container[str] = ()) -> bytes:
    return b"".join(pieces(record, held))


def pieces(record: BaseModel, held: Container[str] = ()) -> Pieces:
    """Arrays that the receiver is known to hold are left out, and their revisions travel as changes."""
    blobs: dict[str, Blob] = {}
    fields = record.model_dump(mode="json", context=blobs)
    arrays: dict[str, NDArray[Any]] = {}
    bases = {}
    for digest, blob in blobs.items():
        if digest in held:
            continue
        if isinstance(blob, Revision) and blob.base in held:
            bases[digest] = blob.base
            arrays |= {f"{digest}.{part}": array for part, array in vars(blob.change).items()}
        else:
            arrays[digest] = blob.array
    header = json.dumps(
        {"kind": type(record).__name__, "blobs": list(blobs), "bases": bases, "fields": fields}
    )
    return pieces_of(arrays | {"header": np.frombuffer(header.encode(), np.uint8)})


def unpack(payload: bytes, kinds: Iterable[type[Record]], *, share: bool = False) -> Record:
    """With `share`, arrays that this process already holds are used, and new ones are offered to others."""
    try:
        arrays = safetensors.numpy.load(payload)
        header = json.loads(arrays.pop("header").tobytes())
        if share:
            blobs = {digest: _shared(digest, arrays, header["bases"]) for digest in header["blobs"]}
        else:
            blobs = {digest: Blob(array, digest) for digest, array in arrays.items()}
        kind = {kind.__name__: kind for kind in kinds}[header["kind"]]
        return kind.model_validate(header["fields"], context=blobs)
    except (safetensors.SafetensorError, KeyError, RecursionError, TypeError) as error:
        raise ValueError("not a record of the expected kind") from error


def _shared(digest: str, arrays: Mapping[str, NDArray[Any]], bases: Mapping[str, str]) -> Blob:
    if blob := _received.get(digest):
        return blob
    if digest in arrays:
        array = arrays[digest]
    elif digest in bases and (base := _received.get(bases[digest])):
        change = Change(*(arrays[f"{digest}.{part}"] for part in ("ends", "sizes", "steps")))
        array = change.added_to(base.array)
    else:
        raise MissingBlob
    return _received.setdefault(digest, Blob(array, digest))


def content_of(payload: bytes) -> RecordDict:
    """A single array, because Flower spends two HTTP requests or more on each."""
    array = Array(dtype="uint8", shape=(len(payload),), stype="safetensors", data=payload)
    return RecordDict({"thyrofed": ArrayRecord({"payload": array})})


def payload_of(message: Message) -> bytes:
    """Empty, and so malformed, if the message is not one of ours."""
    # Not through `array_records`, whose reference cycle would keep every site's payload until a collection.
    record = message.content.get("thyrofed") if message.has_content() else None
    return record["payload"].data if isinstance(record, ArrayRecord) and "payload" in record else b""
