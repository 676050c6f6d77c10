"""The whole picture that a scanner saved, margins and all, from JPEG, PNG, BMP or TIFF."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from thyrofed.readers import Unreadable

Box = tuple[int, int, int, int]  # x0, y0, x1, y1, with the far edges exclusive
Pixels = NDArray[np.uint8]

MAX_FRAMES = 8  # of one loop. Neighbouring frames add little, and a loop can hold gigabytes.
MAX_PIXELS = 40_000_000


@dataclass(frozen=True)
class Pane:
    """A part of the screen that the scanner declares to be a picture of tissue."""

    box: Box
    mm_per_px: tuple[float, float] | None = None  # across, down


@dataclass(frozen=True)
class Screen:
    frames: tuple[Pixels, ...]  # (height, width) or (height, width, 3); at most MAX_FRAMES, from the first on
    shape: tuple[int, ...]  # as stored
    panes: tuple[Pane, ...]
    mode: str | None = None  # what the header says it is, if not B-mode
    notes: tuple[str, ...] = ()


def chosen_frames(count: int) -> list[int]:
    return [int(index) for index in np.linspace(0, count - 1, min(count, MAX_FRAMES)).round()]


def check_size(path: Path, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        cause = f"At {width} x {height} pixels, this is too large for an ultrasound image."
        raise Unreadable(path, cause, "Export it at the scanner's own size.")


def grey(frame: Pixels) -> Pixels:
    return frame if frame.ndim == 2 else np.asarray(Image.fromarray(frame).convert("L"))


def chroma(frame: Pixels) -> Pixels:
    """How far each pixel of a colour frame is from grey, 0 to 255."""
    red, green, blue = (frame[..., channel] for channel in range(3))
    spread: Pixels = np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue)
    return spread


def to_8_bits(values: NDArray[Any], bits: int) -> Pixels:
    """Scales, where a cast would wrap or clip. 12-bit data in 16-bit files would otherwise be near black."""
    peak = float(values.max())
    if values.dtype.kind == "f" and peak <= 1:
        return np.asarray((values.clip(0) * 255).round(), np.uint8)
    if int(peak).bit_length() <= bits - 4:
        bits = max(int(peak).bit_length(), 8)
    return (values.clip(0).astype(np.uint32) >> max(bits - 8, 0)).astype(np.uint8)


@contextmanager
def opened_picture(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path, formats=["JPEG", "PNG", "BMP", "TIFF"]) as image:
            check_size(path, *image.size)
            yield image
    except UnidentifiedImageError:
        cause = "This is not a DICOM, JPEG, PNG, BMP or TIFF image."
        raise Unreadable(path, cause, "Export it in one of those formats.") from None
    except Unreadable:
        raise
    except Exception as error:  # Pillow's decoders raise many kinds
        raise Unreadable(path, f"The image is damaged ({error}).", "Copy or export it again.") from None


def read_picture(path: Path) -> Screen:
    with opened_picture(path) as image:
        count = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
        frames = []
        for index in chosen_frames(count):
            image.seek(index)
            check_size(path, *image.size)
            frames.append(_pixels(ImageOps.exif_transpose(image)))  # as viewers and labelling tools show it
    first = frames[0]
    frames = [frame for frame in frames if frame.shape == first.shape]  # a TIFF may end in a thumbnail
    shape = (count, *first.shape) if len(frames) > 1 else first.shape
    return Screen(tuple(frames), shape, (Pane((0, 0, first.shape[1], first.shape[0])),))


def _pixels(image: Image.Image) -> Pixels:
    if image.mode.startswith(("I", "F")):
        return to_8_bits(np.asarray(image), 16)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return np.asarray(image if image.mode in ("L", "RGB") else image.convert("RGB"))
