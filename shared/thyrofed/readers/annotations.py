"""Nodules from masks, Pascal VOC, YOLO, LabelMe and DDTI's XML, in the pixels of the whole screen.

Class names and numbers are never read as labels: labelling tools renumber them, and they differ between
hospitals. Every shape is a nodule, and its diagnosis comes from the case table.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
from defusedxml import ElementTree
from numpy.typing import ArrayLike
from PIL import ImageOps
from scipy import ndimage

from thyrofed.cases import Nodule
from thyrofed.readers import Unreadable, require_file
from thyrofed.readers.layout import PICTURE_SUFFIXES, ddti_name
from thyrofed.readers.screens import opened_picture
from thyrofed.readers.text import read_text

Size = tuple[int, int]  # width, height

_DRAW_AGAIN = "Save the annotation again from the labelling tool."
_OVERSHOOT = 0.02  # of the image's size: rounding, or a hand that slipped over the edge


def read_annotation(path: Path, size: Size | None = None, image: Path | None = None) -> tuple[Nodule, ...]:
    """Without the image's `size` nothing is checked against it, and YOLO's shapes stay fractions."""
    suffix = path.suffix.lower()
    require_file(path, 64, may_be_empty=suffix == ".txt")  # YOLO's way to say that there is no nodule
    try:
        if suffix in PICTURE_SUFFIXES:
            nodules = list(_mask(path, size))
        elif suffix == ".xml":
            root = ElementTree.fromstring(read_text(path).lstrip())
            nodules = list(_ddti(root, image) if root.tag == "case" else _voc(root, size))
        elif suffix == ".json":
            nodules = list(_labelme(read_text(path), size))
        elif suffix == ".txt":
            nodules = list(_yolo(read_text(path), size or (1, 1)))
        else:
            remedy = "Use a mask image, Pascal VOC or DDTI (.xml), LabelMe (.json) or YOLO (.txt)."
            raise Unreadable(path, "This is no known kind of annotation.", remedy)
        return tuple(_inside(nodule, size) for nodule in nodules) if size else tuple(nodules)
    except _Wrong as error:
        raise Unreadable(path, str(error), _DRAW_AGAIN) from None
    except (
        SyntaxError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
        OSError,
    ) as error:
        raise Unreadable(path, f"The annotation is damaged or cut off ({error}).", _DRAW_AGAIN) from None


class _Wrong(Exception):
    """The file is well formed, and what it says cannot be right."""


def _nodule(points: ArrayLike, *, outlined: bool) -> Nodule:
    """The extremes make the box, so it does not matter from which corner a rectangle was dragged."""
    corners = np.asarray(points, np.float32).reshape(-1, 2)
    (x0, y0), (x1, y1) = corners.min(axis=0).tolist(), corners.max(axis=0).tolist()
    if not (np.isfinite(corners).all() and x0 < x1 and y0 < y1):
        raise _Wrong("A shape has no area.")
    return Nodule((x0, y0, x1, y1), corners if outlined else None)


def _inside(nodule: Nodule, size: Size) -> Nodule:
    corners = np.reshape(nodule.box, (2, 2))
    if (abs(corners / size - 0.5) > 0.5 + _OVERSHOOT).any():
        raise _Wrong(f"A shape lies outside the image, which is {size[0]} x {size[1]} pixels.")
    outlined = nodule.outline is not None
    return _nodule(np.clip(corners if nodule.outline is None else nodule.outline, 0, size), outlined=outlined)


def _check_drawn_size(drawn: tuple[float, float], size: Size | None) -> None:
    if size and all(drawn) and drawn != size:  # some tools write zeros
        raise _Wrong(
            f"It was drawn on {drawn[0]:g} x {drawn[1]:g} pixels, but the image has {size[0]} x {size[1]}."
        )


def _voc(root: Element, size: Size | None) -> Iterator[Nodule]:
    def number(element: Element, name: str, default: str = "") -> float:
        return float((element.findtext(name) or default).replace(",", "."))

    if root.tag != "annotation":
        raise _Wrong(f"This is neither Pascal VOC nor DDTI's XML: it starts with <{root.tag}>.")
    _check_drawn_size((number(root, "size/width", "0"), number(root, "size/height", "0")), size)
    for box in root.iterfind("object/bndbox"):
        yield _nodule([number(box, name) for name in ("xmin", "ymin", "xmax", "ymax")], outlined=False)


def _ddti(root: Element, image: Path | None) -> Iterator[Nodule]:
    marks = root.findall("mark")
    if image and (name := ddti_name(image)):
        marks = [mark for mark in marks if int(mark.findtext("image", "")) == int(name[1])]
    elif image and len(marks) > 1:
        raise _Wrong(
            "It marks several images, and this one's name does not say which it is, as 12_1.jpg would."
        )
    for mark in marks:
        for region in json.loads((mark.findtext("svg") or "").strip() or "[]"):
            if region["regionType"] != "arrow" and len(region["points"]) > 2:  # fewer are a stray click
                yield _nodule([(point["x"], point["y"]) for point in region["points"]], outlined=True)


def _labelme(text: str, size: Size | None) -> Iterator[Nodule]:
    content = json.loads(text)
    if "shapes" not in content:
        raise _Wrong("This is not LabelMe's JSON: it has no 'shapes'.")
    _check_drawn_size((content.get("imageWidth") or 0, content.get("imageHeight") or 0), size)
    for shape in content["shapes"]:
        kind, points = shape.get("shape_type") or "polygon", np.array(shape["points"], float)
        if kind == "circle":  # its centre, and a point on it
            angles = np.linspace(0, 2 * np.pi, 64, endpoint=False)
            points = points[0] + np.hypot(*(points[1] - points[0])) * np.c_[np.cos(angles), np.sin(angles)]
        elif kind not in ("polygon", "rectangle"):
            raise _Wrong(f"A shape of type '{kind}' is not a polygon, rectangle or circle.")
        yield _nodule(points, outlined=kind != "rectangle")


def _yolo(text: str, size: Size) -> Iterator[Nodule]:
    for line in filter(str.strip, text.splitlines()):
        numbers = np.array(line.replace(",", ".").split()[1:], float)
        if len(numbers) in (4, 5):  # a fifth is a detector's confidence
            centre, extent = numbers[:2], numbers[2:4]
            yield _nodule(np.array([centre - extent / 2, centre + extent / 2]) * size, outlined=False)
        elif len(numbers) >= 6 and len(numbers) % 2 == 0:
            yield _nodule(numbers.reshape(-1, 2) * size, outlined=True)
        else:
            raise _Wrong("A line is neither 'class x y width height' nor a class and a polygon's points.")


def _mask(path: Path, size: Size | None) -> Iterator[Nodule]:
    from skimage.measure import find_contours

    with opened_picture(path) as stored:
        lossy = stored.format == "JPEG" or stored.info.get("compression") == "jpeg"
        image = ImageOps.exif_transpose(stored)
        if len(image.getbands()) == 1:  # as stored: 0/1 stays 0/1, and 16 bits are not clipped to 8
            values = np.asarray(image)
        else:
            channels = np.asarray(image.convert("RGBA"))
            values = np.where(channels[..., 3] > 127, channels[..., :3].max(axis=2), 0)
    _check_drawn_size(image.size, size)
    peak = float(values.max())
    inside = values > peak / 2
    # Compression and smoothing leave middle values along the edges only. A second class has an interior.
    middle = (values > (0.15 * peak if lossy else 0)) & (values < (0.75 * peak if lossy else peak))
    if ndimage.minimum_filter(middle, 5).any() or (lossy and 0 < peak < 64):
        remedy = "Save it as a PNG with 0 for the background and one value for nodules."
        raise Unreadable(
            path, "The mask has more than two classes, or lost them to JPEG compression.", remedy
        )
    if inside[[0, -1]].mean() > 0.9 and inside[:, [0, -1]].mean() > 0.9:
        raise Unreadable(path, "The mask covers the image's whole rim.", "Draw nodules light on black.")
    patches, _ = ndimage.label(inside, np.ones((3, 3)))
    for number, (rows, columns) in enumerate(ndimage.find_objects(patches), 1):
        patch = patches[rows, columns] == number
        if patch.sum() >= 16:  # anything smaller is a speck
            contour = max(find_contours(np.pad(patch, 1), 0.5, fully_connected="high"), key=len)
            yield _nodule(contour[:-1, ::-1] + (columns.start - 0.5, rows.start - 0.5), outlined=True)
