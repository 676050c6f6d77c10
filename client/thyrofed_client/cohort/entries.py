"""What a site lists, before any image is decoded."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from thyrofed.cases import Split
from thyrofed.readers.cells import LABEL_COLUMNS, labels_of, mm_per_px_of, plain

SPLIT_WORDS: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "val", "valid", "dev", "tune"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True)
class Finding:
    """Something that the site's staff should know about one file or row."""

    case: str
    cause: str
    remedy: str


@dataclass(frozen=True)
class Entry:
    name: str  # how the staff know it: the image's path as they wrote it, or the row
    values: Mapping[str, str]
    image: Path | None = None
    annotation: Path | None = None

    @property
    def patient(self) -> str:
        return self.values.get("patient", "")

    @property
    def labels(self) -> dict[str, bool]:
        return labels_of(self.values)

    @property
    def split(self) -> Split | None:
        return SPLIT_WORDS.get(plain(self.values.get("split", "")))

    def fault(self) -> tuple[str, str] | None:
        """The cause and remedy, if the cells themselves rule the case out."""
        if not self.patient:
            return "The patient's id is missing.", "Fill it in on every row."
        if re.fullmatch(r"\d[.,]\d+[eE]\+\d\d", self.patient):
            cause = f"A spreadsheet rounded the patient's id to {self.patient}, so patients may have merged."
            return cause, "Format the column as text, and enter the ids again."
        if "split" in self.values and not self.split:
            return f"The split is '{self.values['split']}'.", "Write train, validation or test, or nothing."
        try:
            mm_per_px_of(self.values)
        except ValueError as error:
            return str(error), "Give millimetres per pixel, or leave the cell empty."
        written = {column: self.values[column] for column in LABEL_COLUMNS if column in self.values}
        if written and not labels_of(written):
            column, text = next(iter(written.items()))
            remedy = f"Correct it, or map it to yes, no or null: `words: {{{column}: {{'{text}': no}}}}`."
            return f"'{text}' under {column} is neither yes nor no.", remedy
        return None


@dataclass
class Listing:
    entries: list[Entry] = field(default_factory=list)
    patients: dict[str, Split | None] = field(default_factory=dict)  # with the split that the table asks for
    listed: Counter[str] = field(default_factory=Counter)  # each patient's cases, faulty ones included
    excluded: list[Finding] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)
    columns: frozenset[str] = frozenset()  # the table's, after mapping
    joined: bool = False  # the images come from an export, not picked one by one
    exclusions_met: set[str] = field(default_factory=set)  # the items of the site's `exclude` that matched

    def declare(self, entry: Entry) -> None:
        """Counts the patient, whatever becomes of the case."""
        if entry.patient:
            # A patient listed on two sides goes to the one that training does not see.
            asked = (self.patients.get(entry.patient), entry.split)
            self.patients[entry.patient] = max(asked, key=(None, "train", "validation", "test").index)
