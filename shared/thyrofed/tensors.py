"""The safetensors format without copies. Its own writer makes two, and fresh memory is slow to get."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from thyrofed.files import replacing

Pieces = list[bytes | memoryview]


def pieces_of(arrays: Mapping[str, NDArray[Any]]) -> Pieces:
    """What is to be joined or written: the header, and then the arrays' own memory."""
    header, bodies, end = {}, [], 0
    # The widest first, so that each is aligned.
    for name, array in sorted(arrays.items(), key=lambda pair: -pair[1].itemsize):
        kind = "BOOL" if array.dtype == bool else f"{array.dtype.kind.upper()}{8 * array.itemsize}"
        header[name] = {"dtype": kind, "shape": array.shape, "data_offsets": (end, end + array.nbytes)}
        bodies.append(np.asarray(array, array.dtype.newbyteorder("<"), "C").reshape(-1).view(np.uint8).data)
        end += array.nbytes
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return [len(text).to_bytes(8, "little") + text, *bodies]


def write_pieces(path: Path, pieces: Pieces, *, private: bool = False) -> None:
    with replacing(path, private=private) as file:
        file.writelines(pieces)
