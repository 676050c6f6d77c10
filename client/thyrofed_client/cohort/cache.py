"""Images decoded once, into one memory-mapped file. All of it can be deleted and made again.

Pixels are only ever appended, and the index is replaced after them, so a crash loses at most the new work,
and a process that has the file mapped never sees it change.
"""

import hashlib
import json
import os
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

import thyrofed.readers
from thyrofed.cases import Nodule, Scan
from thyrofed.files import write_atomically
from thyrofed.readers import Unreadable
from thyrofed.readers.cells import mm_per_px_of
from thyrofed_client.cohort import duplicates
from thyrofed_client.cohort.entries import Entry

Record = dict[str, Any]  # one image in the index


@dataclass(frozen=True)
class Decoded:
    scans: tuple[Scan, ...]
    frames: tuple[str, ...]  # a hash of each scan's pixels
    panes: int
    digest: str  # of the scans, with their scales and nodules
    mode: str | None
    marked: bool
    notes: Sequence[tuple[str, str]]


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
    files = [
        *sorted(Path(thyrofed.readers.__file__).parent.glob("*.py")),
        Path(__file__),
        Path(duplicates.__file__),
    ]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def decode(
    entries: Sequence[Entry], folder: Path
) -> tuple[list[Decoded | Unreadable], list[tuple[str, str]]]:
    """A result for each entry, and the pairs of frames that look the same without being identical."""
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    keys = [
        f"{stamp(entry.image)}|{stamp(entry.annotation)}|{entry.values.get('mm_per_px')}" for entry in entries
    ]
    with FileLock(folder / "lock"):
        stored = read_disposable(folder / "index.json")
        index = dict(stored) if _is_whole(stored, folder) else _empty_index()
        records = {key: index["images"][key] for key in keys if key in index["images"]}
        if 2 * sum(record["bytes"] for record in records.values()) < index["bytes"]:  # mostly stale
            index, records = _empty_index(), {}
        compared = {scan["frame"] for record in records.values() for scan in record["scans"]}
        wanted = {key: entry for key, entry in zip(keys, entries, strict=True) if key not in records}
        failures = {}
        with open(
            folder / index["file"], "ab", opener=lambda name, flags: os.open(name, flags, 0o600)
        ) as file:
            for key, result in zip(wanted, _read(list(wanted.values())), strict=True):
                if isinstance(
                    result, Unreadable
                ):  # tried again next time: the cause may lie outside the file
                    failures[key] = result
                else:
                    records[key] = result[0] | {"offset": file.tell(), "bytes": len(result[1])}
                    file.write(result[1])
            file.flush()
            os.fsync(file.fileno())
            size = file.tell()
        content = np.asarray(np.memmap(folder / index["file"], mode="r")) if size else np.empty(0, np.uint8)
        prints = {frame: mark for record in records.values() for frame, _, mark in _arrays(record, content)}
        alike = [pair for pair in index["alike"] if set(pair) <= compared]
        alike = sorted(
            alike + [list(pair) for pair in duplicates.alike(prints, new=prints.keys() - compared)]
        )
        index |= {"images": records, "alike": alike, "bytes": size}
        if index != stored:
            write_atomically(folder / "index.json", json.dumps(index), private=True)
            for old in folder.glob("pixels-*.bin"):
                if old.name != index["file"]:
                    old.unlink()
    return [failures.get(key) or _decoded(records[key], content) for key in keys], [(a, b) for a, b in alike]


def _empty_index() -> dict[str, Any]:
    name = f"pixels-{secrets.token_hex(4)}.bin"
    return {"readers": _readers_version(), "file": name, "bytes": 0, "images": {}, "alike": []}


def _is_whole(index: dict[str, Any], folder: Path) -> bool:
    if index.get("readers") != _readers_version():
        return False
    pixels = folder / index["file"]
    return bool(pixels.is_file() and pixels.stat().st_size >= index["bytes"])


def _read(entries: Sequence[Entry]) -> Iterator[tuple[Record, bytes] | Unreadable]:
    if not entries:
        return
    from rich.console import Console
    from rich.progress import track

    from thyrofed.readers.ultrasound import in_parallel

    console = Console(stderr=True)
    quiet = not console.is_terminal or len(entries) < 200
    results = in_parallel(_read_one, entries)
    yield from track(results, "Decoding images", len(entries), console=console, transient=True, disable=quiet)


def _read_one(entry: Entry) -> tuple[Record, bytes] | Unreadable:
    from thyrofed.readers.ultrasound import read_ultrasound

    assert entry.image
    try:
        reading = read_ultrasound(entry.image, entry.annotation, mm_per_px_of(entry.values))
    except Unreadable as error:
        return Unreadable(error.path, error.cause, error.remedy)  # without the traceback and its pixels
    scans, content = [], []
    for scan in reading.scans:
        pixels = scan.pixels.tobytes()
        content += [pixels, duplicates.fingerprint(scan.pixels).tobytes()]
        nodules = [(n.box, None if n.outline is None else n.outline.tolist()) for n in scan.nodules]
        frame = hashlib.sha256(pixels).hexdigest()[:32]
        scans.append(
            {"frame": frame, "shape": scan.pixels.shape, "mm_per_px": scan.mm_per_px, "nodules": nodules}
        )
    digest = hashlib.sha256(json.dumps(scans).encode()).hexdigest()
    facts = {
        "panes": len(reading.areas),
        "mode": reading.mode,
        "marked": reading.marked,
        "notes": reading.notes,
    }
    return {"scans": scans, "digest": digest, **facts}, b"".join(content)


def _arrays(
    record: Record, content: NDArray[np.uint8]
) -> Iterator[tuple[str, NDArray[np.uint8], NDArray[np.int8]]]:
    start = record["offset"]
    for scan in record["scans"]:
        middle = start + scan["shape"][0] * scan["shape"][1]
        end = middle + duplicates.FINGERPRINT_BYTES
        yield scan["frame"], content[start:middle].reshape(scan["shape"]), content[middle:end].view(np.int8)
        start = end


def _decoded(record: Record, content: NDArray[np.uint8]) -> Decoded:
    scans = tuple(
        Scan(
            pixels,
            scan["mm_per_px"],
            tuple(Nodule(tuple(box), line and np.array(line, np.float32)) for box, line in scan["nodules"]),
        )
        for scan, (_, pixels, _) in zip(record["scans"], _arrays(record, content), strict=True)
    )
    frames = tuple(scan["frame"] for scan in record["scans"])
    return Decoded(scans, frames, *(record[key] for key in ("panes", "digest", "mode", "marked", "notes")))
