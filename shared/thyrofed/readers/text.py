"""Bytes to text."""

from pathlib import Path

from charset_normalizer import from_bytes

from thyrofed.readers import Unreadable

# What spreadsheet programs write. Among all known code pages, a short file is often taken for a rare one.
_ENCODINGS = "ascii utf_8 utf_16 utf_16_le utf_32 cp1252 gb18030 cp932 cp949 cp1251"


def read_text(path: Path, encoding: str | None = None) -> str:
    match = from_bytes(path.read_bytes(), cp_isolation=(encoding or _ENCODINGS).split(), threshold=1).best()
    if match is None or "\0" in str(match):
        raise Unreadable(path, f"This is not {encoding or 'readable'} text.", "Save it again as UTF-8.")
    return str(match)
