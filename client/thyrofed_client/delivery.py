"""The finished model and report, as the coordinator hands them to a site."""

from collections.abc import Mapping
from pathlib import Path

from thyrofed.blobs import Blob
from thyrofed.files import write_atomically

# Put first, so that whatever the page holds, a browser runs no script in it and fetches nothing for it.
_INERT = (
    b'<!doctype html><meta charset="utf-8"><meta http-equiv="Content-Security-Policy" '
    b"content=\"default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'none'\">\n"
)


def store_delivery(files: Mapping[str, Blob], folder: Path) -> None:
    for name, blob in files.items():
        write_atomically(folder / name, (_INERT if name.endswith(".html") else b"") + blob.array.tobytes())
