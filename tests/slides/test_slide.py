import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from PIL import Image

from tests.slide_damage import break_tiles
from thyrofed.readers import Unreadable
from thyrofed.readers.slides import slide as slides
from thyrofed.readers.slides.slide import Reader, open_slide
from thyrofed.readers.slides.specimen import look_over
from thyrofed_sim.phantoms.slides import jpeg_tiles, write_levels


def read(path, *window):
    with Reader(open_slide(path)) as reader:
        return reader.read(*window), reader


@pytest.mark.parametrize(
    ("stated", "cause"), [(None, "states no resolution"), (352.8, "352.8.*cannot be right")]
)
def test_a_missing_or_absurd_resolution_is_never_guessed(slide_file, stated, cause):
    with pytest.raises(Unreadable, match=f"slide.tiff.*{cause}.*`mpp`"):
        look_over(open_slide(slide_file(stated)))
    assert open_slide(slide_file(stated), mpp=0.25).mpp == 0.25


def test_a_stated_resolution_comes_before_the_sites(slide_file):
    assert open_slide(slide_file(0.5), mpp=0.25).mpp == pytest.approx(0.5)


def test_unscanned_areas_are_glass_and_no_part_of_the_threshold(tmp_path, square):
    tiles = [
        tile if number in (0, 5, 6, 9, 10, 15) else b"" for number, tile in enumerate(jpeg_tiles(square))
    ]
    write_levels(tmp_path / "sparse.tiff", [(square.size, iter(tiles))], 2.0)
    pixels, _ = read(tmp_path / "sparse.tiff", 0, 0, 128, 128, 8)
    assert pixels[5, 60].tolist() == [255, 255, 255, 0]
    tissue = look_over(open_slide(tmp_path / "sparse.tiff")).specimen.tissue
    assert tissue[33:95, 33:95].all()
    assert tissue.mean() == pytest.approx(0.25, abs=0.02)


def test_reading_starts_at_the_bounds(leica_file, square):
    slide = open_slide(leica_file)
    assert (slide.corner, slide.size, slide.mpp) == ((3000, 2000), (1024, 1024), 2)
    assert np.array_equal(read(leica_file, 0, 0, 1024, 1024, 1)[0][..., :3], square)


def test_a_level_just_over_the_wanted_downsample_is_used(slide_file):
    ramp = np.broadcast_to(np.linspace(0, 255, 2003).astype(np.uint8)[:, None], (2003, 2003, 3))
    path = slide_file(0.5, Image.fromarray(ramp))
    slide = open_slide(path)
    assert slide.downsamples[1] == pytest.approx(4.006)
    assert (slide.level_for(4), slide.level_for(3.5), slide.level_for(0.5)) == (1, 0, 0)
    row = read(path, 100, 50, 380, 4, 4)[0][0, :, 1]
    assert np.abs(row - ramp[0, 402:1922:4, 1].astype(int)).max() <= 2


def test_windows_agree_with_the_whole_at_an_odd_scale(slide_file, monkeypatch):
    noise = Image.fromarray(np.random.default_rng(0).integers(256, size=(512, 512, 3), dtype=np.uint8))
    path = slide_file(0.7, noise)
    whole = read(path, 0, 0, 170, 170, 2 / 0.7)[0].astype(int)
    monkeypatch.setattr(slides, "_BLOCK_PX", 100)
    assert np.abs(read(path, 41, 23, 100, 100, 2 / 0.7)[0] - whole[23:123, 41:141]).max() <= 1


@pytest.mark.parametrize("start", ["spawn", "fork"])
def test_a_slide_can_be_read_in_another_process(slide_file, start):
    slide = open_slide(slide_file())
    with Reader(slide), ProcessPoolExecutor(1, multiprocessing.get_context(start)) as pool:
        assert np.array_equal(pool.submit(look_over, slide).result().pixels, look_over(slide).pixels)


def test_one_corrupt_tile_loses_that_tile_alone(slide_file):
    path = slide_file()
    before, _ = read(path, 0, 0, 1024, 1024, 1)
    break_tiles(path, 0, [5])
    after, reader = read(path, 0, 0, 1024, 1024, 1)
    before[256:512, 256:512] = (255, 255, 255, 0)
    assert np.array_equal(after, before)
    assert reader.lost == {(256, 256, 512, 512)}


def test_a_corrupt_tile_of_a_coarse_level_is_filled_in_from_a_finer(slide_file):
    path = slide_file()
    break_tiles(path, 1, [0])
    overview = look_over(open_slide(path))
    assert (overview.damaged_tiles, overview.specimen.lost_tiles) == (1, 0)
    assert overview.specimen.tissue.mean() == pytest.approx(0.25, abs=0.02)


def test_a_ruined_slide_is_refused(slide_file, monkeypatch):
    path = slide_file()
    break_tiles(path, 0, range(1, 16))
    monkeypatch.setattr(slides, "MAX_DAMAGED_TILES", 5)
    with pytest.raises(Unreadable, match="tiles are damaged"):
        read(path, 0, 0, 1024, 1024, 1)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(Unreadable, match=r"slide\.tiff"):
        open_slide(path)


def test_real_slides(real_data):
    path = real_data / "slides" / "CMU-1-Small-Region.svs"
    slide = open_slide(path)
    assert (slide.size, slide.mpp) == ((2220, 2967), 0.499)
    mean = read(path, 0, 0, 2220, 2967, 1)[0].mean(axis=(0, 1))
    assert mean == pytest.approx([214.01, 194.81, 207.90, 255], abs=0.02)
    unstated = open_slide(real_data / "slides" / "tcga-cr-7395-01a-01-ts1.svs")
    assert (unstated.size, unstated.stated_mpp) == ((4443, 3567), None)
    with pytest.raises(Unreadable, match=r"352\.8"):
        look_over(open_slide(real_data / "slides" / "boxes.tiff"))
