"""Slides through `inspect`, `site init`, `site check` and `split`."""

import base64
import io
import json
import re

import numpy as np
import openslide
import pytest
from PIL import Image
from shapely.geometry import box, mapping

from thyrofed_client.cohort import load_cohort
from thyrofed_client.site import load_site
from thyrofed_sim.phantoms.slides import LABORATORIES, Laboratory, write_laboratory


def draw(path, outline, group="Tumor"):
    feature = {
        "type": "Feature",
        "geometry": mapping(outline),
        "properties": {"classification": {"name": group}},
    }
    path.write_text(json.dumps(feature))


def test_inspect_shows_tissue_and_the_annotation_beside_the_slide(thyrofed, slide_file, tmp_path):
    draw(tmp_path / "slide.geojson", box(300, 300, 550, 550))
    facts = json.loads(thyrofed("inspect", slide_file(), "--json", "--png", tmp_path / "a.png").out)
    assert (facts["kind"], facts["shape"], facts["mpp"], facts["notes"]) == ("slide", [1024, 1024], 2, [])
    assert (facts["tissue_mm2"], facts["lesion_mm2"]) == pytest.approx((1.024**2, 0.25), rel=0.07)
    assert Image.open(tmp_path / "a.png").getpixel((500, round(300 * 1200 / 1024))) == (255, 215, 0)
    facts = json.loads(thyrofed("inspect", tmp_path / "slide.geojson", "--json").out)
    assert (facts["kind"], facts["outlines"][0]["area_px2"]) == ("annotation", 62_500)


@pytest.mark.parametrize(
    ("name", "shape", "mpp"),
    [
        ("CMU-1-Small-Region.svs", [2967, 2220], 0.499),
        ("tcga-cr-7395-01a-01-ts1.svs", [3567, 4443], None),
        ("boxes.tiff", [250, 300], None),
    ],
)
def test_inspect_real_slides(thyrofed, real_data, name, shape, mpp):
    facts = json.loads(thyrofed("inspect", real_data / "slides" / name, "--json").out)
    assert (facts["kind"], facts["shape"], facts["mpp"], bool(facts["notes"])) == (
        "slide",
        shape,
        mpp,
        not mpp,
    )


def test_site_check_names_each_slide_that_it_leaves_out(thyrofed, slide_file, square, tmp_path):
    rows = {
        "good": ("ptc", "", "lesion", None),
        "unstated": ("NG", "no", "", None),
        "adenoma": ("TAL", "no", "own", None),
        "mislabelled": ("PTC", "no", "", "but `malignant` says"),
        "odd": ("MTC", "yes", "", "none of NG"),
        "astray": ("PTC", "yes", "astray", "lies on tissue"),
        "outlined": ("NG", "no", "lesion", "labelled benign"),
        "blank": ("NG", "no", "", "No tissue"),
    }
    draw(tmp_path / "lesion.geojson", box(300, 300, 500, 500))
    draw(tmp_path / "own.geojson", box(300, 300, 500, 500), "Knoten")
    draw(tmp_path / "astray.geojson", box(0, 0, 200, 200))
    lines = ["patient,image,subtype,malignant,annotation"]
    for number, (name, (subtype, label, drawing, _)) in enumerate(rows.items()):
        picture = (
            Image.new("RGB", (256, 256), "white")
            if name == "blank"
            else square.rotate(number, fillcolor="white")
        )
        slide_file(None if name == "unstated" else 2, picture, name=f"{name}.tiff")
        lines.append(f"{name},{name}.tiff,{subtype},{label},{drawing and drawing + '.geojson'}")
    (tmp_path / "cases.csv").write_text("\n".join(lines))
    (tmp_path / "a.yaml").write_text("slides: {table: cases.csv, mpp: 0.5, groups: {Knoten: lesion}}")
    facts = json.loads(thyrofed("site", "check", tmp_path / "a.yaml", "--json").out)["slides"]
    assert (facts["cases"], facts["patients"], facts["annotated"]) == (3, 3, 2)
    assert facts["labels"]["malignant"] == {"yes": 2, "no": 1, "unknown": 0}
    assert len(facts["excluded"]) == 5
    for finding in facts["excluded"]:
        assert rows[finding["case"].removesuffix(".tiff")][3] in finding["cause"]
    cases = load_cohort(load_site(tmp_path / "a.yaml"), "slides").cases
    assert [case.slide.slide.mpp for case in cases] == [2, 0.5, 2]
    assert cases[0].slide.lesion.area == 40_000

    draw(tmp_path / "lesion.geojson", box(300, 300, 600, 500))
    again = load_cohort(load_site(tmp_path / "a.yaml"), "slides").cases
    assert [old.digest == new.digest for old, new in zip(cases, again, strict=True)] == [False, True, True]


def test_the_macro_image_reaches_no_cache_or_page(thyrofed, leica_file, tmp_path, monkeypatch):
    assert "macro" in openslide.OpenSlide(leica_file).associated_images
    monkeypatch.delattr(openslide.lowlevel, "read_associated_image")
    (tmp_path / "cases.csv").write_text("patient,image,malignant\np,leica.scn,no")
    (tmp_path / "a.yaml").write_text("slides: {table: cases.csv}\ncache: cache")
    assert thyrofed("site", "check", tmp_path / "a.yaml", "--out", tmp_path / "a.html").status == 0
    (picture,) = re.findall(r"base64,([^\"]+)", (tmp_path / "a.html").read_text())
    pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(picture)))).astype(int)
    assert pixels[120, 120, 1] < 130
    assert (pixels[..., 1] - pixels[..., 0]).max() < 200
    assert not any(b"\0\xff\0" * 8 in path.read_bytes() for path in (tmp_path / "cache").rglob("*.bin"))


def test_init_and_split_know_slides(thyrofed, tmp_path):
    stains = LABORATORIES["east"]
    write_laboratory(tmp_path, "east", Laboratory(stains.haematoxylin, stains.eosin, (8, 0, 0)), 256)
    assert thyrofed("site", "init", tmp_path / "a.yaml", tmp_path / "data").status == 0
    assert thyrofed("split", tmp_path / "a.yaml", "--out", tmp_path / "parts", "--sites", 2).status == 0
    parts = [load_cohort(load_site(path), "slides").cases for path in (tmp_path / "parts").glob("*.yaml")]
    assert (
        sorted(case.slide.lesion is not None for part in parts for case in part) == [False] * 4 + [True] * 4
    )
