"""Slides at a site. The cache keeps each one's tissue mask and a thumbnail; studies read the slide itself."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from PIL import Image

from thyrofed.cases import Case
from thyrofed.readers.slides.cells import SUBTYPES, labelled, mpp_of, subtype_of
from thyrofed.readers.slides.inspection import notes_on
from thyrofed.readers.slides.outlines import drawing_beside, polygons_of
from thyrofed.readers.slides.slide import Slide, open_slide, slides_among
from thyrofed.readers.slides.specimen import Specimen, look_over
from thyrofed_client.cohort.entries import Entry, Finding, Listing
from thyrofed_client.cohort.imaging import Decoded, Facts, Found, Imaging
from thyrofed_client.site import Slides

THUMBNAIL_PX = 240


class SlideImaging(Imaging):
    title = "Slides"
    gallery = (
        "Tissue is outlined in green, pen marks in blue and the annotated lesion in yellow. A yellow outline "
        "that misses the lesion was drawn on another slide, or counts from another corner."
    )
    cells = ("mpp",)
    source: Slides

    def cases_among(self, files: Iterable[Found]) -> Iterator[Found]:
        found = list(files)
        slides = set(slides_among([path for _, path, _ in found]))
        return (each for each in found if each[1] in slides)

    def annotation_beside(self, image: Path) -> Path | None:
        return drawing_beside(image)

    def amended(self, entries: list[Entry], listing: Listing) -> list[Entry]:
        kept = []
        for entry in entries:
            try:
                mpp_of(entry.values)
                kept.append(replace(entry, values=labelled(entry.values)))
            except ValueError as error:
                listing.excluded.append(
                    Finding(entry.name, str(error), "Correct it, or map it under `words`.")
                )
        return kept

    def decode(self, entry: Entry) -> Decoded:
        assert entry.image
        overview = look_over(open_slide(entry.image, mpp_of(entry.values) or self.source.mpp))
        specimen = overview.specimen
        specimen.require_tissue()
        if entry.annotation:
            specimen = specimen.annotated(entry.annotation, self.source.groups, self.source.origin)
            specimen.require_lesion_on_tissue()
        outline = specimen.lesion.wkb if specimen.lesion else b""
        facts = {key: value for key, value in vars(specimen.slide).items() if key != "path"}
        arrays = {
            "tissue": specimen.bits,
            "lesion": np.frombuffer(outline, np.uint8),
            "thumbnail": np.asarray(overview.picture(THUMBNAIL_PX, specimen.lesion)),
        }
        return Decoded(
            {
                "slide": facts,
                "step": specimen.step,
                "lost": specimen.lost_tiles,
                "lesion": _hash(outline) if outline else None,
            },
            arrays,
            [_hash(overview.pixels.tobytes())],
            notes_on(overview),
        )

    def admits(self, entry: Entry, image: Decoded, listing: Listing) -> bool:
        if image.facts["lesion"] and entry.labels.get("malignant") is False:
            cause = "The slide is labelled benign, and has an annotated lesion."
            remedy = (
                "Correct the label, or remove the annotation, or list its group under `groups` as ignore."
            )
            listing.excluded.append(Finding(entry.name, cause, remedy))
            return False
        return True

    def contents(self, cases: Sequence[tuple[Entry, Decoded]]) -> list[dict[str, Any]]:
        return [{"slide": _specimen(entry, image)} for entry, image in cases]

    def review(self, cases: Sequence[tuple[Case, Decoded]], counts: Facts) -> tuple[Facts, list[Finding]]:
        positive = [bool(image.facts["lesion"]) for case, image in cases if case.labels.get("malignant")]
        found = Counter(subtype_of(case.values) for case, _ in cases)
        subtypes = {name: found[name] for name in SUBTYPES if found[name]}
        summary = [f"{sum(positive)} of {len(positive)} positive slides have an annotated lesion."]
        summary += [f"Subtypes: {', '.join(f'{n} {name}' for name, n in subtypes.items())}."] * bool(subtypes)
        cause = f"{positive.count(False)} positive slides have no annotated lesion, and cannot teach a U-Net."
        warning = Finding("annotation", cause, "Outline their lesions in ASAP, QuPath or ImageScope.")
        facts = {"annotated": sum(positive), "subtypes": subtypes, "summary": summary}
        return facts, [] if all(positive) else [warning]

    def card(self, entry: Entry, image: Decoded) -> tuple[list[Image.Image], list[str]]:
        tags = [f"{_specimen(entry, image).slide.mpp:.3g} µm", *filter(None, [subtype_of(entry.values)])]
        return [Image.fromarray(image.arrays["thumbnail"])], tags


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _specimen(entry: Entry, image: Decoded) -> Specimen:
    assert entry.image
    facts: Facts = {key: tuple(x) if isinstance(x, list) else x for key, x in image.facts["slide"].items()}
    lesion = (
        polygons_of(shapely.from_wkb(image.arrays["lesion"].tobytes())) if image.facts["lesion"] else None
    )
    return Specimen(
        Slide(entry.image, **facts), image.facts["step"], image.arrays["tissue"], lesion, image.facts["lost"]
    )
