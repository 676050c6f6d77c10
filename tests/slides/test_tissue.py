import numpy as np
import pytest
from PIL import Image

from thyrofed.readers.slides.tissue import find_tissue


def picture(glass, tissue):
    pixels = np.full((200, 200, 3), glass) + np.random.default_rng(0).normal(0, 1.5, (200, 200, 3))
    pixels[50:150, 50:150] += np.subtract(tissue, glass)
    return np.dstack([pixels.clip(0, 255), np.full((200, 200), 255)]).astype(np.uint8)


@pytest.mark.parametrize("ink", [(25, 25, 30), (90, 90, 95), (30, 60, 170), (20, 120, 80), (200, 20, 25)])
def test_ink_costs_a_pale_slide_no_tissue(ink):
    pixels = picture((243, 242, 244), (236, 219, 231))
    pixels[10:20, :, :3] = ink  # 5% of the slide
    tissue, found = find_tissue(pixels)
    assert tissue[50:150, 50:150].mean() > 0.98
    assert tissue.sum() <= 100 * 100
    assert found[10:20].all()


@pytest.mark.parametrize("glass", [(244, 244, 244), (245, 240, 225), (222, 232, 243), (0, 0, 0)])
def test_bare_glass_has_no_tissue(glass):
    assert not find_tissue(picture(glass, glass))[0].any()


def test_dark_and_pale_tissue_are_both_kept_where_there_is_no_glass():
    assert find_tissue(picture((230, 195, 215), (80, 45, 175)))[0].all()


def test_a_real_red_pen(real_data):
    tissue, ink = find_tissue(np.asarray(Image.open(real_data / "slides" / "tcga-red-pen.png")))
    assert ink[180:300, 70:120].all()
    assert not (ink & tissue).any()
    assert tissue[120:300, 300:].mean() > 0.95
