import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from thyrofed.cases import Nodule, Scan
from thyrofed.systems.classifier.crops import pictures_of
from thyrofed.systems.classifier.settings import Options


def test_the_largest_nodule_is_centred_and_keeps_its_shape():
    pixels = np.zeros((200, 300), np.uint8)
    pixels[2:82, 250:290] = 255
    nodules = (Nodule((10, 10, 40, 40)), Nodule((250, 2, 290, 82)))
    pictures = pictures_of([[Scan(pixels, nodules=nodules), Scan(pixels)]], Options(size=100, margin=0.25))
    (picture,) = pictures.pixels
    down, across = np.nonzero(picture > 127)
    assert (np.ptp(across) + 1, np.ptp(down) + 1) == (40, 80)
    assert down.mean() == across.mean() == (len(picture) - 1) / 2
    assert pictures.radii[0] == pytest.approx([0.4, 0.8])


def test_a_whole_picture_does_not_show_whether_it_has_an_annotation():
    pixels = np.random.default_rng(0).integers(256, size=(50, 70), dtype=np.uint8)
    scans = [[Scan(pixels)], [Scan(pixels, nodules=(Nodule((5, 5, 20, 30)),))]]
    pictures = pictures_of(scans, Options(input="image", pooling="global"))
    assert np.array_equal(*pictures.pixels)
    assert np.array_equal(*pictures.radii)


@given(st.tuples(*[st.floats(-1e6, 1e6)] * 4), st.integers(1, 40), st.integers(1, 40))
def test_no_box_raises_since_an_error_would_tell_of_a_protected_patient(box, height, width):
    scan = Scan(np.ones((height, width), np.uint8), nodules=(Nodule(box),))
    pictures = pictures_of([[scan]], Options(size=32))
    assert 0 < pictures.radii.min() <= pictures.radii.max() <= 1
