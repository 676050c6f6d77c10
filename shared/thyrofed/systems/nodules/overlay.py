"""The picture that `predict` writes: the scan area with what was found. It never leaves the site."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from thyrofed.cases import Scan
from thyrofed.png import as_png
from thyrofed.systems.nodules.found import Finding

WIDTH_PX = 640
CAPTION_PX = 30
SUREST, OTHER, OUTLINE = (255, 200, 40), (120, 190, 255), (80, 230, 140)


def overlay(scan: Scan, caption: str) -> bytes:
    """The findings' boxes with their confidences, and their outlines where they have any."""
    zoom = WIDTH_PX / max(scan.pixels.shape)
    width, height = (max(round(px * zoom), 1) for px in scan.pixels.shape[::-1])
    picture = Image.fromarray(scan.pixels).resize((width, height), Image.Resampling.BICUBIC).convert("RGB")
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(14)
    for place, finding in reversed(list(enumerate(scan.nodules))):
        assert isinstance(finding, Finding)
        colour, box = OTHER if place else SUREST, np.multiply(finding.box, zoom).tolist()
        pen.rectangle(box, outline=colour, width=2)
        if finding.outline is not None:
            pen.polygon((finding.outline * zoom).ravel().tolist(), outline=OUTLINE, width=2)
        corner = (box[0] + 2, max(box[1] - 18, 2))
        pen.text(corner, f"{finding.confidence:.2f}", colour, font, stroke_width=2, stroke_fill=(0, 0, 0))
    return captioned(picture, caption)


def captioned(picture: Image.Image, caption: str) -> bytes:
    """A PNG with a line of text under the picture."""
    page = Image.new("RGB", (max(picture.width, WIDTH_PX), picture.height + CAPTION_PX))
    page.paste(picture, ((page.width - picture.width) // 2, 0))
    ImageDraw.Draw(page).text((8, picture.height + 6), caption, (255, 255, 255), ImageFont.load_default(15))
    return as_png(page)
