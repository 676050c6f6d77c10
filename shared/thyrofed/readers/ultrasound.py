"""One ultrasound file as a model sees it. Training and prediction both decode through `read_ultrasound`."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from thyrofed.cases import Nodule, Scan
from thyrofed.readers import Unreadable, require_file
from thyrofed.readers.annotations import read_annotation
from thyrofed.readers.layout import is_dicom
from thyrofed.readers.marks import has_calipers, vivid_pixels
from thyrofed.readers.scan_area import ScanArea, find_scan_area
from thyrofed.readers.screens import Box, Pane, Pixels, Screen, grey, read_picture

_DOPPLER_SHARE = 0.01  # of the scan area in vivid colour; calipers cover far less


@dataclass(frozen=True)
class Reading:
    scans: tuple[Scan, ...]  # frame by frame, and within a frame pane by pane
    areas: tuple[Box, ...]  # where each pane's scan lies on the screen
    mode: str | None  # None for B-mode
    marked: bool  # calipers or coloured drawing inside the scan area
    notes: tuple[tuple[str, str], ...]  # cause and remedy of whatever was set aside


def read_screen(path: Path) -> Screen:
    require_file(path)
    if not is_dicom(path):
        return read_picture(path)
    from thyrofed.readers.dicom import read_dicom

    return read_dicom(path)


def read_ultrasound(image: Path, annotation: Path | None = None, mm_per_px: float | None = None) -> Reading:
    """`mm_per_px` overrides the file's own scale. The annotation of a loop is for its first frame."""
    return cut_screen(read_screen(image), image, annotation, mm_per_px)


def cut_screen(screen: Screen, image: Path, annotation: Path | None, mm_per_px: float | None) -> Reading:
    frames = [grey(frame) for frame in screen.frames]
    brightest = np.maximum.reduce(frames)
    found = [(pane, area) for pane in screen.panes if (area := find_scan_area(brightest, pane.box))]
    if not found:
        raise Unreadable(image, "The image shows no tissue: it is blank, or all writing.", "Leave it out.")
    notes = [(note, "Export it at its original size, or give mm_per_px.") for note in screen.notes]
    nodules: list[list[Nodule]] = [[] for _ in found]
    try:
        size = (brightest.shape[1], brightest.shape[0])
        for nodule in read_annotation(annotation, size, image) if annotation else ():
            shares = [_share_inside(nodule, area.box) for _, area in found]
            if max(shares) < 0.5:
                cause = "A nodule is drawn outside the scan area, and is not used."
                notes.append((cause, "Check that the annotation belongs to this image."))
            else:
                nodules[int(np.argmax(shares))].append(nodule)
    except Unreadable as error:
        notes.append((f"The image is used without {error.path.name}. {error.cause}", error.remedy))
    scans = tuple(
        _scan(frame, pane, area, drawn if place == 0 else [], mm_per_px)
        for place, frame in enumerate(frames)
        for (pane, area), drawn in zip(found, nodules, strict=True)
    )
    areas = tuple(area.box for _, area in found)
    colours = [screen.frames[0][y0:y1, x0:x1] for x0, y0, x1, y1 in areas]
    vivid = [vivid_pixels(pixels) / pixels[..., 0].size if pixels.ndim == 3 else 0 for pixels in colours]
    mode = screen.mode or ("colour Doppler or elastography" if max(vivid) > _DOPPLER_SHARE else None)
    marked = max(vivid) > 1e-4 or any(has_calipers(scan.pixels) for scan in scans[: len(found)])
    return Reading(scans, areas, mode, marked, tuple(notes))


def _share_inside(nodule: Nodule, area: Box) -> float:
    near, far = np.reshape(nodule.box, (2, 2))
    overlap = np.minimum(far, area[2:]) - np.maximum(near, area[:2])
    return float(overlap.clip(0).prod() / (far - near).prod())


def _scan(frame: Pixels, pane: Pane, area: ScanArea, drawn: list[Nodule], mm_per_px: float | None) -> Scan:
    pixels = area.cut(frame)
    height, width = pixels.shape
    across, down = pane.mm_per_px or (1, 1)
    if abs(down / across - 1) > 0.01:  # "taller than wide" is a sign of malignancy, so pixels must be square
        square = (width, round(height * down / across))
        pixels = np.asarray(Image.fromarray(pixels).resize(square, Image.Resampling.BILINEAR))

    def moved(points: object) -> np.typing.NDArray[np.float32]:
        inside = np.clip(np.asarray(points).reshape(-1, 2) - area.box[:2], 0, (width, height))
        return np.asarray(inside * (1, len(pixels) / height), np.float32)

    nodules = []
    for nodule in drawn:
        x0, y0, x1, y1 = moved(nodule.box).ravel().tolist()
        nodules.append(Nodule((x0, y0, x1, y1), None if nodule.outline is None else moved(nodule.outline)))
    return Scan(pixels, mm_per_px or (across if pane.mm_per_px else None), tuple(nodules))
