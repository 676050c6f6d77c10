import numpy as np
import pytest
from PIL import Image, ImageDraw

from tests.readers.samples import AREA, screen, tissue, write_picture
from thyrofed.readers.annotations import read_annotation
from thyrofed.readers.scan_area import find_scan_area
from thyrofed.readers.ultrasound import read_ultrasound


def area_of(pixels):
    return find_scan_area(pixels, (0, 0, *pixels.shape[::-1]))


@pytest.mark.parametrize("background", [0, 16, 60, 255])
@pytest.mark.parametrize("suffix", ["png", "jpg"])
@pytest.mark.parametrize("scale", [1, 4])
def test_the_margins_go(tmp_path, background, suffix, scale):
    pixels = np.kron(screen(background=background), np.ones((scale, scale), "u1"))
    (area,) = read_ultrasound(write_picture(tmp_path / f"a.{suffix}", pixels, quality=85)).areas
    assert np.divide(area, scale) == pytest.approx(AREA, abs=3)


def test_a_title_bar_that_touches_the_tissue_goes():
    pixels = screen()
    pixels[:30][pixels[:30] == 0] = 70
    pixels[30:32] = 70
    assert area_of(pixels).box == pytest.approx(AREA, abs=2)


def test_an_image_that_is_all_tissue_stays_whole():
    pixels = tissue(height=151, width=203)
    assert np.array_equal(area_of(pixels).cut(pixels), pixels)


def test_tissue_beyond_a_black_cyst_stays():
    pixels = screen()
    pixels[70:115, 40:200] = 0
    assert area_of(pixels).box == AREA


def test_writing_in_the_corner_beside_a_fan_is_blanked():
    fan = Image.new("1", (320, 240))
    ImageDraw.Draw(fan).pieslice((-40, -180, 360, 220), 50, 130, fill=1)
    clean = tissue(height=240, width=320) * np.asarray(fan)
    named = Image.fromarray(clean.copy())
    ImageDraw.Draw(named).text((40, 30), "DOE, JANE", 255)
    named = np.asarray(named)
    assert np.array_equal(area_of(named).cut(named), area_of(clean).cut(clean))
    assert area_of(named).cut(named).sum() > 0.97 * clean.sum()


def test_a_screen_of_writing_has_no_scan_area():
    pixels = screen()
    pixels[32:152, 40:200] = 0
    assert area_of(pixels) is None


def test_real_diagnoses_are_cut_off_and_real_nodules_are_not(real_data):
    for name in ("396_1.jpg", "342_1.jpg"):
        ((x0, _, x1, y1),) = read_ultrasound(real_data / "ultrasound/ddti" / name).areas
        assert (x0 > 40, x1 < 500, 300 < y1 < 320) == (True, True, True)
    folder = real_data / "ultrasound/tn5000"
    for image in sorted(folder.glob("JPEGImages/*.jpg"))[::40]:
        (area,) = read_ultrasound(image).areas
        for nodule in read_annotation(folder / "Annotations" / f"{image.stem}.xml"):
            assert (np.subtract(nodule.box, area) * (1, 1, -1, -1) > -8).all(), image
