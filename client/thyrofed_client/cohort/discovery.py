"""What `site init` makes of a folder: its tables, its images, and how the two join."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from thyrofed.cases import Modality
from thyrofed.errors import InputError
from thyrofed.readers import Unreadable, tables
from thyrofed.readers.cells import LABEL_COLUMNS, path_of, plain, yes_or_no
from thyrofed.readers.kinds import modality_of
from thyrofed.readers.layout import PICTURE_SUFFIXES, files_under, images_under
from thyrofed_client.cohort.entries import SPLIT_WORDS
from thyrofed_client.cohort.folders import keys_in_name
from thyrofed_client.cohort.imaging import Keys, keys_in_header

_MAX_TABLES = 30
_MAX_FILES = 1000  # an even sample of this many decides the join
_PATIENT = re.compile(
    r"(patient|pat|pt|subject|case|bcr.patient)[ _.-]*(id|no\.?|nr\.?|number|barcode)?"
    r"|id|mrn|pid|住院号|病案号|患者.*(id|号)"
)
_DIAGNOSIS = re.compile(r"malig|^mal$|patholog|histolog|diagnos|cancer$|^label$|^class$|病理|良恶")
_PATTERNS = (
    "{patient}",
    "{patient}_*",
    "{patient}-*",
    "{patient} *",
    "*_{patient}",
    "*_{patient}_*",
    "{patient}/*",
    "{patient}/*/*",
    "{patient}/*/*/*",
)


@dataclass
class Proposal:
    settings: dict[str, Any]
    remarks: list[str] = field(default_factory=list)  # what was found, and what to check
    unmapped_words: list[str] = field(
        default_factory=list
    )  # under `malignant`; only the site knows their meaning
    fit: int = 0  # how many images or rows it accounts for


Columns = dict[str, list[str]]  # each column's filled cells


def discover(folder: Path) -> dict[Modality, Proposal]:
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder.")
    images = images_under(folder)
    sample = images[:: -(-len(images) // _MAX_FILES) or 1]
    kinds: dict[Modality, list[Path]] = defaultdict(list)
    for path in sample:
        kinds[modality_of(path)].append(path)
    headers = {kind: list(_headers(paths)) for kind, paths in kinds.items()}
    names = {kind: [path.relative_to(folder).as_posix() for path in paths] for kind, paths in kinds.items()}
    found: dict[Modality, list[Proposal]] = defaultdict(list)
    refusals = []
    for path in _tables_under(folder, images):
        try:
            table = tables.read_table(path)
        except Unreadable as error:
            refusals.append(f"Passed over {error}")
            continue
        rows = [table.values(row) for row in table.rows]
        columns = {name: [row[name] for row in rows if name in row] for name in table.columns}
        proposals = _with_paths(table, columns, folder, images) or {
            kind: joined for kind in kinds if (joined := _joined(columns, folder, names[kind], headers[kind]))
        }
        if not proposals and len(columns) > 2 and rows:
            proposals = {"features": Proposal({"columns": {}}, fit=len(rows))}
        for kind, proposal in proposals.items():
            found[kind].append(_completed(proposal, table, columns))
    if kinds and not found.keys() - {"features"}:
        kind = max(kinds, key=lambda kind: len(kinds[kind]))
        if kind != "ultrasound" or headers[kind] or any(p.suffix.lower() in PICTURE_SUFFIXES for p in sample):
            found = {kind: [_class_folders(folder, names[kind])], **found}
    best = {modality: max(own, key=lambda proposal: proposal.fit) for modality, own in found.items() if own}
    if not best:
        raise InputError(" ".join([f"{folder} holds no images and no table of cases.", *refusals]))
    for modality, proposal in best.items():
        others = [other.settings["table"].name for other in found[modality] if other is not proposal]
        proposal.remarks += [f"Other tables that could go here: {', '.join(others)}."] if others else []
    next(iter(best.values())).remarks += refusals
    return best


def _headers(sample: Sequence[Path]) -> Iterator[Keys]:
    for path in sample:
        with suppress(Unreadable):  # `site check` reports it
            if keys := keys_in_header(path):
                yield keys


def _tables_under(folder: Path, images: Sequence[Path]) -> list[Path]:
    stems = {image.stem for image in images}  # a text file of an image's name is YOLO's
    paths = [
        path
        for path in files_under(folder)
        if path.suffix.lower() in tables.SUFFIXES and not (path.suffix == ".txt" and path.stem in stems)
    ]
    return sorted(paths, key=lambda path: (path.suffix == ".txt", len(path.parts)))[:_MAX_TABLES]


def _with_paths(
    table: tables.Table, columns: Columns, folder: Path, images: Sequence[Path]
) -> dict[Modality, Proposal]:
    commonest = [parent for parent, _ in Counter(image.parent for image in images).most_common(1)]
    for base in dict.fromkeys([table.path.parent, folder, *commonest]):
        files = set(files_under(base))
        # A CT series is named by its folder. Rows that share a folder name a class or a center instead.
        folders = {parent for file in files for parent in file.parents} - {base}
        for cells in columns.values():
            paths = {path_of(cell, base) for cell in cells} & folders
            files |= (
                paths if 2 * len(paths) > len(cells) and modality_of(min(paths)) != "ultrasound" else set()
            )
        found = {name: sum(path_of(cell, base) in files for cell in cells) for name, cells in columns.items()}
        named = [name for name, count in found.items() if 2 * count > len(columns[name])]
        drawn = [
            n
            for n in named
            if re.search("mask|annot", n) or columns[n][0].endswith((".xml", ".json", ".geojson", ".txt"))
        ]
        if pictures := [name for name in named if name not in drawn]:
            image = "image" if "image" in pictures else pictures[0]
            settings: dict[str, Any] = {} if base == table.path.parent else {"folder": base}
            settings["columns"] = {"image": image} | ({"annotation": drawn[0]} if drawn else {})
            remark = f"'{image}' names a file that exists in {found[image]} of {len(table.rows)} rows."
            first = min(files & {path_of(cell, base) for cell in columns[image]})
            return {modality_of(first): Proposal(settings, [remark], fit=found[image])}
    return {}


def _joined(columns: Columns, folder: Path, names: Sequence[str], headers: Sequence[Keys]) -> Proposal | None:
    ids = {name: set(map(plain, cells)) for name, cells in columns.items()}

    def best_column(keys: Sequence[Keys], key: str) -> tuple[int, str]:
        """By different ids, so that a column of ones and twos does not win on folders called 1 and 2."""
        own = {plain(found[key]) for found in keys if key in found}
        name = max(ids, key=lambda name: (len(own & ids[name]), name == key, bool(_PATIENT.fullmatch(name))))
        matched = len(own & ids[name])
        return (matched if matched >= max(1, 0.2 * min(len(own), len(ids[name]))) else 0), name

    def share(keys: Sequence[Keys], key: str, column: str) -> str:
        matched = sum(plain(found.get(key, "")) in ids[column] for found in keys)
        return f"{matched} of the {len(names)} files tried match"

    by_header = {key: best for key in ("patient", "accession") if (best := best_column(headers, key))[0]}
    if len(by_header) == 2 and by_header["patient"][1] == by_header["accession"][1]:
        del by_header[min(("accession", "patient"), key=lambda key: by_header[key][0])]
    if by_header:
        key = "accession" if "accession" in by_header else "patient"
        count, column = by_header[key]
        tag = {"accession": "accession number", "patient": "patient id"}[key]
        remark = f"Files join rows by DICOM {tag}, against '{column}': {share(headers, key, column)}."
        mapped = {ours: theirs for ours, (_, theirs) in by_header.items()}
        return Proposal({"folder": folder, "join": key, "columns": mapped}, [remark], fit=count)
    by_name = {pattern: [keys_in_name(pattern, name) for name in names] for pattern in _PATTERNS}
    pattern = max(by_name, key=lambda pattern: best_column(by_name[pattern], "patient")[0])
    count, column = best_column(by_name[pattern], "patient")
    if not count or all(yes_or_no(cell) is not None for cell in ids[column]):  # those are class folders
        return None
    remark = (
        f"Files join rows by their names, against '{column}': {share(by_name[pattern], 'patient', column)}."
    )
    return Proposal(
        {"folder": folder, "pattern": pattern, "columns": {"patient": column}}, [remark], fit=count
    )


def _completed(proposal: Proposal, table: tables.Table, columns: Columns) -> Proposal:
    """Adds the table, and guesses at the patient and label columns."""
    mapped = proposal.settings["columns"]
    free = [name for name in columns if name not in mapped.values() and columns[name]]
    if "patient" not in mapped:
        candidates = ["patient"] if "patient" in free else list(filter(_PATIENT.fullmatch, free))
        if candidates:
            mapped["patient"] = min(candidates, key=lambda name: len(set(columns[name])))  # not a row counter
        elif "accession" not in mapped:
            proposal.remarks.append(
                "No column looks like a patient's id. Map one under `columns`; or, "
                "only if no patient has two rows, set `each_row_is_a_patient: true`."
            )

    def likeness(name: str) -> tuple[bool, float]:
        cells = columns[name]
        spelled = any(plain(cell).startswith(("malig", "benig", "恶性", "良性")) for cell in cells)
        readable = sum(yes_or_no(cell, "malignant") is not None for cell in cells) / len(cells)
        return spelled or bool(_DIAGNOSIS.search(name) and len(set(cells)) <= 30), readable

    label = "malignant" if "malignant" in free else max(free, key=likeness, default=None)
    if label and (label == "malignant" or likeness(label)[0]):
        mapped["malignant"] = label
        words = Counter(plain(cell) for cell in columns[label] if yes_or_no(cell, "malignant") is None)
        proposal.unmapped_words = [text for text, _ in words.most_common(30)]
        if label != "malignant":
            proposal.remarks.append(f"'{label}' is taken for the label `malignant`. Check that it is.")
        if words:
            proposal.remarks.append(
                f"{words.total()} rows are left out until `words` says what their labels mean."
            )
    elif not set(LABEL_COLUMNS) & set(free):
        proposal.remarks.append("No column looks like a diagnosis. Map one: `columns: {malignant: ...}`.")
    proposal.remarks.append(
        f"{table.path.name} has {len(table.rows)} rows. Columns: {', '.join(table.columns)}."
    )
    proposal.settings = {"table": table.path} | proposal.settings
    proposal.settings["columns"] = {ours: theirs for ours, theirs in mapped.items() if ours != theirs}
    return proposal


def _class_folders(folder: Path, names: Sequence[str]) -> Proposal:
    roots: Counter[Path] = Counter()
    for name in names:
        parts = name.split("/")[:-1]
        place = next((place for place, part in enumerate(parts) if yes_or_no(part) is not None), None)
        if place is not None:
            above = parts[:place]
            roots[folder.joinpath(*(above[:-1] if above and plain(above[-1]) in SPLIT_WORDS else above))] += 1
    if roots:
        root, count = roots.most_common(1)[0]
        return Proposal(
            {"folder": root}, [f"{count} of the {len(names)} files tried lie in a folder for their class."]
        )
    remark = (
        "The images have no labels yet: no table joins them, and no folder is called benign or malignant."
    )
    tops = sorted({plain(name.split("/")[0]) for name in names if "/" in name})
    return Proposal({"folder": folder}, [remark], unmapped_words=tops if len(tops) <= 10 else [])
