"""A slide's facts, and its pixels at any resolution."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Self

import numpy as np
import openslide
from numpy.typing import NDArray
from PIL import Image

from thyrofed.readers import Unreadable, require_file
from thyrofed.readers.slides.cells import LEAST_MPP, MOST_MPP

SUFFIXES = (".svs", ".ndpi", ".mrxs", ".scn", ".vms", ".vmu", ".bif", ".svslide", ".czi")
SHARED_SUFFIXES = (".tif", ".tiff", ".dcm")  # which other images have too
LEVEL_TOLERANCE = 1.05  # a level at 4.005 serves for 4, and spares reading 16 times the pixels
MAX_DAMAGED_TILES = 100
_BLOCK_PX = 2560  # the side of the most that is read at once, even from a slide with no pyramid
_COPY_AGAIN = "Copy or scan the slide again."


def is_slide(path: Path) -> bool:
    suffix = path.suffix.lower()
    return suffix in SUFFIXES or (
        suffix in SHARED_SUFFIXES and openslide.OpenSlide.detect_format(path) is not None
    )


def slides_among(files: Sequence[Path]) -> list[Path]:
    """Of a folder's files. A TIFF that is no slide stays, to be reported, and a DICOM series counts once."""
    kept, series = [], set()
    for path in files:
        if path.suffix.lower() == ".dcm" and is_slide(path):
            import pydicom

            uid = pydicom.dcmread(path, specific_tags=["SeriesInstanceUID"]).get("SeriesInstanceUID")
            kept += [path] * (uid not in series)
            series.add(uid)
        elif path.suffix.lower() in (*SUFFIXES, ".tif", ".tiff"):
            kept.append(path)
    return kept


@dataclass(frozen=True)
class Slide:
    """Holds no handle, so it can be pickled and can cross a fork. `Reader` opens one."""

    path: Path
    size: tuple[int, int]  # width and height of the scanned area
    corner: tuple[int, int]  # of that area on OpenSlide's canvas
    downsamples: tuple[float, ...]
    stated_mpp: tuple[float, float] | None  # across and down
    given_mpp: float | None  # for a slide that states none that can be right

    @property
    def mpp(self) -> float:
        """Micrometres a pixel. It is never guessed, not even from the objective's power."""
        across, down = self.stated_mpp or (0, 0)
        if LEAST_MPP <= across <= MOST_MPP and math.isclose(across, down, rel_tol=0.03):
            return across
        if self.given_mpp:
            return self.given_mpp
        claim = (
            f"{across:.4g} by {down:.4g} micrometres a pixel, which cannot be right"
            if across
            else "no resolution"
        )
        remedy = (
            "Give the scanner's true value in an `mpp` column, or as `mpp` under `slides` in the site file."
        )
        raise Unreadable(self.path, f"The slide states {claim}.", remedy)

    def level_for(self, step: float) -> int:
        """The coarsest level that is fine enough for pixels `step` times as wide as the slide's own."""
        return max(sum(times <= step * LEVEL_TOLERANCE for times in self.downsamples) - 1, 0)


def _open(path: Path) -> openslide.OpenSlide:
    require_file(path)
    try:
        return openslide.OpenSlide(path)
    except openslide.OpenSlideUnsupportedFormatError:
        remedy = "Give the scanner's own file, whole and with any folder that it came with, or a tiled TIFF."
        raise Unreadable(path, "This is not a slide that OpenSlide can read.", remedy) from None
    except openslide.OpenSlideError as error:
        raise Unreadable(path, f"The slide is damaged ({error}).", _COPY_AGAIN) from None


def open_slide(path: Path, mpp: float | None = None) -> Slide:
    with _open(path) as handle:
        facts, (width, height) = handle.properties, handle.dimensions
        x, y, width, height = (
            int(facts.get(f"openslide.bounds-{key}", default))
            for key, default in (("x", 0), ("y", 0), ("width", width), ("height", height))
        )
        across, down = (float(facts.get(f"openslide.mpp-{axis}", 0)) for axis in "xy")
        stated = (across, down or across) if across else None
        return Slide(path, (width, height), (x, y), tuple(handle.level_downsamples), stated, mpp)


