import numpy as np

from tests.ct.samples import body, write
from thyrofed.readers.ct import read_volume
from thyrofed.readers.ct.neck import SKIN_ROW, neck_of, windowed


def test_the_window():
    assert windowed(np.array([-3000, -140, 60, 260, 32767], np.int16)).tolist() == [0, 0, 128, 255, 255]


def test_the_body_is_placed_alike_whatever_the_field_of_view_and_the_cables(tmp_path):
    hu = np.where(body() == 700, 700, np.where(body() > -1000, 60, -1000))
    other = np.pad(hu.repeat(2, axis=2), ((0, 0), (9, 0), (0, 30)), constant_values=-1000)
    other[:, 2, 20:60] = 900
    plain = neck_of(read_volume(write(tmp_path / "a", hu))).pixels
    moved = neck_of(read_volume(write(tmp_path / "b", other, PixelSpacing=[4, 2]))).pixels
    for pixels in (plain, moved):
        rows, columns = np.nonzero(pixels[0] > 64)
        assert (rows.min(), rows.max() + 1) == (SKIN_ROW, SKIN_ROW + 80)
        assert abs(columns.min() - (112 - 48)) <= 1
        assert np.nonzero(pixels[0] > 250)[1].max() < 112  # the patient's right stays on the picture's left
