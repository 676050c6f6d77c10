"""Cases from a folder: one sub-folder a class, or a PACS export joined to a spreadsheet."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from thyrofed.errors import InputError
from thyrofed.files import write_atomically
from thyrofed.readers import Unreadable
from thyrofed.readers.cells import path_of, plain, word, yes_or_no
from thyrofed.readers.layout import images_under
from thyrofed_client.cohort.cache import read_disposable, stamp
from thyrofed_client.cohort.entries import SPLIT_WORDS, Entry, Finding, Listing
from thyrofed_client.cohort.imaging import Found, Imaging, Keys
from thyrofed_client.site import Site


def keys_in_name(pattern: str, name: str) -> Keys:
    """`pattern` matches the end of the path. * stands for anything within a name, ** also across folders."""
    parts = {
        "{patient}": "(?P<patient>[^/]+?)",
        "{accession}": "(?P<accession>[^/]+?)",
        "**": ".*",
        "*": "[^/]*",
    }
    pieces = re.split(r"(\{patient\}|\{accession\}|\*\*|\*)", pattern.replace("\\", "/"))
    expression = "".join(parts.get(piece, re.escape(piece)) for piece in pieces)
    match = re.search(rf"(?:^|/){expression}(?:\.[a-z]+)?$", name, re.IGNORECASE)
    return match.groupdict() if match else {}


def _files(imaging: Imaging, site: Site) -> Iterator[Found]:
    source, kept = imaging.source, site.cache / f"headers-{imaging.title.lower()}.json"
    assert source.folder
    if not source.folder.is_dir():
        raise InputError(f"{source.folder}: no such folder.")
    known, headers = read_disposable(kept), {}
    for path in images_under(source.folder, skip=(site.state, site.cache)):
        name = path.relative_to(source.folder).as_posix()
        if source.pattern:
            yield name, path, keys_in_name(source.pattern, name)
            continue
        version = stamp(path)
        try:
            headers[version] = known[version] if version in known else imaging.keys(path)
        except Unreadable as error:
            yield name, path, error
        else:
            yield name, path, headers[version]
    if headers != known:
        write_atomically(kept, json.dumps(headers), private=True)


def by_class(imaging: Imaging, site: Site, listing: Listing) -> list[Entry]:
    """[SPLIT/]CLASS/[PATIENT/]FILE. A DICOM header or the site's pattern names the patient first."""
    source, entries, unnamed = imaging.source, [], 0
    words = source.words.get(source.label, {})
    for name, path, found in imaging.cases_among(_files(imaging, site)):
        keys = {} if isinstance(found, Unreadable) else found  # decoding will report it
        folders = name.split("/")[: None if path.is_dir() and path.as_posix().endswith(name) else -1]
        values = {"split": folders.pop(0)} if folders and plain(folders[0]) in SPLIT_WORDS else {}
        label = words.get(word(folders[0]), folders[0]) if folders else None
        if label is None or yes_or_no(label, source.label) is None:
            cause = "It is not in a class's folder, such as benign or malignant."
            remedy = f"Move it, add a `table`, or map the folder: `words: {{{source.label}: {{NAME: yes}}}}`."
            listing.excluded.append(Finding(name, cause, remedy))
        elif source.pattern and "patient" not in keys:
            listing.excluded.append(
                Finding(name, "Its name does not fit `pattern`.", "Rename it, or widen `pattern`.")
            )
        else:
            patient = keys.get("patient") or (folders[1] if len(folders) > 1 else name)
            unnamed += patient == name
            values |= _cells_among(keys) | {"patient": patient, source.label: label}
            entries.append(Entry(name, values, path, imaging.annotation_beside(path)))
    if unnamed:
        cause = f"{unnamed} images name no patient, so each counts as a patient of its own."
        remedy = (
            "If a patient has several, give `pattern`, such as '{patient}_*', or a folder to each patient."
        )
        listing.warnings.append(Finding(str(source.folder), cause, remedy))
    return entries


