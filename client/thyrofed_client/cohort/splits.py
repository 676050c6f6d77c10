"""Which patients train, validate and test. Decided from their ids alone, stored, and never moved."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from thyrofed.cases import Split
from thyrofed.errors import ThyrofedError
from thyrofed.files import write_atomically
from thyrofed.readers.cells import word
from thyrofed_client.cohort.duplicates import connected

# Where duplicates force a choice, the later side wins. So no training patient's pixels ever decide
# anything about a validation or test patient, which differential privacy relies on.
SIDES: tuple[Split, ...] = ("train", "validation", "test")
_EVALUATION_SHARE = 0.15
_LARGEST_FAMILY = 12  # more patients than this share a logo or a test card, not an examination


class Splits(BaseModel):
    format: Literal[1] = 1
    patients: dict[str, Split] = {}
    frames: dict[str, Split] = {}  # the side on which each frame was first admitted

    def assign(
        self, asked: Mapping[str, Split | None], sharing: Iterable[Sequence[str]] = ()
    ) -> dict[str, Split]:
        """Sides for patients who have none yet. `sharing` are groups of patients with a frame in common."""
        new = {patient: side for patient, side in asked.items() if side and patient not in self.patients}
        free = sorted(asked.keys() - self.patients.keys() - new.keys(), key=_lot)
        fixed = self.patients | new
        have = Counter(fixed.values())
        total = len(fixed) + len(free)
        quota = max(round(total * _EVALUATION_SHARE), 1 if total >= 3 else 0)
        # Where the table's own splits left a side short, new patients do not all go there.
        limit = int(len(free) * 2 * _EVALUATION_SHARE) + 1
        places = [side for side in SIDES[:0:-1] for _ in range(min(quota - have[side], limit))]
        drawn = dict(zip(free, places + [SIDES[0]] * len(free), strict=False))
        for family in connected([*sharing, *_spelled_alike([*fixed, *free])]):
            if len(family) <= _LARGEST_FAMILY:
                sides = [fixed[patient] for patient in family if patient in fixed]
                side = max(sides or [drawn[patient] for patient in family], key=SIDES.index)
                drawn |= {patient: side for patient in family if patient in drawn}
        return new | drawn


def _spelled_alike(patients: Iterable[str]) -> Iterable[list[str]]:
    """p7 and P7, or 007, 7 and 7.0, stay separate patients. They share a side, in case they are one."""
    groups = defaultdict(list)
    for patient in patients:
        groups[word(patient).lstrip("0")].append(patient)
    return [group for group in groups.values() if len(group) > 1]


def _lot(patient: str) -> bytes:
    return hashlib.sha256(patient.encode(errors="surrogateescape")).digest()


@contextmanager
def stored_splits(state: Path) -> Iterator[Splits]:
    """Holds the lock, and saves what changed."""
    state.mkdir(parents=True, exist_ok=True, mode=0o700)
    path = state / "splits.json"
    with FileLock(state / "splits.lock", mode=0o600):
        try:
            splits = Splits.model_validate(json.loads(path.read_bytes())) if path.exists() else Splits()
        except (ValueError, ValidationError):
            raise ThyrofedError(
                f"{path} is damaged, or from a newer version. Restore it from a backup: "
                "new splits would mix patients who were trained on with those who test."
            ) from None
        before = splits.model_dump()
        yield splits
        if splits.model_dump() != before:
            write_atomically(path, json.dumps(splits.model_dump(), indent=0, sort_keys=True), private=True)