class Reader:
    """An open slide, for one thread at a time."""

    def __init__(self, slide: Slide) -> None:
        self._slide, self._handle = slide, _open(slide.path)
        self._glass = "#" + self._handle.properties.get("openslide.background-color", "FFFFFF")
        self.damaged: set[tuple[int, int, int]] = set()  # the level, column and row of each broken tile
        self.lost: set[tuple[int, int, int, int]] = set()  # boxes that no finer level could fill in

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._handle.close()

    def read(self, left: int, top: int, width: int, height: int, step: float) -> NDArray[np.uint8]:
        """(height, width, 4) on a grid whose pixels are `step` of the slide's own wide.

        What was not scanned, or is lost, has the colour of glass and an alpha of 0.
        """
        level = self._slide.level_for(step)
        side = max(int(_BLOCK_PX * self._slide.downsamples[level] / step), 1)
        pixels = np.empty((height, width, 4), np.uint8)
        for y, x in product(range(0, height, side), range(0, width, side)):
            block = pixels[y : y + side, x : x + side]
            corner = np.add(self._slide.corner, np.multiply((left + x, top + y), step))
            block[:] = np.asarray(self._resized(level, corner, (block.shape[1], block.shape[0]), step))
        return pixels

    def _resized(
        self, level: int, corner: NDArray[np.float64], size: tuple[int, int], step: float
    ) -> Image.Image:
        """With a margin for the filter, so that neighbouring windows agree where they meet."""
        times = self._slide.downsamples[level]
        start, extent = corner / times, np.multiply(size, step / times)
        margin = 0 if step == times else math.ceil(step / times)
        first, last = np.floor(start).astype(int) - margin, np.ceil(start + extent).astype(int) + margin
        picture = self._region(level, *first.tolist(), *(last - first).tolist())
        box = (*(start - first).tolist(), *np.minimum(start - first + extent, last - first).tolist())
        alpha = picture.getchannel("A")
        colours = Image.new("RGB", picture.size, self._glass)
        whole = alpha.getextrema()[0] == 255
        colours.paste(picture, mask=None if whole else alpha)
        colours = colours.resize(size, Image.Resampling.HAMMING, box)
        colours.putalpha(255 if whole else alpha.resize(size, Image.Resampling.HAMMING, box))
        return colours

    def _region(self, level: int, x: int, y: int, width: int, height: int) -> Image.Image:
        """In the level's own pixels. Around a broken tile it is read tile by tile."""
        if picture := self._attempt(level, x, y, width, height):
            return picture
        picture, times = Image.new("RGBA", (width, height)), self._slide.downsamples[level]
        wide, high = (
            int(self._handle.properties.get(f"openslide.level[{level}].tile-{key}", 256))
            for key in ("width", "height")
        )
        for row, column in product(
            range(y // high, -(-(y + height) // high)), range(x // wide, -(-(x + width) // wide))
        ):
            left, top = column * wide, row * high
            tile = self._attempt(level, left, top, wide, high)
            if tile is None:
                self.damaged.add((level, column, row))
                if len(self.damaged) > MAX_DAMAGED_TILES:
                    cause = f"Over {MAX_DAMAGED_TILES} of the slide's tiles are damaged."
                    raise Unreadable(self._slide.path, cause, _COPY_AGAIN)
                if level:
                    tile = self._resized(level - 1, np.array([left, top]) * times, (wide, high), times)
                else:
                    across, down = left - self._slide.corner[0], top - self._slide.corner[1]
                    self.lost.add((across, down, across + wide, down + high))
            if tile:
                picture.paste(tile, (left - x, top - y))
        return picture

    def _attempt(self, level: int, x: int, y: int, width: int, height: int) -> Image.Image | None:
        times = self._slide.downsamples[level]
        try:
            return self._handle.read_region((round(x * times), round(y * times)), level, (width, height))
        except openslide.OpenSlideError:
            self._handle.close()  # after one error a handle fails for good
            self._handle = _open(self._slide.path)
            return None
