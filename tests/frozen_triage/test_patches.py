from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from shapely.geometry import MultiPolygon, box

from thyrofed.cases import Case
from thyrofed.query import SiteView
from thyrofed.readers.slides.slide import open_slide
from thyrofed.readers.slides.specimen import Specimen, look_over
from thyrofed.systems.frozen_triage.patches import Sampler, allot, divide
from thyrofed_sim.phantoms.slides import GLASS, write_slide


@pytest.mark.parametrize(("positives", "malignant"), [(5, 24), (12, 24), (2, 16), (0, 0)])
def test_a_quarter_of_the_patches_are_malignant_if_the_slides_allow(positives, malignant):
    counts = allot(np.arange(12) < positives, 8, np.random.default_rng(0))
    assert counts.sum() == counts[:positives].sum() == malignant
    assert counts.max() <= 8


def test_patches_lie_on_tissue_and_their_truth_on_the_lesion(tmp_path):
    picture = Image.new("RGB", (1200, 1200), GLASS)
    picture.paste((230, 150, 200), (200, 200, 1000, 1000))
    picture.paste((110, 50, 140), (300, 500, 700, 800))
    write_slide(tmp_path / "a.tiff", picture, 0.9)
    found = look_over(open_slide(tmp_path / "a.tiff")).specimen
    specimen = Specimen(found.slide, found.step, found.bits, MultiPolygon([box(300, 500, 700, 800)]))
    case = Case("", "p", "train", {"malignant": True}, slide=specimen)
    drawn = Sampler(2, 64, 4).draw(case, 24, 6, np.random.default_rng(0))
    assert [truth[6:10, 6:10].any() for _, truth in drawn[:6]] == [True] * 6
    assert not any(truth[6:10, 6:10].all() for _, truth in drawn[6:])
    for pixels, truth in drawn:
        assert pixels[24:40, 24:40, 1].min() < 200
        assert ((pixels[2::4, 2::4, 1] < 100) == truth).mean() > 0.92


def site_of(subtypes):
    outlined = SimpleNamespace(lesion=box(0, 0, 1, 1))
    cases = [
        Case("", f"p{n // 2}", "train", {"malignant": kind != "NG"}, {"subtype": kind}, slide=outlined)
        for n, kind in enumerate(subtypes)
    ]
    return SiteView("site", None, cases, min_patients=5, declared_patients=0)


def test_the_forests_patients_are_not_the_unets_and_rare_subtypes_teach_neither():
    taught, apart = divide(site_of(["NG", "PTC", "PTC", "TAL"] * 10), 0.35)
    assert {case.values["subtype"] for case in [*taught, *apart]} == {"NG", "PTC"}
    first, second = ({case.patient for case in cases} for cases in (taught, apart))
    assert (len(first), len(second), first & second) == (13, 7, set())


def test_no_part_has_under_the_minimum_of_patients():
    assert [len(part) for part in divide(site_of(["NG", "PTC"] * 9), 0.35)] == [18, 0]
    assert [len(part) for part in divide(site_of(["NG"] * 8 + ["TAL"] * 20), 0.35)] == [0, 0]
