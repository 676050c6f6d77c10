import numpy as np

from thyrofed.readers.ct import read_volume
from thyrofed_sim.phantoms import ct


def test_both_vendors_series_read_back_as_they_were_drawn(tmp_path):
    for hospital in ct.HOSPITALS[:2]:
        rng, scanner = np.random.default_rng(0), hospital.scanner
        heights_mm = np.arange(-40, 40, scanner.step_mm)
        hu, thyroid = ct.scan(ct.Neck(rng, malignant=True), scanner, heights_mm, rng)
        ct.write_series(tmp_path / hospital.name, hu, scanner, "P1")
        volume = read_volume(tmp_path / hospital.name)
        assert abs(volume.hu - hu.clip(-1024))[:, 30:-30, 30:-30].max() <= 0.501
        assert bool(volume.facts["padding_pixels"]) == scanner.padded
        assert 30 < np.ptp(volume.z_mm[thyroid]) < 60


def test_the_demo_is_the_same_every_time(tmp_path):
    for name in "ab":
        ct.write_demo(tmp_path / name, share=0.01)
    first, second = (
        [path.read_bytes() for path in sorted(tmp_path.glob(f"{name}/data/*/*/IM*"))] for name in "ab"
    )
    assert first == second != []
