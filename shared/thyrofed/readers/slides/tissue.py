"""Where a slide has tissue: Otsu's method on a small picture of it, once pen marks are taken out."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.filters import threshold_otsu

Mask = NDArray[np.bool_]

# Otsu's method always finds two classes, even in bare glass or in wall-to-wall tissue. So its threshold on
# the stain is kept above the noise of glass, and below pale tissue.
LEAST_STAIN, MOST_STAIN = 6, 16
LARGEST_HOLE, LARGEST_SPECK = 256, 16  # in pixels: follicles and lumens are tissue, and dust is not


def find_ink(pixels: NDArray[np.uint8]) -> Mask:
    """Colours that haematoxylin and eosin do not give, with the blurred rim of each stroke."""
    red, green, blue = (pixels[..., channel].astype(np.int16) for channel in range(3))
    brightest = np.maximum(np.maximum(red, green), blue)
    black = (brightest < 45) | ((brightest < 140) & (brightest - green < 12))
    green_or_blue = (green > red + 25) | ((blue > red + 90) & (green >= red))
    pure_red = (3 * green < red) & (3 * blue < red)
    strokes = ndimage.binary_opening(black | green_or_blue | pure_red, np.ones((2, 2), bool))
    # Faint red looks like blood, so it counts only where it touches a stroke.
    faint_red = (red > green + 30) & (10 * (blue - green) < red - green)
    strokes = ndimage.binary_propagation(strokes, mask=strokes | faint_red)
    return np.asarray(ndimage.binary_dilation(strokes, iterations=2))


def find_tissue(pixels: NDArray[np.uint8]) -> tuple[Mask, Mask]:
    """The tissue and the ink in (height, width, 4) pixels of about 16 µm."""
    scanned = pixels[..., 3] > 127
    ink = find_ink(pixels) & scanned
    seen = scanned & ~ink
    if not seen.any():
        return seen, ink
    # Both stains absorb green most, while glass, shadows and a lamp's tint leave it between red and blue.
    stain = ((pixels[..., 0].astype(np.int16) + pixels[..., 2]) // 2 - pixels[..., 1]).clip(0)
    tissue = seen & (stain > np.clip(threshold_otsu(stain[seen]), LEAST_STAIN, MOST_STAIN))
    tissue = ~_without_small(~tissue, LARGEST_HOLE) & seen
    return _without_small(tissue, LARGEST_SPECK), ink


def _without_small(mask: Mask, most: int) -> Mask:
    parts = ndimage.label(mask)[0]
    return np.asarray(mask & (np.bincount(parts.ravel()) > most)[parts])
