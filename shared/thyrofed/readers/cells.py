"""What the text in a table's cell means."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

# These columns say who and where. Their cells are never taken for labels or numbers.
IDENTIFIERS = frozenset({"patient", "accession", "image", "annotation", "split", "series", "thyroid_slices"})
# Any column can be a study's target. These are known to be labels before a study names them.
LABEL_COLUMNS = ("malignant", "lnm")

_YES = "1|yes|y|true|positive|pos|present|malignant|maligno|maligna|maligne|ja|oui|si|sí|sim|wahr|vrai|是|有"
_NO = "0|no|n|false|negative|neg|absent|benign|benigno|benigna|benigne|nein|non|não|falsch|faux|否|无"
_ANSWERS = dict.fromkeys(f"{_YES}|恶性|阳性".split("|"), True) | dict.fromkeys(
    f"{_NO}|良性|阴性".split("|"), False
)
_MISSING = re.compile(
    r"|\?+|-+|[–—.]|n/?a|n\.a\.|nan|null|unknown|missing|not available|#(n/a|value!|div/0!|ref!|name\?|num!)"
    r"|\[(not [a-z ]+|unknown|pending|discrepancy)\]"
)
_WHOLE = re.compile(r"([+-]?\d+)[.,]0+")


def plain(text: str) -> str:
    """The form in which column names and words are compared: lower case, single spaces."""
    return " ".join(unicodedata.normalize("NFKC", text).lower().split())


def word(text: str) -> str:
    """As `plain`, and 1.0 is 1: a column with a blank in it comes out of pandas or SPSS as decimals."""
    whole = _WHOLE.fullmatch(text)
    return whole[1] if whole else plain(text)


def is_missing(text: str) -> bool:
    return _MISSING.fullmatch(text.lower()) is not None


@lru_cache(2**16)  # cells repeat
def yes_or_no(text: str, column: str = "") -> bool | None:
    key = word(text)
    if column == "malignant" and key in ("m", "b"):  # elsewhere M is male
        return key == "m"
    return _ANSWERS.get(key)


def labels_of(values: Mapping[str, str]) -> dict[str, bool]:
    answers = ((name, yes_or_no(text, name)) for name, text in values.items() if name not in IDENTIFIERS)
    return {
        name: answer for name, answer in answers if answer is not None and name not in ("mm_per_px", "mpp")
    }


def path_of(text: str, folder: Path) -> Path:
    """The file that a cell names, also when it was typed on Windows."""
    return folder / text.replace("\\", "/")


def mm_per_px_of(values: Mapping[str, str]) -> float | None:
    """Raises ValueError, with the cause, for a scale that no ultrasound image has."""
    text = values.get("mm_per_px")
    if text is None:
        return None
    if not re.fullmatch(r"\d*\.?\d+([eE][+-]?\d+)?", text) or not 0.002 <= float(text) <= 2:
        raise ValueError(f"mm_per_px is '{text}', not a number from 0.002 to 2.")
    return float(text)
