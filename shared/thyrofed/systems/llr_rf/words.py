"""Finding a column's categories without any site naming a rare one.

Words are counted by 12 bits of their hash, then by 12 more within the buckets that hold `min_patients`. Only
a word that still has that many patients is spelled out, as the sum of its bytes over those patients.
"""

import hashlib
from collections import Counter

import numpy as np

from thyrofed.query import Group, SiteView
from thyrofed.systems.llr_rf.encoding import read_column
from thyrofed.systems.llr_rf.schema import MAX_CATEGORIES, MAX_WORD_BYTES, Feature
from thyrofed.systems.llr_rf.steps import Floats, Part, Steps, ask

BUCKETS = 2**12


def _slot(word: str) -> int:
    return int.from_bytes(hashlib.sha256(word.encode()).digest()[:3])


def _patients_by_word(feature: Feature, site: SiteView) -> Counter[str]:
    cells = read_column(feature, [case.values for case in site.cases])
    return Counter(str(cell) for _, cell in set(zip(site.patients, cells, strict=True)) if cell is not None)


class WordCounts(Part):
    name = "llr_rf_word_counts"
    leaves = "how many patients have a column's word in each bucket of a hash, whatever their labels"

    feature: Feature
    within: tuple[int, ...] = ()  # the buckets to divide further; none for the first count

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.within) or 1, BUCKETS

    def answer(self, site: SiteView) -> Floats:
        counts = np.zeros(self.shape)
        for word, patients in _patients_by_word(self.feature, site).items():
            bucket, inner = divmod(_slot(word), BUCKETS)
            if not self.within:
                counts[0, bucket] += patients
            elif bucket in self.within:
                counts[self.within.index(bucket), inner] += patients
        return counts


class Spellings(Part):
    name = "llr_rf_spellings"
    leaves = "the spelling of each category that at least the minimum number of patients share"

    feature: Feature
    slots: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.slots), MAX_WORD_BYTES

    def answer(self, site: SiteView) -> Floats:
        sums = np.zeros(self.shape)
        for word, patients in _patients_by_word(self.feature, site).items():
            if _slot(word) in self.slots:
                letters = np.frombuffer(word.encode(), np.uint8)
                sums[self.slots.index(_slot(word)), : len(letters)] += letters * float(patients)
        return sums


def common_words(feature: Feature, group: Group, minimum: int) -> Steps[list[str]]:
    """The commonest of the words that `minimum` patients share, in alphabetical order."""

    def commonest(counts: Floats, most: int) -> list[int]:
        return [int(index) for index in np.argsort(-counts, kind="stable")[:most] if counts[index] >= minimum]

    counts = yield from ask(WordCounts(group=group, feature=feature))
    buckets = commonest(counts[0], 2 * MAX_CATEGORIES)
    if not buckets:
        return []
    counts = (yield from ask(WordCounts(group=group, feature=feature, within=tuple(buckets)))).ravel()
    found = commonest(counts, MAX_CATEGORIES - 1)
    slots = tuple(buckets[index // BUCKETS] * BUCKETS + index % BUCKETS for index in found)
    if not slots:
        return []
    letters = (yield from ask(Spellings(group=group, feature=feature, slots=slots))) / counts[found, None]
    words = [row.round().astype(np.uint8).tobytes().rstrip(b"\0").decode(errors="ignore") for row in letters]
    # Two words in one slot would blend into neither.
    return sorted(word for word, slot in zip(words, slots, strict=True) if _slot(word) == slot)
