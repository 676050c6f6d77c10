"""CT at a site: a case is one examination, of which one series is kept as a model sees it."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from thyrofed.cases import Case, CtScan
from thyrofed.readers.ct import read_volume
from thyrofed.readers.ct.exports import examinations, keys_of
from thyrofed.readers.layout import images_under
from thyrofed_client.cohort.entries import Entry, Finding, Listing
from thyrofed_client.cohort.imaging import Decoded, Facts, Found, Imaging, Keys
from thyrofed_client.site import Images

if TYPE_CHECKING:
    from PIL.Image import Image

LONGEST_GLAND_MM = 120


class CtImaging(Imaging):
    title = "CT"
    gallery = (
        "Each scan from the side, head up, and then some of its slices, numbered from the lowest. The marked "
        "slices are in yellow, between their unmarked neighbours. If they show the chest and no thyroid, "
        "the range was counted from the wrong end."
    )
    cells = ("thyroid_slices", "series")

    def __init__(self, source: Images) -> None:
        super().__init__(source)
        self._files: dict[str, Sequence[Path]] = {}  # of the examinations found in an export, by name

    def keys(self, path: Path) -> Keys:
        return keys_of(path)

    def cases_among(self, files: Iterable[Found]) -> Iterator[Found]:
        assert self.source.folder
        for each in examinations(self.source.folder, ((path, keys) for _, path, keys in files)):
            self._files[each.name] = each.files
            yield each.name, each.path, each.keys

    def amended(self, entries: list[Entry], listing: Listing) -> list[Entry]:
        def marks(entry: Entry) -> tuple[object, ...]:
            given = entry.values.get("thyroid_slices") or entry.annotation
            return (entry.patient, entry.values.get("accession"), given) if given and listing.joined else ()

        uses, kept = Counter(map(marks, entries)), []
        for entry in entries:
            if marks(entry) and uses[marks(entry)] > 1:
                cause = "Its row marks thyroid slices, and matches several examinations."
                listing.excluded.append(Finding(entry.name, cause, "Add an `accession` or `image` column."))
            else:
                kept.append(entry)
        return kept

    def files(self, entry: Entry) -> Sequence[Path | None]:
        assert entry.image
        root = entry.image.parent if entry.image.name.upper() == "DICOMDIR" else entry.image
        return [entry.image, entry.annotation, *(self._files.get(entry.name) or images_under(root))]

    def decode(self, entry: Entry) -> Decoded:
        from thyrofed.readers.ct.marks import marked_slices
        from thyrofed.readers.ct.neck import neck_of

        assert entry.image
        volume = read_volume(entry.image, entry.values.get("series"), self._files.get(entry.name, ()))
        marked = marked_slices(entry.image, volume, entry.values.get("thyroid_slices"), entry.annotation)
        scan, notes = neck_of(volume), list(volume.notes)
        if marked and (length_mm := scan.z_mm[marked[-1]] - scan.z_mm[marked[0]]) > LONGEST_GLAND_MM:
            cause = f"Its marked slices span {length_mm:.0f} mm, more than a thyroid does."
            notes.append((cause, "Check that they were counted in the series that is used."))
        facts = {
            "thyroid": None if marked is None else [marked.start, marked.stop],
            "z_mm": scan.z_mm.tolist(),
            "series": volume.facts.get("series"),
        }
        return Decoded(
            facts, {"pixels": scan.pixels}, [hashlib.sha256(scan.pixels.data).hexdigest()[:32]], notes
        )

    def contents(self, cases: Sequence[tuple[Entry, Decoded]]) -> list[dict[str, Any]]:
        return [{"ct": _scan(image)} for _, image in cases]

    def review(self, cases: Sequence[tuple[Case, Decoded]], counts: Facts) -> tuple[Facts, list[Finding]]:
        marked = [case.split for case, image in cases if image.facts["thyroid"]]
        slices = sum(len(image.facts["z_mm"]) for _, image in cases)
        summary = [
            f"{slices} slices. {len(marked)} scans are marked, {marked.count('train')} of them in train."
        ]
        cause = "No training scan is marked, so this site cannot help to train the slice finder."
        warning = Finding("thyroid_slices", cause, "Give ranges such as 57-62, or masks under `annotation`.")
        facts = {"slices": slices, "marked": len(marked), "summary": summary}
        return facts, [] if "train" in marked else [warning]

    def card(self, entry: Entry, image: Decoded) -> tuple[list["Image"], list[str]]:
        from thyrofed.readers.ct.pictures import overview

        scan, series = _scan(image), image.facts["series"]
        marks = f"thyroid {scan.thyroid[0]}-{scan.thyroid[-1]}" if scan.thyroid else "no thyroid"
        tags = [f"{len(scan.pixels)} slices", "unmarked" if scan.thyroid is None else marks]
        return [overview(scan, 5)], tags + (
            [f"series {series['number']} {series['description']}"] if series else []
        )


def _scan(image: Decoded) -> CtScan:
    marked = image.facts["thyroid"]
    return CtScan(image.arrays["pixels"], np.array(image.facts["z_mm"]), range(*marked) if marked else None)
