"""CT for the eye: montages of numbered slices."""

from collections.abc import Collection, Sequence

import numpy as np
from PIL import Image, ImageDraw

from thyrofed.cases import CtScan

_NECK = (40, 16, 184, 160)  # the part of a slice in which the thyroid lies


def spread(numbers: Sequence[int], most: int) -> list[int]:
    """Evenly, with the first and the last."""
    places = np.linspace(0, len(numbers) - 1, min(most, len(numbers))).round().astype(int)
    return [numbers[place] for place in places]


def montage(scan: CtScan, numbers: Sequence[int], framed: Collection[int], *, columns: int) -> Image.Image:
    """A side view that shows where the `framed` slices lie, then the given slices. Those framed are gold."""
    side = _NECK[2] - _NECK[0]
    tiles = [_side_view(scan, framed, side)]
    for number in numbers:
        tiles.append(Image.fromarray(scan.pixels[number]).crop(_NECK).convert("RGB"))
        pen = ImageDraw.Draw(tiles[-1])
        pen.text(
            (5, 3), str(number), fill="gold" if number in framed else "white", stroke_width=1, stroke_fill=0
        )
        pen.rectangle((0, 0, side - 1, side - 1), outline="gold" if number in framed else "dimgrey")
    sheet = Image.new("RGB", (side * min(columns, len(tiles)), side * -(-len(tiles) // columns)))
    for place, tile in enumerate(tiles):
        sheet.paste(tile, (place % columns * side, place // columns * side))
    return sheet


def overview(scan: CtScan, count: int) -> Image.Image:
    """`count` slices: the marked ones between their two neighbours, or else some of all."""
    everything, marked = range(len(scan.pixels)), scan.thyroid or range(0)
    numbers = (
        [marked.start - 1, *spread(marked, count - 2), marked.stop] if marked else spread(everything, count)
    )
    return montage(scan, [number for number in numbers if number in everything], marked, columns=8)


def _side_view(scan: CtScan, framed: Collection[int], side: int) -> Image.Image:
    """Along the midline with the head up, each slice at its true height."""
    heights_mm = np.linspace(scan.z_mm[-1], 0, side)
    numbers = np.interp(heights_mm, scan.z_mm, np.arange(len(scan.z_mm))).round().astype(int)
    rows = scan.pixels[numbers, :, scan.pixels.shape[2] // 2]
    view = np.array(Image.fromarray(rows).resize((side, side)).convert("RGB"))
    view[np.isin(numbers, list(framed)), 4:10] = (255, 215, 0)
    return Image.fromarray(view)
