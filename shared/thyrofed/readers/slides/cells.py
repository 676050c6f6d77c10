"""What a site may write about its slides, in its table and its site file. Imports no image library."""

import re
from collections.abc import Mapping
from typing import Literal

from thyrofed.readers.cells import plain, yes_or_no

Role = Literal["lesion", "exclusion", "ignore"]  # of a group of outlines
Origin = Literal["bounds", "canvas"]  # the corner of the scanned area, or of OpenSlide's whole canvas

LEAST_MPP, MOST_MPP = 0.05, 10.0  # a TIFF's default of 72 dpi reads as 352.8

# Whether each counts as positive. The common ones are first.
SUBTYPES = {"NG": False, "PTC": True, "other BTL": False, "other TC": True, "TAL": True, "TFCN": True}
COMMON = ("NG", "PTC")
INTERMEDIATE = ("TAL", "TFCN")  # mostly benign in the end, but not to be told from a frozen section

_BY_SPELLING = {plain(name).replace(" ", ""): name for name in SUBTYPES}


def subtype_of(values: Mapping[str, str]) -> str | None:
    """Raises ValueError, with the cause, for a word that is none of the six."""
    if "subtype" not in values:
        return None
    if name := _BY_SPELLING.get(re.sub(r"[ _-]", "", plain(values["subtype"]))):
        return name
    raise ValueError(f"The subtype '{values['subtype']}' is none of {', '.join(SUBTYPES)}.")


def labelled(values: Mapping[str, str]) -> Mapping[str, str]:
    """With `malignant` as the subtype decides it. TAL and TFCN are positive whatever the table says."""
    if (subtype := subtype_of(values)) is None:
        return values
    written = yes_or_no(values.get("malignant", ""), "malignant")
    if subtype not in INTERMEDIATE and written not in (None, SUBTYPES[subtype]):
        raise ValueError(f"The subtype is {subtype}, but `malignant` says '{values['malignant']}'.")
    return {**values, "malignant": "yes" if SUBTYPES[subtype] else "no"}


def mpp_of(values: Mapping[str, str]) -> float | None:
    """Raises ValueError, with the cause, for a resolution that no scanner has."""
    text = values.get("mpp")
    if text is not None and not (re.fullmatch(r"\d*\.?\d+", text) and LEAST_MPP <= float(text) <= MOST_MPP):
        raise ValueError(f"mpp is '{text}', not a number of micrometres from {LEAST_MPP} to {MOST_MPP:g}.")
    return None if text is None else float(text)
