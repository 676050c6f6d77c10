"""A slide with its tissue found and its annotation placed: what a study works on."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy import ndimage
from shapely import affinity
from shapely.geometry import MultiPolygon

from thyrofed.png import as_png
from thyrofed.readers import Unreadable
from thyrofed.readers.slides.cells import Origin, Role
from thyrofed.readers.slides.outlines import read_drawing
from thyrofed.readers.slides.slide import Reader, Slide
from thyrofed.readers.slides.tissue import Mask, find_tissue

OVERVIEW_MPP = 16.0
MAX_OVERVIEW_PX = 10_000_000  # a whole glass slide has 7 million
PICTURE_PX = 1200
LEAST_ON_TISSUE = 0.5  # of an annotated lesion


@dataclass(frozen=True)
class Specimen:
    slide: Slide
    step: float  # the slide's pixels across one of the overview's
    bits: NDArray[np.uint8]  # `tissue`, packed, since a site holds a thousand
    lesion: MultiPolygon | None = None  # None where nothing is annotated
    lost_tiles: int = 0  # they look like glass in `tissue`

    @property
    def tissue(self) -> Mask:
        return np.unpackbits(self.bits, axis=1, count=grid_of(self.slide, self.step)[1]).view(bool)

    def require_tissue(self) -> None:
        if not self.bits.any():
            remedy = "Check that the section was scanned, and is stained with haematoxylin and eosin."
            raise Unreadable(self.slide.path, "No tissue was found on the slide.", remedy)

    def annotated(self, path: Path, roles: Mapping[str, Role], origin: Origin | None = None) -> "Specimen":
        drawing = read_drawing(path)
        lesion = drawing.lesion(roles)
        if (origin or drawing.origin) == "canvas":
            lesion = affinity.translate(lesion, -self.slide.corner[0], -self.slide.corner[1])
        return replace(self, lesion=None if lesion.is_empty else lesion)

    def require_lesion_on_tissue(self) -> None:
        """An annotation of another slide, or counted from another corner, falls on glass."""
        if self.lesion is None:
            return
        tissue = ndimage.binary_dilation(self.tissue)
        on_tissue = (paint(self.lesion, tissue.shape, self.step) & tissue).sum() * self.step**2
        specks = np.clip(shapely.get_coordinates(self.lesion.representative_point()) // self.step, -1, 2**20)
        x, y = specks[0].astype(int)
        is_speck_on_tissue = self.lesion.area < 16 * self.step**2 and tissue[y : y + 1, x : x + 1].any()
        if on_tissue < LEAST_ON_TISSUE * self.lesion.area and not is_speck_on_tissue:
            raise Unreadable(
                self.slide.path,
                f"Only {on_tissue / self.lesion.area:.0%} of the annotated lesion lies on tissue.",
                "Check that the annotation is this slide's, in full-resolution pixels. If it counts from "
                "another corner, set `origin` to bounds or canvas under `slides` in the site file.",
            )


@dataclass(frozen=True)
class Overview:
    specimen: Specimen
    pixels: NDArray[np.uint8]  # (height, width, 3)
    ink: Mask
    damaged_tiles: int

    def picture(self, longest_px: int, lesion: MultiPolygon | None) -> Image.Image:
        """Tissue outlined in green, ink in blue and the lesion in yellow."""
        scale = longest_px / max(self.ink.shape)
        size = max(round(self.ink.shape[1] * scale), 1), max(round(self.ink.shape[0] * scale), 1)
        pixels = np.array(Image.fromarray(self.pixels).resize(size, Image.Resampling.BILINEAR))
        width = 1 + longest_px // 700
        for mask, colour in ((self.specimen.tissue, (0, 160, 60)), (self.ink, (0, 90, 255))):
            shown = (
                np.asarray(Image.fromarray(mask.view(np.uint8) * 255).resize(size, Image.Resampling.BILINEAR))
                > 127
            )
            pixels[shown & ~ndimage.binary_erosion(shown, iterations=width)] = colour
        picture = Image.fromarray(pixels)
        for ring in shapely.get_rings(shapely.get_parts(lesion)):
            points = shapely.get_coordinates(ring) * scale / self.specimen.step
            ImageDraw.Draw(picture).line(points.ravel().tolist(), "gold", width + 1)
        return picture

    def png(self, lesion: MultiPolygon | None) -> bytes:
        return as_png(self.picture(PICTURE_PX, lesion))


def grid_of(slide: Slide, step: float) -> tuple[int, int]:
    """The rows and columns that cover the slide."""
    return math.ceil(slide.size[1] / step), math.ceil(slide.size[0] / step)


def bounded_step(slide: Slide, step: float) -> float:
    """Doubled until a picture of the whole slide has a bounded size."""
    while math.prod(grid_of(slide, step)) > MAX_OVERVIEW_PX:
        step *= 2
    return step


def look_over(slide: Slide, step: float | None = None) -> Overview:
    step = bounded_step(slide, step or OVERVIEW_MPP / slide.mpp)
    rows, columns = grid_of(slide, step)
    with Reader(slide) as reader:
        pixels = reader.read(0, 0, columns, rows, step)
    tissue, ink = find_tissue(pixels)
    specimen = Specimen(slide, step, np.packbits(tissue, axis=1), lost_tiles=len(reader.lost))
    return Overview(specimen, pixels[..., :3], ink, len(reader.damaged))


def paint(
    lesion: MultiPolygon | None, shape: tuple[int, ...], step: float, left: float = 0, top: float = 0
) -> Mask:
    """Which pixels of a window on the grid of `step` have their centres in the lesion."""
    mask = np.zeros(shape, bool)
    for part in shapely.get_parts(lesion):
        x0, y0, x1, y1 = np.array(part.bounds) / step - (left, top, left, top)
        columns = np.arange(max(math.floor(x0), 0), min(math.ceil(x1), shape[1]))
        rows = np.arange(max(math.floor(y0), 0), min(math.ceil(y1), shape[0]))[:, None]
        if len(rows) and len(columns):
            shapely.prepare(part)
            mask[rows, columns] |= shapely.contains_xy(
                part, (columns + left + 0.5) * step, (rows + top + 0.5) * step
            )
    return mask
