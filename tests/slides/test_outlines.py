import json
import math

import pytest
from shapely.geometry import MultiPolygon, box, mapping

from thyrofed.readers import Unreadable
from thyrofed.readers.slides.outlines import is_drawing, read_drawing


def asap(path, squares, groups=()):
    items = "".join(
        f'<Annotation Type="Polygon" PartOfGroup="{group}"><Coordinates>'
        + "".join(
            f'<Coordinate Order="{order}" X="{x},5" Y="{y},5"/>'
            for order, (x, y) in ((0, (low, low)), (2, (high, high)), (1, (high, low)), (3, (low, high)))
        )
        + "</Coordinates></Annotation>"
        for group, low, high in squares
    )
    nesting = "".join(f'<Group Name="{name}" PartOfGroup="{parent}"/>' for name, parent in groups)
    path.write_text(
        f"<ASAP_Annotations><Annotations>{items}</Annotations>"
        f"<AnnotationGroups>{nesting}</AnnotationGroups></ASAP_Annotations>"
    )
    return read_drawing(path)


def qupath(path, *features, encoding="utf-8"):
    content = [
        {"type": "Feature", "geometry": mapping(shape), "properties": about} for shape, about in features
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": content}), encoding)
    return read_drawing(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_qupath_holes_parts_and_classes(tmp_path, encoding):
    holed = MultiPolygon([box(0, 0, 10, 10) - box(2, 2, 6, 6), box(20, 0, 25, 5)])
    drawing = qupath(
        tmp_path / "a.json",
        (holed, {"classification": {"name": "Tumor: Positive"}}),
        (box(20, 0, 22, 5), {"classification": {"names": ["Stroma"]}}),
        (box(-9, -9, 99, 99), {"classification": {"name": "Region*"}}),
        (box(50, 50, 60, 60), {"objectType": "cell"}),
        (box(0, 0, 9, 9).exterior.centroid, {}),
        encoding=encoding,
    )
    assert is_drawing(tmp_path / "a.json")
    assert drawing.lesion({}).area == 100 - 16 + 25 - 10


@pytest.mark.parametrize("order", [1, -1])
def test_asap_exclusions_nested_groups_and_decimal_commas(tmp_path, order):
    squares = [("left lobe", 0, 100), ("vessel", 20, 60), ("Tumor", 30, 40)][::order]
    lesion = asap(tmp_path / "a.xml", squares, [("left lobe", "Tumor"), ("vessel", "_2")]).lesion({})
    assert lesion.area == 100**2 - 40**2 + 10**2
    assert lesion.bounds == (0.5, 0.5, 100.5, 100.5)


def test_a_group_of_unknown_meaning_is_never_painted(tmp_path):
    drawing = asap(tmp_path / "a.xml", [("None", 0, 10), ("Kapsel", 5, 20)], [("Kapsel", "Kapsel")])
    with pytest.raises(Unreadable, match=r"a\.xml.*'Kapsel'.*groups"):
        drawing.lesion({})
    areas = [drawing.lesion({"kapsel": role}).area for role in ("lesion", "exclusion", "ignore")]
    assert areas == [300, 75, 100]


def test_imagescope_ellipses_negative_pen_and_rulers(tmp_path):
    def region(kind, negative, *points):
        vertices = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in points)
        return f'<Region Type="{kind}" NegativeROA="{negative}"><Vertices>{vertices}</Vertices></Region>'

    regions = region(2, 0, (0, 0), (200, 100)) + region(4, 0, (0, 0), (900, 900))
    regions += region(0, 1, (90, 40), (110, 60), (110, 40), (90, 60))  # it crosses itself
    (tmp_path / "a.xml").write_text(f'<Annotations><Annotation Name="">{regions}</Annotation></Annotations>')
    assert read_drawing(tmp_path / "a.xml").lesion({}).area == pytest.approx(math.pi * 5000 - 200, rel=1e-3)


@pytest.mark.parametrize(
    "text",
    [
        '{"type": "Feat',
        "<Annotations><Annot",
        "[1]",
        '{"type": "Polygon", "coordinates": [[[0, 0]]]}',
        "<a/>",
    ],
)
def test_a_broken_annotation_is_named(tmp_path, text):
    (tmp_path / "a.xml").write_text(text)
    with pytest.raises(Unreadable, match=r"a\.xml.*Save it again"):
        read_drawing(tmp_path / "a.xml")


@pytest.mark.parametrize(
    ("name", "count", "areas"),
    [
        ("tumor_084.xml", 54, [25_140_464.5]),
        ("qupath05.geojson", 3, [51_687.5, 71_159.0, 46_151.5]),
        ("holed.geojson", 1, [7_827_735.3]),
        ("TCGA-EJ-5518-01Z-00-DX1.xml", 4, [29_046_449.6]),
    ],
)
def test_real_annotations(real_data, name, count, areas):
    drawing = read_drawing(real_data / "slides" / "annotations" / name)
    assert len(drawing.outlines) == count
    assert [outline.shape.area for outline in drawing.outlines[: len(areas)]] == pytest.approx(areas, abs=0.1)
    assert drawing.lesion({}).area >= sum(areas) - 1
