"""The facts and the picture that `thyrofed inspect` gives for one file."""

import re
from collections import Counter
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from thyrofed.cases import Nodule, Scan
from thyrofed.errors import InputError
from thyrofed.files import write_atomically
from thyrofed.png import as_png
from thyrofed.readers import Unreadable, require_file, tables
from thyrofed.readers.annotations import read_annotation
from thyrofed.readers.cells import labels_of
from thyrofed.readers.kinds import INSPECTORS, modality_of
from thyrofed.readers.layout import annotation_beside
from thyrofed.readers.screens import Screen
from thyrofed.readers.ultrasound import Reading, cut_screen, read_screen

_YOLO_LINE = re.compile(rb"\s*\d+( +-?[01]?[.,]\d+(e-?\d+)?| +[01]){4,}\s*")


def facts_of(path: Path, annotation: Path | None = None, png: Path | None = None) -> dict[str, Any]:
    if png and png.exists() and any(png.samefile(x) for x in (path, annotation) if x and x.exists()):
        raise InputError(f"--png {png} would overwrite the file that is inspected. Choose another name.")
    if (modality := modality_of(path)) in INSPECTORS:
        facts, picture = import_module(INSPECTORS[modality]).inspect(path, annotation, draw=bool(png))
        if png and picture:
            write_atomically(png, picture, private=True)
        return dict(facts)
    if path.is_dir():
        raise InputError(
            f"{path} is a folder without CT. Name one file in it, or run `thyrofed site init` on it."
        )
    suffix = path.suffix.lower()
    if suffix not in (*tables.SUFFIXES, ".xml", ".json"):
        return _ultrasound(path, annotation or annotation_beside(path), png)
    if png or annotation:
        raise InputError("--png and --annotation go with an image. Name it first: IMAGE --annotation FILE.")
    require_file(path)
    if suffix in tables.SUFFIXES and not (suffix == ".txt" and _is_yolo(path)):
        return _table(tables.read_table(path))
    nodules = read_annotation(path)
    unit = "fractions of the image" if suffix == ".txt" else "pixels"
    return {"kind": "annotation", "shape": [len(nodules)], "unit": unit, "nodules": _nodules(nodules)}


def _is_yolo(path: Path) -> bool:
    with path.open("rb") as file:
        return _YOLO_LINE.fullmatch(file.readline(20_000).removeprefix(b"\xef\xbb\xbf")) is not None


def _nodules(nodules: Sequence[Nodule], x: int = 0, y: int = 0) -> list[dict[str, Any]]:
    return [
        {
            "box": np.add(nodule.box, (x, y, x, y)).round(4).tolist(),
            "outline_points": 0 if nodule.outline is None else len(nodule.outline),
        }
        for nodule in nodules
    ]


def _table(table: tables.Table) -> dict[str, Any]:
    rows = [table.values(row) for row in table.rows]
    labels = [labels_of(row) for row in rows]
    summary = []
    for column in table.columns:
        texts = Counter(row[column] for row in rows if column in row)
        answers = Counter(row[column] for row in labels if column in row)
        facts = {"name": column, "filled": texts.total(), "different": len(texts)}
        facts["commonest"] = [text for text, _ in texts.most_common(4)]
        if answers and answers.total() == texts.total():
            facts |= {"yes": answers[True], "no": answers[False]}
        summary.append(facts)
    return {
        "kind": "table",
        "shape": [len(table.rows), len(table.columns)],
        "columns": list(table.columns),
        "contents": summary,
        "notes": [{"cause": f"Row {row.number}: {row.problem}"} for row in table.rows if row.problem],
    }


def _ultrasound(path: Path, annotation: Path | None, png: Path | None) -> dict[str, Any]:
    screen = read_screen(path)
    try:
        reading = cut_screen(screen, path, annotation, None)
    except Unreadable as error:  # the screen's own facts help to see why
        reading = Reading((), (), screen.mode, False, ((error.cause, error.remedy),))
    if png:
        write_atomically(png, _picture(screen, reading), private=True)
    first = screen.frames[0]
    panes = list(zip(reading.areas, reading.scans, strict=False))
    facts: dict[str, Any] = {
        "kind": "ultrasound",
        "shape": list(screen.shape),
        "mean": np.atleast_1d(first.mean(axis=(0, 1))).round(3).tolist(),
        "mm_per_px": panes[0][1].mm_per_px if panes else (screen.panes[0].mm_per_px or [None])[0],
        "scan_area": list(panes[0][0]) if panes else None,
        "mode": reading.mode or "B-mode",
        "marks": reading.marked,
        "scans": len(reading.scans),
        "nodules": [nodule for area, scan in panes for nodule in _nodules(scan.nodules, *area[:2])],
        "notes": [{"cause": cause, "remedy": remedy} for cause, remedy in reading.notes],
    }
    if len(panes) > 1:
        facts["panes"] = [{"scan_area": list(area), "mm_per_px": scan.mm_per_px} for area, scan in panes]
    return facts


def with_nodules(scan: Scan, longest_px: int | None = None) -> Image.Image:
    """The scan as a model gets it, with its nodules drawn in for the eye."""
    image = Image.fromarray(scan.pixels)
    if longest_px:
        image.thumbnail((longest_px, longest_px), Image.Resampling.BILINEAR, reducing_gap=1)
    image = image.convert("RGB")
    pen, scale = ImageDraw.Draw(image), image.width / scan.pixels.shape[1]
    for nodule in scan.nodules:
        if nodule.outline is None:
            pen.rectangle([edge * scale for edge in nodule.box], outline="gold")
        else:
            pen.polygon((nodule.outline * scale).ravel().tolist(), outline="gold")
    return image


def _picture(screen: Screen, reading: Reading) -> bytes:
    whole = Image.fromarray(screen.frames[0]).convert("RGB")
    for x0, y0, x1, y1 in reading.areas:
        ImageDraw.Draw(whole).rectangle((x0, y0, x1 - 1, y1 - 1), outline="lime", width=2)
    parts = [whole, *map(with_nodules, reading.scans[: len(reading.areas)])]
    gap = 12
    size = (sum(part.width + gap for part in parts) - gap, max(part.height for part in parts))
    sheet, left = Image.new("RGB", size, "white"), 0
    for part in parts:
        sheet.paste(part, (left, 0))
        left += part.width + gap
    return as_png(sheet)
