import pytest
from PIL import Image, ImageDraw

from tests.readers.samples import tissue
from thyrofed.readers.ultrasound import read_ultrasound


@pytest.mark.parametrize(
    ("lines", "colour", "width", "marked", "b_mode"),
    [
        ([], "white", 1, False, True),
        ([(75, 60, 85, 60), (80, 55, 80, 65)], "white", 1, True, True),
        ([(75, 55, 85, 65), (75, 65, 85, 55)], "white", 1, True, True),
        ([(78, 60, 82, 60)], "white", 5, False, True),  # a calcification
        ([(60, 60, 90, 60)], "yellow", 1, True, True),
        ([(60, 60, 110, 70)], "red", 12, True, False),
    ],
)
def test_marks_and_doppler_colour(tmp_path, lines, colour, width, marked, b_mode):
    image = Image.fromarray(tissue()).convert("RGB")
    for line in lines:
        ImageDraw.Draw(image).line(line, colour, width)
    image.save(tmp_path / "a.jpg", quality=92)
    reading = read_ultrasound(tmp_path / "a.jpg")
    assert (reading.marked, reading.mode is None) == (marked, b_mode)
