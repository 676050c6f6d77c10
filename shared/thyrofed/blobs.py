"""Arrays that travel by the hash of their content, so that a site is sent each one once."""

import hashlib
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic_core import core_schema


class Blob:
    """An array as a field of a query or a model. It must not be changed once it is wrapped.

    In JSON a blob is its digest. Dumping with a dict as pydantic's `context` collects the blobs in it, and
    validating with such a dict puts them back.
    """

    def __init__(self, array: ArrayLike, digest: str | None = None) -> None:
        self.array: NDArray[Any] = np.asarray(array, order="C")
        if digest:
            self.digest = digest

    @cached_property
    def digest(self) -> str:
        content = hashlib.sha256(f"{self.array.dtype.str}{self.array.shape}".encode())
        content.update(self.array.reshape(-1).view(np.uint8).data)
        return content.hexdigest()[:32]

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> core_schema.CoreSchema:
        def load(given: object, info: core_schema.ValidationInfo) -> Blob:
            if isinstance(given, Blob):
                return given
            if isinstance(given, str) and given in (info.context or {}):
                found: Blob = info.context[given]  # type: ignore[index]
                return found
            raise ValueError("an array is missing")

        def dump(blob: Blob, info: core_schema.SerializationInfo) -> str:
            if info.context is not None:
                info.context[blob.digest] = blob
            return blob.digest

        serializer = core_schema.plain_serializer_function_ser_schema(dump, info_arg=True)
        return core_schema.with_info_plain_validator_function(load, serialization=serializer)
