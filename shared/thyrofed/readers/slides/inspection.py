"""The facts and the picture that `thyrofed inspect` gives for a slide or its annotation."""

from pathlib import Path
from typing import Any

from thyrofed.errors import InputError
from thyrofed.readers import Unreadable
from thyrofed.readers.slides.outlines import drawing_beside, is_drawing, read_drawing
from thyrofed.readers.slides.slide import is_slide, open_slide
from thyrofed.readers.slides.specimen import PICTURE_PX, Overview, look_over


def recognises(path: Path) -> bool:
    return is_drawing(path) or is_slide(path)


def inspect(path: Path, annotation: Path | None, *, draw: bool) -> tuple[dict[str, Any], bytes | None]:
    """What would exclude the slide from a study is a note here, since the picture helps to see why."""
    if is_drawing(path):
        if draw or annotation:
            raise InputError(
                "--png and --annotation go with a slide. Name it first: SLIDE --annotation FILE."
            )
        return _drawing(path), None
    slide, faults, mpp = open_slide(path), [], None
    try:
        mpp = slide.mpp
    except Unreadable as error:
        faults.append(error)
    overview = look_over(slide, None if mpp else max(max(slide.size) / PICTURE_PX, 1))
    specimen, annotation = overview.specimen, annotation or drawing_beside(path)
    try:
        specimen.require_tissue()
        if annotation:
            specimen = specimen.annotated(annotation, {})
            specimen.require_lesion_on_tissue()
    except Unreadable as error:
        faults.append(error)

    def mm2(area_px: float) -> float | None:
        return mpp and round(float(area_px) * (mpp / 1000) ** 2, 4)

    notes = [(fault.cause, fault.remedy) for fault in faults] + notes_on(overview)
    facts = {
        "kind": "slide",
        "shape": list(slide.size[::-1]),
        "mpp": mpp,
        "corner": list(slide.corner),
        "downsamples": [round(times, 4) for times in slide.downsamples],
        "tissue_share": round(float(specimen.tissue.mean()), 4),
        "tissue_mm2": mm2(specimen.tissue.sum() * specimen.step**2),
        "ink_mm2": mm2(overview.ink.sum() * specimen.step**2),
        "lesion_mm2": mm2(specimen.lesion.area) if specimen.lesion else None,
        "notes": [{"cause": cause, "remedy": remedy} for cause, remedy in notes],
    }
    return facts, overview.png(specimen.lesion) if draw else None


def notes_on(overview: Overview) -> list[tuple[str, str]]:
    notes = []
    if overview.ink.sum() > 0.02 * overview.specimen.tissue.sum():
        notes.append(("It has pen marks, and tissue under them is left out.", "Clean it and scan it again."))
    if overview.damaged_tiles:
        cause = f"Damaged tiles: {overview.damaged_tiles}, of which {overview.specimen.lost_tiles} are lost."
        notes.append((cause, "Copy or scan the slide again."))
    return notes


def _drawing(path: Path) -> dict[str, Any]:
    drawing = read_drawing(path)
    return {
        "kind": "annotation",
        "shape": [len(drawing.outlines)],
        "tool": drawing.tool,
        "unit": "pixels",
        "origin": drawing.origin,
        "outlines": [
            {
                "group": next(iter(outline.groups), None),
                "role": outline.role({}) or "unknown",
                "area_px2": round(outline.shape.area, 1),
                "box": [round(edge, 1) for edge in outline.shape.bounds],
            }
            for outline in drawing.outlines
        ],
    }
