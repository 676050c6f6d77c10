"""Bytes to text."""

from pathlib import Path

from charset_normalizer import from_bytes

from thyrofed.readers import Unreadable

# With more to choose from, short GBK files are taken for Korean. A site can name any other encoding.
_ENCODINGS = "ascii utf_8 utf_16 utf_16_le utf_32 cp1252 gb18030 cp1251"


def read_text(path: Path, encoding: str | None = None) -> str:
    matches = from_bytes(path.read_bytes(), cp_isolation=(encoding or _ENCODINGS).split(), threshold=1)
    # Text is never valid UTF-8 by chance, however short it is or odd its words look.
    plain = (match for match in matches if match.encoding in ("ascii", "utf_8") and "\0" not in str(match))
    match = next(plain, matches.best())
    if match is None or "\0" in str(match):
        raise Unreadable(path, f"This is not {encoding or 'readable'} text.", "Save it again as UTF-8.")
    return str(match)
