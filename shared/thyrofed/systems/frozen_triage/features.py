"""A heatmap's lesions, and the numbers that the forests read. Lengths are in millimetres."""

import math
from collections.abc import Sequence

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial.distance import pdist
from shapely.geometry import Polygon
from skimage.feature import canny, graycomatrix, graycoprops
from skimage.measure import find_contours

from thyrofed.readers.slides.outlines import polygons_of
from thyrofed.systems.frozen_triage.heatmap import Heatmap

Floats = NDArray[np.floating]

LEAST_LESION_MM2 = 0.002  # a few cells of the heatmap
PEAK_MM = 0.25  # the side of the square over which the peak is averaged
GREY_LEVELS = 16
SHAPES = ("area_mm2", "diameter_mm", "perimeter_mm", "eccentricity", "extent", "solidity")
MOMENTS = ("max", "min", "mean", "sd", "variance", "skewness", "kurtosis")
TEXTURES = ("contrast", "dissimilarity", "homogeneity", "energy", "correlation")


def lesions_of(heatmap: Heatmap) -> list[Polygon]:
    """Where the probability is over a half, in millimetres from the slide's corner, the largest first."""
    contours = find_contours(np.pad(heatmap.heat, 1), 127.5)
    rings = [(contour[:, ::-1] - 0.5) * heatmap.cell_mm for contour in contours]
    parts = polygons_of(shapely.build_area(shapely.MultiLineString(rings))).geoms
    return sorted((part for part in parts if part.area >= LEAST_LESION_MM2), key=lambda part: -part.area)


def shape_of(lesion: Polygon) -> list[float]:
    """As in SHAPES. The diameter is the longest chord, and the perimeter leaves out holes."""
    hull = lesion.convex_hull
    points = shapely.get_coordinates(lesion.exterior) - shapely.get_coordinates(lesion.centroid)
    start, end = points[:-1], points[1:]
    # The second moments of the triangles that each edge makes with the centroid.
    areas = (start[:, 0] * end[:, 1] - start[:, 1] * end[:, 0]) * (1 if lesion.exterior.is_ccw else -1)
    minor, major = np.linalg.eigvalsh(sum((x.T * areas) @ x for x in (start, end, start + end)))
    return [
        lesion.area,
        float(pdist(shapely.get_coordinates(hull)).max()),
        lesion.exterior.length,
        math.sqrt(max(1 - minor / major, 0)),
        lesion.area / lesion.envelope.area,
        lesion.area / hull.area,
    ]


def _moments(name: str, values: Floats) -> dict[str, float]:
    found = np.zeros(len(MOMENTS))
    if len(values):
        mean, sd = values.mean(dtype=np.float64), values.std(dtype=np.float64)
        found[:5] = values.max(), values.min(), mean, sd, sd**2
        if sd > 1e-6:
            scores = (values - mean) / sd
            squares = scores * scores
            found[5:] = (squares * scores).mean(), (squares * squares).mean() - 3
    return {f"{name}_{moment}": float(value) for moment, value in zip(MOMENTS, found, strict=True)}


def _spread(name: str, values: Floats) -> dict[str, float]:
    """Of values from 0 to 1."""
    counts = np.histogram(values, GREY_LEVELS, (0, 1))[0]
    shares = counts[counts > 0] / max(len(values), 1)
    entropy, energy = -(shares * np.log2(shares)).sum(), np.square(shares).sum()
    return _moments(name, values) | {f"{name}_entropy": entropy, f"{name}_energy": energy}


def features_of(heatmap: Heatmap, lesions: Sequence[Polygon]) -> dict[str, float]:
    """Rounded to four digits, so that the order of a sum in the network rarely shows."""
    shapes = np.array([shape_of(lesion) for lesion in lesions]).reshape(-1, len(SHAPES))
    found = dict(zip(SHAPES, shapes[0] if lesions else np.zeros(len(SHAPES)), strict=True))
    for name, column in zip(SHAPES, shapes.T, strict=True):
        found |= _moments(name, column)

    heat, tissue, cell_mm = heatmap.heat / np.float32(255), heatmap.tissue, heatmap.cell_mm
    cells = max(int(tissue.sum()), 1)
    found["peak"] = ndimage.uniform_filter(heat, max(round(PEAK_MM / cell_mm), 1), mode="constant").max()
    found |= _spread("intensity", heat[tissue])
    found |= _spread("gradient", np.hypot(*(ndimage.sobel(heat, axis)[tissue] / 8 for axis in (0, 1))))
    levels = np.where(tissue, heatmap.heat // (256 // GREY_LEVELS), GREY_LEVELS).astype(np.uint8)
    pairs = graycomatrix(levels, [1], [0, np.pi / 2], GREY_LEVELS + 1, symmetric=True)[:-1, :-1]
    found |= {name: graycoprops(pairs, name).mean() for name in TEXTURES}

    edges = int(canny(heat).sum())
    found |= {"edge_mm": edges * cell_mm, "edge_mean": edges / cells, "lesions": len(lesions)}
    for percent in (50, 90):
        hot = heat > percent / 100
        found[f"regions_over_{percent}"] = ndimage.label(hot)[1]
        found[f"mm2_over_{percent}"] = hot.sum() * cell_mm**2
        found[f"share_over_{percent}"] = hot.sum() / cells
    return {name: float(f"{round(float(value), 6):.4g}") for name, value in found.items()}


NAMES = tuple(features_of(Heatmap(np.zeros((2, 2), np.uint8), np.ones((2, 2), bool), 1, 1, 0), []))
