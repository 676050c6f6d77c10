"""Outlines drawn on slides in ASAP, QuPath and ImageScope, and the lesion that they describe."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from defusedxml import ElementTree
from shapely import affinity
from shapely.geometry import MultiPolygon, Polygon, shape
from shapely.geometry.base import BaseGeometry

from thyrofed.readers import Unreadable, require_file
from thyrofed.readers.cells import plain
from thyrofed.readers.slides.cells import Origin, Role
from thyrofed.readers.text import read_text

SUFFIXES = (".geojson", ".xml", ".json")
_NAMES: dict[Role, str] = {
    # _0, _1 and _2 are CAMELYON's groups.
    "lesion": "lesion|tumor|tumour|carcinoma|cancer|malignant|metastases|positive|ptc|tal|tfcn|_0|_1",
    "exclusion": "exclusion|exclude|normal|benign|negative|non-tumor|non-tumour|stroma|necrosis|_2",
    "ignore": "roi|region*|ignore*|tissue",
}
ROLES: dict[str, Role] = {name: role for role, names in _NAMES.items() for name in names.split("|")}


@dataclass(frozen=True)
class Outline:
    shape: BaseGeometry  # as drawn, so it may cross itself
    groups: tuple[str, ...] = ()  # its own group or class, then those that hold that one
    negative: bool = False  # drawn with ImageScope's negative pen

    def role(self, roles: Mapping[str, Role]) -> Role | None:
        """The site's `roles` come before the usual names. An outline in no group is a lesion."""
        if self.negative:
            return "exclusion"
        for group in map(plain, self.groups):
            if role := roles.get(group) or ROLES.get(group):
                return role
        return None if self.groups else "lesion"


@dataclass(frozen=True)
class Drawing:
    path: Path
    tool: str
    outlines: tuple[Outline, ...]

    @property
    def origin(self) -> Origin:
        return "bounds" if self.tool == "QuPath" else "canvas"

    def lesion(self, roles: Mapping[str, Role]) -> MultiPolygon:
        """Lesions less exclusions, in whatever order they were drawn. An island inside an exclusion stays."""
        shapes: dict[Role, list[BaseGeometry]] = {role: [] for role in _NAMES}
        for outline in self.outlines:
            if (role := outline.role(roles)) is None:
                group = outline.groups[0]
                remedy = (
                    "Say under `slides` in the site file whether it is a lesion, an exclusion or to ignore, "
                    f"as in `groups: {{'{group}': lesion}}`."
                )
                raise Unreadable(
                    self.path, f"The annotation has a group '{group}' of unknown meaning.", remedy
                )
            shapes[role].append(polygons_of(shapely.make_valid(outline.shape)))
        exclusions = shapely.STRtree(shapes["exclusion"])
        parts = []
        for part in shapes["lesion"]:
            near = exclusions.geometries[exclusions.query(part)]
            parts.append(part - shapely.union_all(near[~shapely.contains_properly(near, part)]))
        return polygons_of(shapely.union_all(parts))


def polygons_of(geometry: BaseGeometry) -> MultiPolygon:
    parts = shapely.get_parts(shapely.get_parts(geometry))
    return MultiPolygon([part for part in parts if isinstance(part, Polygon) and not part.is_empty])


def is_drawing(path: Path) -> bool:
    """Ultrasound annotations share two of the suffixes."""
    if path.suffix.lower() not in SUFFIXES[1:]:
        return path.suffix.lower() == ".geojson"
    start = b""
    with suppress(OSError), path.open("rb") as file:
        start = file.read(4096).replace(b"\0", b"")
    return any(
        sign in start for sign in (b"<ASAP_Annotations", b"<Annotations", b'"Feature', b'"coordinates"')
    )


def drawing_beside(slide: Path) -> Path | None:
    return next(
        (path for path in map(slide.with_suffix, SUFFIXES) if path.is_file() and is_drawing(path)), None
    )


def read_drawing(path: Path) -> Drawing:
    require_file(path, 256)
    remedy = "Save it again from ASAP or ImageScope as XML, or from QuPath as GeoJSON."
    try:
        text = read_text(path).lstrip()
        if not text.startswith("<"):
            drawing = Drawing(path, "QuPath", tuple(_qupath(json.loads(text))))
        elif (root := ElementTree.fromstring(text)).tag == "ASAP_Annotations":
            drawing = Drawing(path, "ASAP", tuple(_asap(root)))
        elif root.tag == "Annotations":
            drawing = Drawing(path, "ImageScope", tuple(_imagescope(root)))
        else:
            raise Unreadable(path, "This is no known kind of slide annotation.", remedy)
        if not np.isfinite(shapely.get_coordinates([outline.shape for outline in drawing.outlines])).all():
            raise ValueError("a coordinate is not a number")
    except (
        *(SyntaxError, ValueError, LookupError, TypeError, AttributeError, RecursionError),
        shapely.errors.ShapelyError,
    ) as error:
        raise Unreadable(path, f"The annotation is damaged or cut off ({error}).", remedy) from None
    return drawing


def _qupath(item: Any) -> Iterator[Outline]:
    if isinstance(item, list) or item["type"] == "FeatureCollection":
        for feature in item if isinstance(item, list) else item["features"]:
            yield from _qupath(feature)
        return
    geometry, about = item.get("geometry", item), item.get("properties") or {}
    if geometry and "Polygon" in geometry["type"] and about.get("objectType", "annotation") == "annotation":
        kind = about.get("classification") or {}
        kind = {"name": kind} if isinstance(kind, str) else kind
        names = kind.get("names") or kind.get("name", "").split(":")  # "Tumor: Positive" derives from Tumor
        groups = [": ".join(name.strip() for name in names[:count]) for count in range(len(names), 0, -1)]
        # A name is free text. Without a class it counts only where it is one of the usual words.
        if not any(groups) and plain(about.get("name") or "") in ROLES:
            groups = [about["name"]]
        yield Outline(shape(geometry), tuple(filter(None, groups)))


def _points(elements: Sequence[Element]) -> list[list[float]]:
    return [[float(point.attrib[axis].replace(",", ".")) for axis in "XY"] for point in elements]


def _asap(root: Element) -> Iterator[Outline]:
    parents = {group.get("Name"): group.get("PartOfGroup") for group in root.iter("Group")}
    for item in root.iter("Annotation"):
        points = _points(sorted(item.iter("Coordinate"), key=lambda point: int(point.get("Order", 0))))
        groups: list[str] = []
        group = item.get("PartOfGroup")
        while group and group != "None" and group not in groups:
            groups.append(group)
            group = parents.get(group)
        if item.get("Type") in ("Polygon", "Spline", "Rectangle") and len(points) > 2:
            yield Outline(Polygon(points), tuple(groups))


def _imagescope(root: Element) -> Iterator[Outline]:
    for layer in root.iter("Annotation"):
        groups = tuple(filter(None, [layer.get("Name")]))
        for region in layer.iter("Region"):
            points, negative = _points(list(region.iter("Vertex"))), region.get("NegativeROA") == "1"
            if region.get("Type") == "2":  # an ellipse, by two corners of its box
                (x0, y0), (x1, y1) = points
                circle = shapely.Point((x0 + x1) / 2, (y0 + y1) / 2).buffer(1, 32)
                yield Outline(affinity.scale(circle, (x1 - x0) / 2, (y1 - y0) / 2), groups, negative)
            elif len(points) > 2:  # arrows and rulers have two
                yield Outline(Polygon(points), groups, negative)
