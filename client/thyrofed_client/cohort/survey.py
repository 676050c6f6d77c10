"""One modality of a site: its cohort, and all that was left out of it."""

import gc
import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from thyrofed.cases import Case, Cause, Cohort, Exclusion, Modality, Split
from thyrofed.readers import Unreadable
from thyrofed_client.cohort.cache import decode
from thyrofed_client.cohort.duplicates import sharing_a_frame
from thyrofed_client.cohort.entries import Entry, Finding, Listing
from thyrofed_client.cohort.imaging import IMAGING, Decoded, Imaging, imaging_of
from thyrofed_client.cohort.listing import list_cases, list_patients
from thyrofed_client.cohort.splits import SIDES, Splits, stored_splits
from thyrofed_client.site import Site


@dataclass(frozen=True)
class Contents:
    """What can be read, before any split. Finding this writes nothing but the cache."""

    listing: Listing
    entries: Sequence[Entry]
    images: Sequence[Decoded]  # one for each entry
    duplicates: Sequence[Sequence[int]]  # groups of entries that have a frame in common
    imaging: Imaging | None = None

    def patients_sharing_frames(self) -> list[list[str]]:
        return [[self.entries[place].patient for place in group] for group in self.duplicates]


@dataclass(frozen=True)
class Survey:
    contents: Contents
    cases: dict[int, Case]  # by position among the entries
    cohort: Cohort


def read_contents(site: Site, modality: Modality) -> Contents:
    imaging = imaging_of(site, modality)
    listing = list_cases(site, modality, imaging)
    if not imaging:
        return Contents(listing, listing.entries, [Decoded()] * len(listing.entries), [])
    results, alike = decode(listing.entries, imaging, site.cache / modality)
    entries, images = [], []
    for entry, result in zip(listing.entries, results, strict=True):
        if isinstance(result, Unreadable):
            listing.excluded.append(Finding(entry.name, result.cause, result.remedy))
        elif imaging.admits(entry, result, listing):
            entries.append(entry)
            images.append(result)
            listing.warnings += [Finding(entry.name, *note) for note in result.notes]
    duplicates = sharing_a_frame([image.frames for image in images], alike)
    return Contents(listing, entries, images, duplicates, imaging)


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    """A survey makes millions of objects that stay. Searching them for cycles takes a third of its time."""
    usual = gc.get_threshold()
    gc.set_threshold(100_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@_collecting_seldom()
def take_survey(site: Site, modality: Modality) -> Survey:
    contents = read_contents(site, modality)
    listing = contents.listing
    with stored_splits(site.state) as splits:
        if listing.patients.keys() - splits.patients.keys():
            asked = _everyone(site, modality, listing)
            for entry, image in zip(contents.entries, contents.images, strict=True):
                # A known frame under a new id, after a file was renamed or an id corrected, keeps its side.
                asked[entry.patient] = asked[entry.patient] or _known_side(image, splits)
            new = splits.assign(asked, contents.patients_sharing_frames())
            # Patients who have only another kind of image wait until their duplicates are known.
            none_waits = site.sources.keys() & IMAGING.keys() == {modality}
            splits.patients |= {p: side for p, side in new.items() if none_waits or p in listing.patients}
        refused = _on_the_wrong_side(contents, splits)
    listing.excluded += [refused[place] for place in sorted(refused)]
    kept = [place for place in range(len(contents.entries)) if place not in refused]
    pairs = [(contents.entries[place], contents.images[place]) for place in kept]
    own = (
        contents.imaging.contents(pairs) if contents.imaging else [{"columns": listing.columns}] * len(pairs)
    )
    cases = {}
    for place, (entry, image), fields in zip(kept, pairs, own, strict=True):
        side = splits.patients[entry.patient]
        facts = [side, dict(entry.values), image.facts, image.frames, len(fields.get("scans", ()))]
        digest = hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()
        cases[place] = Case(digest, entry.patient, side, entry.labels, entry.values, **fields)
    patients = {patient: splits.patients[patient] for patient in sorted(listing.patients)}
    excluded = tuple(_exclusions(contents, cases.values()))
    return Survey(contents, cases, Cohort(tuple(cases.values()), patients, excluded))


def _exclusions(contents: Contents, cases: Iterable[Case]) -> Iterator[Exclusion]:
    """A row or file that names no patient is left out: it could be a protected patient's."""
    listing = contents.listing
    left = Counter({patient: max(listing.listed[patient], 1) for patient in listing.patients})
    stages: dict[Cause, Iterable[Entry | Case]] = {
        "listing": listing.entries,
        "unreadable": contents.entries,
        "duplicate": cases,
    }
    for cause, passed in stages.items():
        before, left = left, Counter(each.patient for each in passed)
        yield from ((patient, cause) for patient in (before - left).elements())


def _everyone(site: Site, modality: Modality, listing: Listing) -> dict[str, Split | None]:
    """The patients of all the site's tables, so that it does not matter which modality is loaded first."""
    asked: dict[str, Split | None] = {}
    for other, source in site.sources.items():
        for patient, side in (listing if other == modality else list_patients(source)).patients.items():
            asked[patient] = max(asked.get(patient), side, key=(None, *SIDES).index)
    return asked


def _known_side(image: Decoded, splits: Splits) -> Split | None:
    return next((splits.frames[frame] for frame in image.frames if frame in splits.frames), None)


def _on_the_wrong_side(contents: Contents, splits: Splits) -> dict[int, Finding]:
    """The entries that would put a patient or a frame on two sides. Records the frames of the others."""
    entries, images = contents.entries, contents.images
    sides = [splits.patients[entry.patient] for entry in entries]
    refused = {}
    for place, entry in enumerate(entries):
        if entry.split not in (None, sides[place]):
            cause = f"The table says {entry.split}, but patient {entry.patient} is in {sides[place]}."
            remedy = (
                "A patient has one split, for good. Correct the cell; or, if the site has never "
                "taken part in a study, delete splits.json from its state folder."
            )
            refused[place] = Finding(entry.name, cause, remedy)

    def seniority(place: int) -> tuple[bool, int]:
        return _known_side(images[place], splits) == sides[place], SIDES.index(sides[place])

    remedy = "Remove the copy, or correct its patient's id."
    for group in contents.duplicates:
        if candidates := [place for place in group if place not in refused]:
            first = max(candidates, key=seniority)
            for place in candidates:
                if sides[place] != sides[first]:
                    cause = (
                        f"It is in {sides[place]}, and duplicates {entries[first].name} in {sides[first]}."
                    )
                    refused[place] = Finding(entries[place].name, cause, remedy)
    for place, image in enumerate(images):
        if place in refused:
            continue
        if (earlier := _known_side(image, splits)) not in (None, sides[place]):
            cause = f"It is in {sides[place]}, and duplicates a frame that was once in {earlier}."
            refused[place] = Finding(entries[place].name, cause, remedy)
        else:
            splits.frames |= dict.fromkeys(image.frames, sides[place])
    return refused
