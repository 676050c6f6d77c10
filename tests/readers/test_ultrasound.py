import contextlib
import json
from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.readers.samples import dicom, region, save, screen, tissue, voc, write_picture
from thyrofed.parallel import in_parallel
from thyrofed.readers import Unreadable
from thyrofed.readers.screens import Pane, Screen
from thyrofed.readers.ultrasound import cut_screen, read_ultrasound


def test_the_burned_in_name_changes_nothing(tmp_path):
    for name in ("DOE", "SMITH-GONZALEZ, MARIA"):
        (scan,) = read_ultrasound(write_picture(tmp_path / "a.png", screen(name=name))).scans
        assert np.array_equal(scan.pixels, tissue())


def test_each_pane_has_its_own_scale_and_nodules(tmp_path):
    panes = [region((40, 32, 120, 152)), region((120, 32, 200, 152), cm=(0.02, 0.02))]
    (tmp_path / "a.xml").write_text(voc((130, 50, 150, 80)))
    left, right = read_ultrasound(
        save(dicom(screen(), regions=panes), tmp_path / "a"), tmp_path / "a.xml"
    ).scans
    assert (left.mm_per_px, left.nodules) == (0.1, ())
    assert (right.mm_per_px, right.nodules[0].box) == (0.2, (10, 18, 30, 48))


def test_pixels_are_made_square(tmp_path):
    (tmp_path / "a.xml").write_text(voc((50, 42, 70, 52)))
    path = save(dicom(screen(), regions=[region(cm=(0.01, 0.02))]), tmp_path / "a")
    (scan,) = read_ultrasound(path, tmp_path / "a.xml").scans
    assert (scan.pixels.shape, scan.mm_per_px, scan.nodules[0].box) == ((240, 160), 0.1, (10, 20, 30, 40))


def test_labelme_points_refer_to_the_rotated_view(tmp_path):
    upright = screen()
    upright[60:80, 100:130] = 250
    exif = Image.Exif()
    exif[0x0112] = 6
    write_picture(tmp_path / "a.jpg", np.rot90(upright), exif=exif, quality=95)
    shapes = [{"shape_type": "rectangle", "points": [[100, 60], [130, 80]]}]
    (tmp_path / "a.json").write_text(json.dumps({"shapes": shapes, "imageWidth": 240, "imageHeight": 192}))
    (scan,) = read_ultrasound(tmp_path / "a.jpg", tmp_path / "a.json").scans
    x0, y0, x1, y1 = map(int, scan.nodules[0].box)
    assert scan.pixels[y0:y1, x0:x1].min() > 230


def test_an_annotation_never_changes_the_pixels(tmp_path):
    image = write_picture(tmp_path / "a.png", screen())
    for text, nodules, notes in (
        (voc((30, 40, 90, 90)), 1, 0),
        (voc((0, 0, 30, 30)), 0, 1),
        ("<broken", 0, 1),
    ):
        (tmp_path / "a.xml").write_text(text)
        reading = read_ultrasound(image, tmp_path / "a.xml")
        assert np.array_equal(reading.scans[0].pixels, tissue())
        assert (len(reading.scans[0].nodules), len(reading.notes)) == (nodules, notes)


@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from([1, 3]), st.integers(1, 256))
def test_any_small_picture_is_read_or_refused(height, width, channels, levels):
    pixels = np.random.default_rng(0).integers(0, levels, (height, width, 3), "u1")
    frame = pixels if channels == 3 else pixels[..., 0]
    with contextlib.suppress(Unreadable):
        reading = cut_screen(
            Screen((frame,), frame.shape, (Pane((0, 0, width, height)),)), Path(), None, None
        )
        assert 0 < reading.scans[0].pixels.size <= height * width


def test_parallel_results_keep_their_order():
    assert list(in_parallel(str, range(200))) == list(map(str, range(200)))
