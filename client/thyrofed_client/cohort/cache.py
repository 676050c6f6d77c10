"""Images decoded once, into one memory-mapped file. All of it can be deleted and made again.

Pixels are only ever appended or copied to a new file, and the index is replaced after them. So a crash loses
only the last seconds' work, and a process that has the file mapped never sees it change.
"""

import hashlib
import json
import logging
import os
import secrets
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from rich.filesize import decimal

import thyrofed.readers
from thyrofed.files import write_atomically
from thyrofed.parallel import in_parallel
from thyrofed.readers import Unreadable
from thyrofed_client.cohort import duplicates
from thyrofed_client.cohort.entries import Entry
from thyrofed_client.cohort.imaging import Decoded, Imaging
from thyrofed_client.site import Images

Record = dict[str, Any]  # one image in the index

SAVE_EVERY_S = 20.0
SAMPLE = 32

log = logging.getLogger("thyrofed")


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
    settings = imaging.source.model_dump_json(exclude=set(Images.model_fields))
    keys = [_key(entry, imaging, settings) for entry in entries]
    with FileLock(folder / "lock"):
        store = _Store(folder, keys)
        wanted = {key: entry for key, entry in zip(keys, entries, strict=True) if key not in store.records}
        failures = _fill(store, wanted, imaging)  # tried again next time: the cause may lie outside the file
        content = _mapped(store.path)
    images = [failures.get(key) or _decoded(store.records[key], content) for key in keys]
    return images, [(a, b) for a, b in store.alike]


class _Store:
    """The pixel file and its index, without the images that are no longer listed."""

    def __init__(self, folder: Path, keys: Sequence[str]) -> None:
        self._folder, self._saved = folder, read_disposable(folder / "index.json")
        index = self._saved if _is_whole(self._saved, folder) else _empty_index()
        self.path: Path = folder / index["file"]
        self.records: dict[str, Record] = {
            key: index["images"][key] for key in keys if key in index["images"]
        }
        self._compared = self._frames()
        self.alike = [pair for pair in index["alike"] if set(pair) <= self._compared]
        if sum(record["bytes"] for record in self.records.values()) < index["bytes"]:
            # The pixels of a patient who was withdrawn must not linger, so the others move to a new file.
            content, self.path = _mapped(self.path), folder / _empty_index()["file"]
            with self.appending() as file:
                self.records = {key: _append(_decoded(x, content), file) for key, x in self.records.items()}
        elif self.path.exists() and self.path.stat().st_size > index["bytes"]:
            os.truncate(self.path, index["bytes"])  # what an interrupted check wrote after its last index

    @contextmanager
    def appending(self) -> Iterator[BinaryIO]:
        with open(self.path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())

    def save(self) -> None:
        content = _mapped(self.path)
        if new := self._frames() - self._compared:
            prints = {
                frame: _array(record, f"print {frame}", content)
                for record in self.records.values()
                for frame in record["frames"]
                if f"print {frame}" in record["arrays"]
            }
            self.alike = sorted([*self.alike, *map(list, duplicates.alike(prints, new=new & prints.keys()))])
            self._compared |= new
        index = {"readers": _readers_version(), "file": self.path.name, "bytes": len(content)}
        index |= {"images": dict(self.records), "alike": self.alike}
        if index != self._saved:
            write_atomically(self._folder / "index.json", json.dumps(index), private=True)
            self._saved = index
        for old in set(self._folder.glob("pixels-*.bin")) - {self.path}:
            with suppress(PermissionError):  # Windows, while another run has it mapped
                old.unlink()

    def _frames(self) -> set[str]:
        return {frame for record in self.records.values() for frame in record["frames"]}


def _fill(store: _Store, wanted: Mapping[str, Entry], imaging: Imaging) -> dict[str, Unreadable]:
    # An even sample comes first, and tells how much room all will take.
    sample = list(wanted)[:: len(wanted) // SAMPLE or 1]
    order, failures = list(dict.fromkeys([*sample, *wanted])), {}
    results = enumerate(zip(order, _read([wanted[key] for key in order], imaging), strict=True), 1)
    done = False
    while not done:
        due, done = time.monotonic() + SAVE_EVERY_S, True
        with store.appending() as file:
            for count, (key, result) in results:
                if isinstance(result, Unreadable):
                    failures[key] = result
                else:
                    store.records[key] = _append(result, file)
                if count == len(sample):
                    sampled = sum(store.records[key]["bytes"] for key in sample if key in store.records)
                    _announce(len(order), sampled * len(order) / count, store.path.parent)
                if time.monotonic() >= due:
                    done = False
                    break
        store.save()
    return failures


def _announce(cases: int, size: float, folder: Path) -> None:
    free = shutil.disk_usage(folder).free
    text = f"Decoding {cases:,} cases into {folder}: about {decimal(int(size))}, with {decimal(free)} free."
    if size > free:
        log.warning("%s Free some space, or name another `cache` folder in the site file.", text)
    else:
        log.info("%s", text)


def _key(entry: Entry, imaging: Imaging, settings: str) -> str:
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
    arrays = {name: _array(record, name, content) for name in record["arrays"]}
    return Decoded(record["facts"], arrays, record["frames"], record["notes"])


def _array(record: Record, name: str, content: NDArray[np.uint8]) -> NDArray[Any]:
    shape, kind, offset = record["arrays"][name]
    return np.ndarray(shape, kind, content.data, offset)
