"""The columns that a study reads, and what their cells mean."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import StringConstraints, model_validator

from thyrofed.errors import InputError
from thyrofed.readers.cells import is_missing, yes_or_no
from thyrofed.settings import Strict, suggest

MAX_CATEGORIES = 32
MAX_WORD_BYTES = 120
MAX_MAGNITUDE = 1e12
RATIO = "echogenicity_ratio"

_ANSWERS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
# Laboratories report the ends of their range as "<0.01" and ">1000".
_NUMBER = re.compile(r"(?:[<>≤≥]=? ?)?([+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)")

Cell = float | str | None


@lru_cache(maxsize=2**16)
def word_of(text: str) -> str | None:
    """One spelling for cells that differ in case, spacing or the way a number is written. None if missing."""
    word = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    if is_missing(word):
        return None
    if _NUMBER.fullmatch(word) and word[0] not in "<>≤≥":
        return f"{float(word) + 0:.15g}"
    return word.encode()[:MAX_WORD_BYTES].decode(errors="ignore")


@lru_cache(maxsize=2**16)
def number_of(word: str) -> float | None:
    found = _NUMBER.fullmatch(word)
    return float(found[1]) if found and abs(float(found[1])) < MAX_MAGNITUDE else _ANSWERS.get(word)


def _loosely(word: str) -> str:
    return word if number_of(word) is not None else re.sub(r"[ _-]", "", word).replace(">=", "≥")


class Feature(Strict):
    """A column. What is left out here is found from label-blind totals."""

    name: Annotated[str, StringConstraints(to_lower=True, strip_whitespace=True, min_length=1)]
    kind: Literal["number", "category"] | None = None
    categories: tuple[str, ...] = ()
    synonyms: dict[str, str] = {}  # other words for the categories
    cut: bool = False  # whether a number is made low or high, at the cut-off with the best AUC

    @model_validator(mode="before")
    @classmethod
    def _from_a_bare_name(cls, given: Any) -> Any:
        if isinstance(given, str):
            return {"name": given, "cut": given.strip().lower() == RATIO}
        return given

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        words = [word_of(category) for category in self.categories]
        if self.categories and (self.kind == "number" or self.cut):
            raise ValueError(f"'{self.name}' cannot both be a number and have categories")
        if self.cut and self.kind == "category":
            raise ValueError(f"'{self.name}' is a category, and only a number can be cut")
        if None in words:
            raise ValueError(f"'{self.categories[words.index(None)]}' means a missing value, not a category")
        if len({_loosely(word or "") for word in words}) < len(words):
            raise ValueError(f"'{self.name}' lists a category twice")
        if len(words) == 1 or len(words) > MAX_CATEGORIES:
            raise ValueError(f"'{self.name}' needs 2 to {MAX_CATEGORIES} categories")
        for category in set(self.synonyms.values()) - set(self.categories):
            raise ValueError(f"a synonym stands for '{category}', which is not a category of '{self.name}'")
        return self

    @property
    def is_number(self) -> bool:
        return self.kind == "number" or self.cut

    def read(self, text: str) -> Cell:
        """The cell's number if the column is declared to hold numbers, else its category. None if missing."""
        word = word_of(text)
        if word is None:
            return None
        if self.is_number:
            if (number := number_of(word)) is None:
                raise InputError(
                    f"column '{self.name}' has '{text}', which is not a plain number. Correct or empty it."
                )
            return number
        if not self.categories:
            return word
        spellings = _spellings(self.categories, tuple(self.synonyms.items()))
        if (category := spellings.get(_loosely(word), spellings.get(yes_or_no(word)))) is None:
            raise InputError(
                f"column '{self.name}' has '{text}', a category that the study does not know. "
                f"{suggest(text, list(self.categories))} Correct the cell, or map the word in the site file."
            )
        return category


@lru_cache(maxsize=1024)
def _spellings(categories: tuple[str, ...], synonyms: tuple[tuple[str, str], ...]) -> dict[object, str]:
    """By loose spelling; and where a category is one such as "present", by every other word for yes."""
    pairs = [*synonyms, *zip(categories, categories, strict=True)]
    spellings: dict[object, str] = {_loosely(word_of(text) or ""): category for text, category in pairs}
    for text, category in pairs:
        if yes_or_no(text) is not None and not text.isdigit():
            spellings[yes_or_no(text)] = category
    return spellings


def _words(name: str, *categories: str, **synonyms: str) -> Feature:
    return Feature(name=name, categories=categories, synonyms=synonyms)


def _sign(name: str) -> Feature:
    return _words(name, "absent", "present")


PAPER = (
    Feature(name="age", kind="number"),
    Feature(name="size", kind="number"),
    _words("shape", "AP/T<1", "AP/T≥1", wider_than_tall="AP/T<1", taller_than_wide="AP/T≥1"),
    _words("margin", "regular", "irregular"),
    _words("border", "clear", "unclear"),
    _sign("hackly_border"),
    _words("component", "mixed", "solid"),
    _words(
        "calcification",
        *("none", "macro", "micro"),
        absent="none",
        no_calcifications="none",
        macrocalcification="macro",
        macrocalcifications="macro",
        microcalcification="micro",
        microcalcifications="micro",
    ),
    _sign("halo"),
    _sign("attenuation"),
    _sign("lateral_shadow"),
    _words("blood_flow", "low", "medium", "high"),
    _words("vascularity", "peripheral", "mixed", "central"),
    Feature(name=RATIO, kind="number", cut=True),
)


def follows_paper(columns: Collection[str]) -> bool:
    """A table that shares only a few headers with the paper's is another study's."""
    listed = [feature.name in columns for feature in PAPER if feature.categories]
    return sum(listed) > len(listed) // 2


def unknown_categories(values: Mapping[str, str]) -> list[str]:
    """What the default schema would refuse in one row's categories, for the columns that it has."""
    present = [feature for feature in PAPER if feature.categories and feature.name in values]
    takes_codes = not follows_paper(values)
    messages = []
    for feature in present:
        text = values[feature.name]
        if not (takes_codes and number_of(word_of(text) or "") is not None):
            try:
                feature.read(text)
            except InputError as error:
                messages.append(str(error))
    return messages
