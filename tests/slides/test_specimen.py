import json

import numpy as np
import pytest
from PIL import Image
from shapely.geometry import MultiPolygon, box, mapping

from thyrofed.readers import Unreadable
from thyrofed.readers.slides.slide import open_slide
from thyrofed.readers.slides.specimen import look_over, paint


def test_each_tool_counts_from_its_own_corner(leica_file, tmp_path):
    specimen = look_over(open_slide(leica_file)).specimen
    (tmp_path / "qupath.geojson").write_text(json.dumps(mapping(box(300, 300, 400, 400))))
    points = "".join(f'<Coordinate X="{x}" Y="{y}"/>' for x, y in box(3300, 2300, 3400, 2400).exterior.coords)
    (tmp_path / "asap.xml").write_text(
        f'<ASAP_Annotations><Annotation Type="Polygon">{points}</Annotation></ASAP_Annotations>'
    )
    for name, wrong in (("qupath.geojson", "canvas"), ("asap.xml", "bounds")):
        placed = specimen.annotated(tmp_path / name, {})
        placed.require_lesion_on_tissue()
        assert placed.lesion.bounds == (300, 300, 400, 400)
        with pytest.raises(Unreadable, match=r"Only 0% .* `origin`"):
            specimen.annotated(tmp_path / name, {}, wrong).require_lesion_on_tissue()


def test_an_empty_mask_is_an_error(slide_file):
    blank = slide_file(picture=Image.new("RGB", (256, 256), "white"))
    with pytest.raises(Unreadable, match="No tissue"):
        look_over(open_slide(blank)).specimen.require_tissue()


def test_painting_keeps_holes_in_a_shifted_window():
    lesion = MultiPolygon([box(8, 8, 72, 40) - box(16, 16, 24, 32)])
    expected = np.zeros((12, 20), bool)
    expected[2:10, 2:18], expected[4:8, 4:6] = True, False
    assert np.array_equal(paint(lesion, (8, 12), 4, left=3, top=1), expected[1:9, 3:15])
