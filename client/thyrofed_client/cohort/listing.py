"""Lists a site's cases from its table, its class folders, or its export joined to its table."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath

from thyrofed.cases import Modality
from thyrofed.errors import InputError
from thyrofed.readers.cells import path_of
from thyrofed.readers.tables import Table, read_table
from thyrofed_client.cohort.entries import Entry, Finding, Listing
from thyrofed_client.cohort.imaging import Imaging, imaging_of
from thyrofed_client.site import Images, Site, Source


def list_cases(site: Site, modality: Modality, imaging: Imaging | None = None) -> Listing:
    source, listing = site.sources[modality], Listing()
    imaging = imaging or imaging_of(site, modality)
    table = read_source(source) if source.table else None
    entries = list(_rows(table, source, listing)) if table else []
    if imaging:
        from thyrofed_client.cohort import folders

        if table is None:
            entries = folders.by_class(imaging, site, listing)
        elif imaging.source.folder and "image" not in table.columns:
            entries = folders.joined(imaging, entries, site, listing)
        else:
            table.require(
                "image", "Map it with `columns: {image: ...}`, or give `folder` to join by patient."
            )
            entries = list(_with_files(entries, table, imaging.source, listing))
        entries = imaging.amended(entries, listing)
    elif table:
        listing.columns = frozenset(table.columns)
    _admit(entries, site, listing)
    return listing


def list_patients(source: Source) -> Listing:
    """From the table alone, so that another modality can split alike without opening an image."""
    listing = Listing()
    if source.table:
        list(_rows(read_source(source), source, listing))
    return listing


def read_source(source: Source) -> Table:
    assert source.table
    table = read_table(
        source.table,
        expect=[*({"patient", "image"} - source.columns.keys()), *source.columns.values()],
        names=source.names,
        skip_rows=source.skip_rows,
        sheet=source.sheet,
        encoding=source.encoding,
    ).renamed(source.columns)
    for column in source.words:
        table.require(column, "Under `words`, a column goes by its name after `columns`.")
    joins = isinstance(source, Images) and source.folder and "image" not in table.columns
    if source.each_row_is_a_patient and "patient" in table.columns:
        raise InputError(
            f"{table.path} has a patient column. Take `each_row_is_a_patient` out of the site file."
        )
    if not source.each_row_is_a_patient and not (joins and "accession" in table.columns):
        remedy = (
            "In the site file, map it with `columns: {patient: ...}` or set `each_row_is_a_patient: true`."
        )
        table.require("patient", remedy)
    return table


def _rows(table: Table, source: Source, listing: Listing) -> Iterator[Entry]:
    for place, row in enumerate(table.rows, 1):
        values = table.values(row, source.words)
        if source.each_row_is_a_patient:
            values["patient"] = f"{type(source).__name__.lower()} row {place}"
        entry = Entry(f"{table.path.name}, row {row.number}", values)
        if row.problem:
            listing.excluded.append(Finding(entry.name, row.problem, "Correct the row, or delete it."))
        else:
            listing.declare(entry)
            yield entry


def _with_files(rows: list[Entry], table: Table, source: Images, listing: Listing) -> Iterator[Entry]:
    folder = source.folder or table.path.parent
    seen = set()
    for row in rows:
        values = row.values
        if "image" not in values:
            listing.excluded.append(Finding(row.name, "The row names no image.", "Fill in the image's path."))
        elif (cells := tuple(values.items())) in seen:
            cause = f"It is listed again, with the same cells ({row.name})."
            listing.excluded.append(Finding(values["image"], cause, "Delete the repeated row."))
        else:
            seen.add(cells)
            annotation = path_of(values["annotation"], folder) if "annotation" in values else None
            yield replace(
                row, name=values["image"], image=path_of(values["image"], folder), annotation=annotation
            )


def _admit(entries: list[Entry], site: Site, listing: Listing) -> None:
    unwanted = {item.replace("\\", "/"): item for item in site.exclude}
    for entry in entries:
        listing.declare(entry)
        listing.listed[entry.patient] += 1
        names = {entry.patient, entry.name.replace("\\", "/")}
        if entry.image and unwanted:  # any tail of the path, down to the file's name
            names |= {
                str(PurePosixPath(*entry.image.parts[start:])) for start in range(len(entry.image.parts))
            }
        if met := {unwanted[name] for name in names if name in unwanted}:
            listing.exclusions_met |= met
            listing.excluded.append(
                Finding(entry.name, "The site file lists it under `exclude`.", "None needed.")
            )
        elif fault := entry.fault():
            listing.excluded.append(Finding(entry.name, *fault))
        else:
            listing.entries.append(entry)
