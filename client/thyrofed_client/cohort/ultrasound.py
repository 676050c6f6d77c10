"""Ultrasound at a site: a case is one image file, which gives a scan for each pane and chosen frame."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from thyrofed.cases import Case, Nodule, Scan
from thyrofed.readers.cells import mm_per_px_of
from thyrofed.readers.layout import annotation_beside
from thyrofed_client.cohort import duplicates
from thyrofed_client.cohort.entries import Entry, Finding, Listing
from thyrofed_client.cohort.imaging import Decoded, Facts, Imaging
from thyrofed_client.site import Ultrasound

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_LOOP_FRAMES_PER_PATIENT = 32
_MARKS_GAP = 0.15  # between the classes' shares of marked images
_THUMBNAIL_PX = 176


class UltrasoundImaging(Imaging):
    title = "Ultrasound"
    gallery = (
        "Each scan area. The yellow nodule outlines are drawn for this page only. Writing on the tissue "
        "itself stays: list any image that shows a name or a diagnosis under `exclude` in the site file."
    )
    cells = ("mm_per_px",)
    source: Ultrasound

    def annotation_beside(self, image: Path) -> Path | None:
        return annotation_beside(image)

    def decode(self, entry: Entry) -> Decoded:
        from thyrofed.readers.ultrasound import read_ultrasound

        assert entry.image
        reading = read_ultrasound(entry.image, entry.annotation, mm_per_px_of(entry.values))
        scans, frames, arrays = [], [], dict[str, Any]()
        for number, scan in enumerate(reading.scans):
            frames.append(hashlib.sha256(scan.pixels.tobytes()).hexdigest()[:32])
            arrays |= {str(number): scan.pixels, f"print {frames[-1]}": duplicates.fingerprint(scan.pixels)}
            nodules = [(n.box, None if n.outline is None else n.outline.tolist()) for n in scan.nodules]
            scans.append({"mm_per_px": scan.mm_per_px, "nodules": nodules})
        facts = {"scans": scans, "panes": len(reading.areas), "mode": reading.mode, "marked": reading.marked}
        return Decoded(facts, arrays, frames, reading.notes)

    def admits(self, entry: Entry, image: Decoded, listing: Listing) -> bool:
        if not (mode := image.facts["mode"]):
            return True
        if listing.joined if self.source.b_mode_only is None else self.source.b_mode_only:
            remedy = "None needed. To keep such images, set `b_mode_only: false`."
            listing.excluded.append(Finding(entry.name, f"It is {mode}, not B-mode.", remedy))
            return False
        remedy = "To leave such images out, set `b_mode_only: true`."
        listing.warnings.append(Finding(entry.name, f"It is {mode}, and is used in grey.", remedy))
        return True

    def contents(self, cases: Sequence[tuple[Entry, Decoded]]) -> list[dict[str, Any]]:
        loops = Counter(entry.patient for entry, image in cases if _is_loop(image))
        return [{"scans": _thinned(image, loops[entry.patient])} for entry, image in cases]

    def review(self, cases: Sequence[tuple[Case, Decoded]], counts: Facts) -> tuple[Facts, list[Finding]]:
        annotated = sum(any(scan.nodules for scan in case.scans) for case, _ in cases)
        with_scale = sum(case.scans[0].mm_per_px is not None for case, _ in cases)
        summary = [f"{annotated} annotated, {with_scale} with millimetres."]
        marks, warnings = {}, []
        for column, totals in counts["labels"].items():
            marked = Counter(case.labels.get(column) for case, image in cases if image.facts["marked"])
            marks[column] = {"yes": marked[True], "no": marked[False]}
            parts = [f"{count} of {totals[answer]} {answer}" for answer, count in marks[column].items()]
            summary.append(f"Calipers or drawing, by {column}: {', '.join(parts)}.")
            if min(totals["yes"], totals["no"]) >= 10:
                yes, no = marked[True] / totals["yes"], marked[False] / totals["no"]
                if abs(yes - no) > _MARKS_GAP:
                    shares = f"{yes:.0%} of the yes images and {no:.0%} of the no images"
                    remedy = "A model can learn that. Export unmarked frames if you can."
                    warnings.append(Finding(column, f"Calipers or drawing are on {shares}.", remedy))
        return {
            "annotated": annotated,
            "with_scale": with_scale,
            "marks": marks,
            "summary": summary,
        }, warnings

    def card(self, entry: Entry, image: Decoded) -> tuple[list["Image"], list[str]]:
        from thyrofed.readers.inspection import with_nodules

        pictures = [with_nodules(scan, _THUMBNAIL_PX) for scan in _scans(image)[: image.facts["panes"]]]
        return pictures, ["marks"] * image.facts["marked"] + ["loop"] * _is_loop(image)


def _scans(image: Decoded) -> tuple[Scan, ...]:
    return tuple(
        Scan(
            image.arrays[str(number)],
            scan["mm_per_px"],
            tuple(Nodule(tuple(box), line and np.array(line, np.float32)) for box, line in scan["nodules"]),
        )
        for number, scan in enumerate(image.facts["scans"])
    )


def _is_loop(image: Decoded) -> bool:
    return bool(len(image.frames) > image.facts["panes"])


def _thinned(image: Decoded, loops: int) -> tuple[Scan, ...]:
    """A patient with many loops keeps fewer frames of each, evenly spread, and always the first."""
    scans, panes = _scans(image), image.facts["panes"]
    if not _is_loop(image):
        return scans
    frames = len(scans) // panes
    keep = min(frames, max(1, MAX_LOOP_FRAMES_PER_PATIENT // loops))
    chosen = {step * frames // keep for step in range(keep)}
    return tuple(scan for place, scan in enumerate(scans) if place // panes in chosen)
