"""Images decoded once, into one memory-mapped file. All of it can be deleted and made again.

Pixels are only ever appended or copied to a new file, and the index is replaced after them. So a crash loses
at most the new work, and a process that has the file mapped never sees it change.
"""

import hashlib
import json
import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

import thyrofed.readers
from thyrofed.files import write_atomically
from thyrofed.readers import Unreadable
from thyrofed_client.cohort import duplicates
from thyrofed_client.cohort.entries import Entry
from thyrofed_client.cohort.imaging import Decoded, Imaging
from thyrofed_client.site import Images

Record = dict[str, Any]  # one image in the index


def stamp(path: Path | None) -> str:
    """Changes with the file. The time of the last status change also shows a copy that kept its date."""
    try:
        status = path.stat() if path else None
    except (OSError, ValueError):
        status = None
    return f"{path}|{status and (status.st_size, status.st_mtime_ns, status.st_ctime_ns)}"


def read_disposable(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


@cache
def _readers_version() -> str:
    """Any change to the readers decodes again, or training would see other pixels than prediction does."""
    folders = (Path(thyrofed.readers.__file__).parent, Path(__file__).parent)
    files = [file for folder in folders for file in sorted(folder.rglob("*.py"))]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def decode(
    entries: Sequence[Entry], imaging: Imaging, folder: Path
) -> tuple[list[Decoded | Unreadable], list[tuple[str, str]]]:
    """A result for each entry, and the pairs of frames that look the same without being identical."""
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    keys = [_key(entry, imaging) for entry in entries]
    with FileLock(folder / "lock"):
        stored = read_disposable(folder / "index.json")
        index = dict(stored) if _is_whole(stored, folder) else _empty_index()
        records = {key: index["images"][key] for key in keys if key in index["images"]}
        compared = {frame for record in records.values() for frame in record["frames"]}
        wanted = {key: entry for key, entry in zip(keys, entries, strict=True) if key not in records}
        content, failures = _mapped(folder / index["file"]), {}
        # The pixels of a patient who was withdrawn must not linger, so the others move to a new file.
        moving = dict(records) if sum(record["bytes"] for record in records.values()) < len(content) else None
        if moving is not None:
            index["file"] = _empty_index()["file"]
        with open(
            folder / index["file"], "ab", opener=lambda name, flags: os.open(name, flags, 0o600)
        ) as file:
            for key, record in (moving or {}).items():
                records[key] = _append(_decoded(record, content), file)
            for key, result in zip(wanted, _read(list(wanted.values()), imaging), strict=True):
                if isinstance(result, Unreadable):
                    failures[key] = result  # tried again next time: the cause may lie outside the file
                else:
                    records[key] = _append(result, file)
            file.flush()
            os.fsync(file.fileno())
        content = _mapped(folder / index["file"])
        images = {key: _decoded(record, content) for key, record in records.items()}
        prints = {
            frame: image.arrays[f"print {frame}"]
            for image in images.values()
            for frame in image.frames
            if f"print {frame}" in image.arrays
        }
        alike = [pair for pair in index["alike"] if set(pair) <= compared]
        alike += [list(pair) for pair in duplicates.alike(prints, new=prints.keys() - compared)]
        index |= {"images": records, "alike": sorted(alike), "bytes": len(content)}
        if index != stored:
            write_atomically(folder / "index.json", json.dumps(index), private=True)
        for old in folder.glob("pixels-*.bin"):
            if old.name != index["file"]:
                with suppress(PermissionError):  # Windows, while another run has it mapped
                    old.unlink()
    return [failures.get(key) or images[key] for key in keys], [(a, b) for a, b in index["alike"]]


def _key(entry: Entry, imaging: Imaging) -> str:
    settings = imaging.source.model_dump_json(exclude=set(Images.model_fields))
    parts = [*map(stamp, imaging.files(entry)), *map(entry.values.get, imaging.cells), settings]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def _mapped(path: Path) -> NDArray[np.uint8]:
    return (
        np.asarray(np.memmap(path, mode="r")) if path.exists() and path.stat().st_size else np.empty(0, "u1")
    )


def _empty_index() -> dict[str, Any]:
    name = f"pixels-{secrets.token_hex(4)}.bin"
    return {"readers": _readers_version(), "file": name, "bytes": 0, "images": {}, "alike": []}


def _is_whole(index: dict[str, Any], folder: Path) -> bool:
    if index.get("readers") != _readers_version():
        return False
    pixels = folder / index["file"]
    return bool(pixels.is_file() and pixels.stat().st_size >= index["bytes"])


def _read(entries: Sequence[Entry], imaging: Imaging) -> Iterator[Decoded | Unreadable]:
    if not entries:
        return
    from rich.console import Console
    from rich.progress import track

    from thyrofed.readers.ultrasound import in_parallel

    console = Console(stderr=True)
    quiet = not console.is_terminal or len(entries) < 20
    results = in_parallel(lambda entry: _read_one(entry, imaging), entries)
    yield from track(results, "Decoding images", len(entries), console=console, transient=True, disable=quiet)


def _read_one(entry: Entry, imaging: Imaging) -> Decoded | Unreadable:
    try:
        return imaging.decode(entry)
    except Unreadable as error:
        return Unreadable(error.path, error.cause, error.remedy)  # without the traceback and its pixels


def _append(image: Decoded, file: BinaryIO) -> Record:
    start, places = file.tell(), {}
    for name, array in image.arrays.items():
        places[name] = [array.shape, array.dtype.str, file.tell()]
        file.write(array.tobytes())
    record = {"facts": image.facts, "arrays": places, "frames": image.frames, "notes": image.notes}
    return dict(json.loads(json.dumps(record)), bytes=file.tell() - start)  # as it will be read back


def _decoded(record: Record, content: NDArray[np.uint8]) -> Decoded:
    arrays: dict[str, NDArray[Any]] = {
        name: np.ndarray(shape, kind, content.data, offset)
        for name, (shape, kind, offset) in record["arrays"].items()
    }
    return Decoded(record["facts"], arrays, record["frames"], record["notes"])