def joined(imaging: Imaging, rows: Sequence[Entry], site: Site, listing: Listing) -> list[Entry]:
    """A row with an accession number takes that examination; a row without takes all of its patient's."""
    source, listing.joined = imaging.source, True
    usable = [source.join] if source.join else ["accession", "patient"]
    usable = [key for key in usable if not source.pattern or f"{{{key}}}" in source.pattern]
    index: dict[tuple[str, str], list[Entry]] = defaultdict(list)
    for row in rows:
        if key := next((key for key in usable if key in row.values), None):
            index[key, plain(row.values[key])].append(row)
    without_zeros = {(key, text.lstrip("0")): matches[0] for (key, text), matches in index.items()}
    patients = {plain(row.patient) for row in rows if row.patient}
    entries, matched = [], set()
    for name, path, keys in imaging.cases_among(_files(imaging, site)):
        if isinstance(keys, Unreadable):
            listing.excluded.append(Finding(name, keys.cause, keys.remedy))
            continue
        wanted = [(key, plain(keys[key])) for key in usable if key in keys]
        matches = next((index[key] for key in wanted if key in index), [])
        matched |= {row.name for row in matches}
        if not matches:
            near = next(
                (
                    without_zeros[near]
                    for k, text in wanted
                    if (near := (k, text.lstrip("0"))) in without_zeros
                ),
                None,
            )
            listing.excluded.append(Finding(name, *_unmatched({key: keys[key] for key, _ in wanted}, near)))
        elif conflict := _conflict(matches, keys, patients):
            listing.excluded.append(Finding(name, *conflict))
        else:
            entries.append(_entry(name, path, keys, matches, imaging))
    for row in rows:
        if row.name not in matched:
            who = " and ".join(f"{key} {row.values[key]}" for key in usable if key in row.values)
            cause = f"No image matches {who or 'this row, which has no id to join by'}."
            listing.excluded.append(Finding(row.name, cause, "Export the images, or correct the id."))
    return entries


def _unmatched(keys: Mapping[str, str], near: Entry | None) -> tuple[str, str]:
    if not keys:
        remedy = "For files without a DICOM id, give a `pattern` that fits, such as '{patient}_*.jpg'."
        return "The file names no patient or accession number to join by.", remedy
    cause = f"No row matches {' or '.join(f'{key} {text}' for key, text in keys.items())}."
    if near:
        return cause, f"Only leading zeros differ in {near.name}. Format the column as text and restore them."
    return cause, "Add the row, or correct its id. To ignore accession numbers, set `join: patient`."


def _conflict(rows: Sequence[Entry], keys: Keys, patients: set[str]) -> tuple[str, str] | None:
    named = {plain(row.patient) for row in rows if row.patient} | (
        {plain(keys.get("patient", ""))} & patients
    )
    where = "; ".join(row.name for row in rows[:4])
    if len(named) > 1:
        return f"Its accession number and ids point to different patients ({where}).", "Correct the table."
    answers = {answer for row in rows for answer in row.labels.items()}
    differing = sorted(column for column, answer in answers if answer and (column, False) in answers)
    # Rows for two nodules differ in many cells. Those cells are dropped; the case goes when no label is left.
    if "malignant" in differing or (differing and len(answers) == 2 * len(differing)):
        remedy = "Add an `accession` column, or list each image with its own label under `image`."
        return f"It matches rows that disagree on {', '.join(differing)} ({where}).", remedy
    return None


def _entry(name: str, path: Path, keys: Keys, rows: Sequence[Entry], imaging: Imaging) -> Entry:
    meanings: dict[str, dict[object, str]] = defaultdict(dict)
    for row in rows:
        labels = row.labels
        for column, text in row.values.items():
            meanings[column].setdefault(labels.get(column, plain(text)), text)
    values = {column: next(iter(texts.values())) for column, texts in meanings.items() if len(texts) == 1}
    if "patient" in keys:
        values.setdefault("patient", keys["patient"])
    table = imaging.source.table
    assert table
    annotation = path_of(values["annotation"], table.parent) if "annotation" in values else None
    return Entry(name, _cells_among(keys) | values, path, annotation or imaging.annotation_beside(path))


def _cells_among(keys: Keys) -> Keys:
    return {key: value for key, value in keys.items() if key not in ("patient", "accession")}
