import numpy as np
import pytest

from tests.readers.samples import screen, write_picture
from thyrofed.readers import Unreadable, screens
from thyrofed.readers.screens import grey, read_picture

GREY = screen()


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("a.png", GREY),
        ("a.bmp", np.dstack([GREY] * 3)),
        ("a.tif", GREY.astype("u2") * 257),
        ("deep.png", GREY.astype("u2") * 16),
        ("alpha.png", np.dstack([np.where(GREY, GREY, 200)] * 3 + [np.where(GREY, 255, 0)]).astype("u1")),
    ],
)
def test_every_format_gives_the_same_pixels(tmp_path, name, pixels):
    assert np.array_equal(grey(read_picture(write_picture(tmp_path / name, pixels)).frames[0]), GREY)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.bmp"])
def test_a_cut_off_picture_is_refused(tmp_path, name):
    path = write_picture(tmp_path / name, GREY)
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(Unreadable, match="damaged"):
        read_picture(path)


def test_an_oversized_picture_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(screens, "MAX_PIXELS", 1000)
    with pytest.raises(Unreadable, match="too large"):
        read_picture(write_picture(tmp_path / "a.png", GREY))
