import math

import numpy as np
import pytest
from skimage.measure import regionprops

from thyrofed.systems.frozen_triage.features import NAMES, features_of, lesions_of
from thyrofed.systems.frozen_triage.heatmap import Heatmap


def heatmap_of(shape, cell_mm):
    """`shape` gives, in millimetres, how far a point is inside the lesion."""
    y, x = (np.indices((round(10 / cell_mm),) * 2) + 0.5) * cell_mm
    heat = (255 * np.clip(0.5 + shape(x, y) / cell_mm / 2, 0, 1)).round().astype(np.uint8)
    return Heatmap(heat, np.ones(heat.shape, bool), 8, cell_mm, 0)


@pytest.mark.parametrize("cell_mm", [0.032, 0.064])
def test_a_ring_and_a_dot_in_millimetres(cell_mm):
    heatmap = heatmap_of(
        lambda x, y: np.maximum(1 - abs(np.hypot(x - 4, y - 5) - 2), 0.5 - np.hypot(x - 9, y - 1)), cell_mm
    )
    ring, dot = lesions_of(heatmap)
    assert (*ring.centroid.coords[0], *dot.centroid.coords[0]) == pytest.approx((4, 5, 9, 1), abs=0.005)
    found = features_of(heatmap, [ring, dot])
    expected = {"area_mm2": 8 * math.pi, "diameter_mm": 6, "perimeter_mm": 6 * math.pi, "solidity": 8 / 9}
    expected |= {"lesions": 2, "area_mm2_min": math.pi / 4, "mm2_over_50": 8.25 * math.pi, "peak": 1}
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=0.01)
    assert found["edge_mm"] == pytest.approx(9 * math.pi, rel=0.25)


def test_the_shape_of_a_bent_lesion_is_that_of_its_pixels():
    heatmap = heatmap_of(lambda x, y: np.minimum(0.6 - abs(np.hypot(x, y) - 7), x + y / 2 - 5), 0.032)
    found, (region,) = (
        features_of(heatmap, lesions_of(heatmap)),
        regionprops((heatmap.heat > 127).astype(int)),
    )
    for name in ("eccentricity", "extent", "solidity"):
        assert found[name] == pytest.approx(region[name], abs=0.015)


@pytest.mark.parametrize("inside", [-1, 1])
def test_a_cold_or_a_full_heatmap_has_every_feature(inside):
    heatmap = heatmap_of(lambda x, y: inside + 0 * x, 0.25)
    found = features_of(heatmap, lesions_of(heatmap))
    assert tuple(found) == NAMES
    assert np.isfinite(list(found.values())).all()
    assert found["area_mm2"] == pytest.approx(100 * (inside > 0), abs=0.1)
