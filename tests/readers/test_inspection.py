import json

import pytest
from PIL import Image

from tests.readers.samples import AREA, dicom, region, save, screen, voc, write_picture


def test_an_image(thyrofed, tmp_path):
    path = save(dicom(screen(), regions=[region()]), tmp_path / "a.dcm")
    (tmp_path / "a.xml").write_text(voc((60, 50, 90, 80)))
    facts = json.loads(thyrofed("inspect", path, "--json", "--png", tmp_path / "out.png").out)
    assert (facts["kind"], facts["shape"], facts["mm_per_px"]) == ("ultrasound", [192, 240], 0.1)
    assert (facts["scan_area"], facts["nodules"][0]["box"]) == (list(AREA), [60, 50, 90, 80])
    assert facts["mean"] == [pytest.approx(screen().mean(), abs=0.001)]
    with Image.open(tmp_path / "out.png") as picture:
        assert picture.width > 240 + 160


@pytest.mark.parametrize(
    ("name", "text", "kind", "shape"),
    [
        ("a.xml", voc((1, 2, 3, 4)), "annotation", [1]),
        ("a.txt", "0 0.5 0.5 0.2 0.2\n1 0.1 0.1 0.1 0.1\n", "annotation", [2]),
        ("a.txt", "patient\tmalignant\np1\tyes\n", "table", [1, 2]),
    ],
)
def test_other_kinds(thyrofed, tmp_path, name, text, kind, shape):
    (tmp_path / name).write_text(text)
    facts = json.loads(thyrofed("inspect", tmp_path / name, "--json").out)
    assert (facts["kind"], facts["shape"]) == (kind, shape)
    assert kind in thyrofed("inspect", tmp_path / name).out


def test_wrong_input(thyrofed, tmp_path):
    image = write_picture(tmp_path / "a.png", screen())
    before = image.read_bytes()
    for arguments in ([tmp_path], [tmp_path / "gone.png"], [image, "--png", image]):
        assert thyrofed("inspect", *arguments).status == 2
    assert image.read_bytes() == before
