import csv

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from thyrofed_client.cohort import load_cohort
from thyrofed_client.site import load_site
from thyrofed_sim.phantoms.tissue import HEIGHT_PX, WIDTH_PX, Lesion
from thyrofed_sim.phantoms.ultrasound import HOSPITALS, write_demo


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_same_bytes_every_time_and_anywhere(tmp_path):
    write_demo(tmp_path / "a", share=0.02)
    write_demo(tmp_path / "b", share=0.02)
    assert contents(tmp_path / "a") == contents(tmp_path / "b") != {}


def test_a_site_reads_every_phantom_without_its_margins(tmp_path):
    write_demo(tmp_path, share=0.04)
    for hospital in HOSPITALS:
        site = load_site(tmp_path / "sites" / f"{hospital.name}.yaml")
        cases = load_cohort(site, "ultrasound").cases
        assert site.synthetic
        assert len(cases) == len(list(csv.DictReader(site.ultrasound.table.read_text().splitlines())))
        for (scan,) in (case.scans for case in cases):
            assert HEIGHT_PX - 8 <= scan.pixels.shape[0] <= HEIGHT_PX
            assert WIDTH_PX - 8 <= scan.pixels.shape[1] <= WIDTH_PX
            assert scan.mm_per_px == pytest.approx(hospital.scanner.mm_per_px)
            assert len(scan.nodules) == 1


def test_each_sign_carries_the_label_with_overlap():
    rng, labels = np.random.default_rng(0), np.arange(2000) % 2 == 0
    lesions = [Lesion.draw(rng, label) for label in labels]
    for sign in ("tall", "ragged", "dark", "calcified"):
        assert 0.75 < roc_auc_score(labels, [getattr(lesion, sign) for lesion in lesions]) < 0.9
