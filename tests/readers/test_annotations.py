import json

import numpy as np
import pytest
from skimage.draw import disk, polygon2mask

from tests.readers.samples import voc, write_picture
from thyrofed.readers import Unreadable
from thyrofed.readers.annotations import read_annotation

SIZE, BOX = (240, 192), (60, 48, 120, 96)
CORNERS = [[60, 48], [120, 48], [120, 96], [60, 96]]


def labelme(kind, points):
    shapes = [{"label": "结节", "shape_type": kind, "points": points}]
    return json.dumps({"shapes": shapes, "imageWidth": 240, "imageHeight": 192}, ensure_ascii=False)


def ddti(*svgs):
    marks = (f"<mark><image>{number}</image><svg>{svg}</svg></mark>" for number, svg in enumerate(svgs, 1))
    return f"<case>{''.join(marks)}</case>"


def svg(points, kind="freehand"):
    return json.dumps([{"points": [{"x": x, "y": y} for x, y in points], "regionType": kind}])


@pytest.fixture
def boxes(tmp_path):
    def read(name, text, encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return [nodule.box for nodule in read_annotation(tmp_path / name, SIZE, tmp_path / "7_2.jpg")]

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gbk", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.xml", voc(BOX)),
        ("a.XML", voc(("60,0", "48.0", 120, 96), size=(0, 0))),
        ("a.txt", "0 0.375 0.375 0.25 0.25\r\n\r\n"),
        ("a.txt", "17 0.375 0.375 0.25 0.25"),  # the class's number means nothing
        ("a.txt", "0 0.25 0.25 0.5 0.25 0.5 0.5"),
        ("a.json", labelme("rectangle", [[120, 96], [60, 48]])),
        ("a.json", labelme("polygon", CORNERS)),
        ("7.xml", ddti("[{broken", svg(CORNERS))),
    ],
)
def test_every_format_gives_the_same_box(boxes, name, text, encoding):
    assert boxes(name, text, encoding) == [BOX]


def test_a_tiny_overshoot_is_clipped(boxes):
    assert boxes("a.txt", "0 0.7502 0.5 0.5004 0.5") == [(pytest.approx(120), 48, 240, 144)]


def test_a_circle(boxes):
    assert boxes("a.json", labelme("circle", [[100, 100], [106, 108]])) == [(90, 90, 110, 110)]


@pytest.mark.parametrize(
    ("name", "text"), [("a.txt", ""), ("7.xml", ddti("", "")), ("7.xml", ddti("", svg(CORNERS[:2], "arrow")))]
)
def test_no_nodule(boxes, name, text):
    assert boxes(name, text) == []


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.json", labelme("linestrip", CORNERS), "linestrip"),
        ("a.json", "[1]", "not LabelMe"),
        ("a.xml", voc(BOX, size=(480, 384)), "drawn on 480 x 384"),
        ("a.xml", voc((60, 48, 60, 96)), "no area"),
        ("a.xml", voc((60, 48, "nan", 96)), "no area"),
        ("a.xml", voc(BOX)[:-9], "damaged"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY b "c">]><annotation>&b;</annotation>', "damaged"),
        ("a.txt", "0 90 72 60 48", "outside the image"),
        ("7.xml", ddti("", svg(CORNERS)[:40]), "cut off"),
        ("a.roi", "x", "no known kind"),
    ],
)
def test_wrong_annotations_name_their_cause(boxes, name, text, cause):
    with pytest.raises(Unreadable, match=cause):
        boxes(name, text)


@pytest.mark.parametrize(
    ("name", "value", "kind"),
    [("m.jpg", 255, "u1"), ("m.png", 1, "u1"), ("m.png", 1, "?"), ("m.png", 256, "u2")],
)
def test_masks_keep_a_small_nodules_area(tmp_path, name, value, kind):
    mask = np.zeros(SIZE[::-1], kind)
    mask[disk((70, 100), 9)] = value
    (nodule,) = read_annotation(write_picture(tmp_path / name, mask, quality=60), SIZE)
    assert nodule.box == (92, 62, 109, 79)
    assert np.array_equal(polygon2mask(mask.shape, nodule.outline[:, ::-1] - 0.5), mask > 0)


@pytest.mark.parametrize(("name", "values"), [("m.jpg", (128, 255)), ("m.png", (1, 2))])
def test_a_mask_of_several_classes_is_refused(tmp_path, name, values):
    mask = np.zeros(SIZE[::-1], "u1")
    mask[20:60, 20:60], mask[100:140, 100:140] = values
    with pytest.raises(Unreadable, match="more than two classes"):
        read_annotation(write_picture(tmp_path / name, mask), SIZE)


def test_a_red_mask_with_two_nodules(tmp_path):
    mask = np.zeros((192, 240, 3), "u1")
    mask[20:60, 20:60, 0] = mask[100:140, 100:150, 0] = 128
    nodules = read_annotation(write_picture(tmp_path / "m.png", mask), SIZE)
    assert [nodule.box for nodule in nodules] == [(20, 20, 60, 60), (100, 100, 150, 140)]
