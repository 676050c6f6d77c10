import numpy as np
import pytest
from PIL import Image

from tests.slide_damage import break_tiles
from thyrofed.blobs import Blob
from thyrofed.readers.slides import specimen as specimens
from thyrofed.readers.slides.slide import Reader, open_slide
from thyrofed.readers.slides.specimen import look_over
from thyrofed.systems.frozen_triage.findings import LARGE
from thyrofed.systems.frozen_triage.heatmap import OVERLAPPING, Tiling, heatmap_of
from thyrofed.systems.frozen_triage.segmenter import Segmenter
from thyrofed.systems.frozen_triage.settings import Options
from thyrofed_sim.phantoms.slides import GLASS, LABORATORIES, frozen_section, write_slide


@pytest.fixture(scope="module")
def specimen(tmp_path_factory):
    picture = Image.new("RGB", (1500, 1100), GLASS)
    picture.paste(frozen_section("PTC", LABORATORIES["east"], np.random.default_rng(0))[0], (650, 300))
    path = tmp_path_factory.mktemp("slide") / "a.tiff"
    write_slide(path, picture, 1.7)
    return look_over(open_slide(path)).specimen


@pytest.mark.parametrize("tiling", [OVERLAPPING, LARGE["narrow"], Tiling(256, 64, skips_glass=True)])
def test_every_tiling_gives_what_one_pass_over_the_slide_does(specimen, tiling):
    segment = Segmenter(Options(), Blob(Segmenter(Options(), seed=1).flat.read()))
    with Reader(specimen.slide) as reader:
        whole = segment(reader.read(-128, -128, 1536, 1280, 2 / 1.7)[None, ..., :3], 8)[0, 16:, 16:]
    heatmap = heatmap_of(specimen, segment, 2, tiling)
    expected = 255 * whole[: heatmap.heat.shape[0], : heatmap.heat.shape[1]] * specimen.tissue
    assert expected[specimen.tissue].std() > 5
    errors = np.abs(heatmap.heat - expected)[specimen.tissue]
    assert errors.mean() < 0.5
    assert errors.max() < (1 if tiling == OVERLAPPING else 16)


def test_large_windows_compute_under_a_fifth_of_the_pixels(specimen):
    def pixels_under(tiling):
        sizes = []

        def segment(pixels, cell):
            sizes.append(pixels.size)
            return np.zeros(pixels[:, ::cell, ::cell, 0].shape)

        heatmap_of(specimen, segment, 2, tiling)
        return sum(sizes)

    assert pixels_under(OVERLAPPING) > 5 * pixels_under(LARGE["narrow"])


def test_a_slide_past_the_size_limit_gets_coarser_cells(specimen, monkeypatch):
    segment = Segmenter(Options())
    fine = heatmap_of(specimen, segment, 2, LARGE["narrow"])
    monkeypatch.setattr(specimens, "MAX_OVERVIEW_PX", 2000)
    coarse = heatmap_of(specimen, segment, 2, LARGE["narrow"])
    assert (fine.cell_mm, coarse.cell_mm) == (0.016, 0.064)
    assert int(coarse.heat.sum()) * 16 == pytest.approx(int(fine.heat.sum()), rel=0.03)


def test_a_lost_tile_counts_even_where_no_window_reaches_it(tmp_path):
    picture = Image.new("RGB", (1024, 256), GLASS)
    picture.paste((200, 110, 170), (0, 0, 200, 200))
    write_slide(tmp_path / "a.tiff", picture, 2, downsamples=[1])
    break_tiles(tmp_path / "a.tiff", 0, [3])
    specimen = look_over(open_slide(tmp_path / "a.tiff")).specimen
    assert heatmap_of(specimen, Segmenter(Options()), 2, LARGE["narrow"]).lost_tiles == 1
