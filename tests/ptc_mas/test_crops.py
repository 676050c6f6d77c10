import numpy as np
import pytest

from thyrofed.cases import Nodule, Scan
from thyrofed.systems.nodules.member import Crops
from thyrofed.systems.ptc_mas.crops import CutBy


def picture(method, width_px, height_px, mm_per_px=None):
    """The middle of the crop of a white nodule in grey tissue."""
    pixels = np.full((200, 300), 100, np.uint8)
    pixels[50 : 50 + height_px, 60 : 60 + width_px] = 255
    pair = Scan(pixels, mm_per_px), Nodule((60, 50, 60 + width_px, 50 + height_px))
    pictures = Crops(100, CutBy(method, 0, 20 if mm_per_px else 200, bool(mm_per_px))).of([[pair]])
    middle = pictures.pixels[0, 14:-14, 14:-14]
    extent = [(middle > 170).any(axis).sum() for axis in (0, 1)]
    assert pictures.radii[0] * 100 == pytest.approx(extent, abs=1)
    return middle, extent


def test_method_one_loses_the_shape_and_two_the_size():
    assert picture("I", 80, 40)[1] == [100, 100]
    for width_px in (40, 80):
        middle, extent = picture("II", width_px, width_px // 2)
        assert (extent, middle[0, 0]) == ([100, 50], 100)


def test_method_three_keeps_millimetres_across_scanners_and_pads_with_zeros():
    for mm_per_px, width_px in ((0.1, 80), (0.2, 40)):
        middle, extent = picture("III", width_px, width_px // 2, mm_per_px)
        assert extent == [40, 20]
        assert not middle[:38].any()
    assert picture("III", 40, 20)[1] == [20, 10]  # in pixels


def test_the_finest_scale_that_a_table_may_state_is_cut_in_little_memory():
    pair = Scan(np.full((600, 800), 255, np.uint8), 0.002), Nodule((0, 0, 800, 600))
    pictures = Crops(250, CutBy("III", 0, 100, True)).of([[pair]])  # a square of 50,000 pixels
    assert pictures.pixels.sum() / 255 == pytest.approx(4 * 3, rel=0.1)
