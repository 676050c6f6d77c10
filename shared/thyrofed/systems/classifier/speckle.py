"""Generated patches of speckle, on which a network's features are standardised before training.

A linear head learns far faster on standardised features. Taking their mean and spread from patients would
cost privacy; patches that are only roughly like ultrasound do nearly as well, and cost none.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter
from scipy.special import expit

from thyrofed.cases import Nodule, Scan

SIDE_PX = 160


def speckle_scans(count: int) -> list[Scan]:
    """Always the same ones."""
    generator = np.random.default_rng(0)
    return [_scan(generator) for _ in range(count)]


def _scan(generator: np.random.Generator) -> Scan:
    def texture(down_px: float, across_px: float) -> NDArray[np.float64]:
        field = gaussian_filter(
            generator.standard_normal((SIDE_PX, SIDE_PX)), (down_px, across_px), mode="wrap"
        )
        return np.asarray(field / field.std())

    between, middle = generator.uniform, SIDE_PX / 2
    half_width = SIDE_PX / 4
    half_height = half_width * np.exp(generator.normal(-0.15, 0.25))
    grain_px = np.exp(between(np.log(0.4), np.log(2)))
    down, across = np.mgrid[:SIDE_PX, :SIDE_PX] - middle
    radius = np.hypot(across / half_width, down / half_height) + between(0, 0.15) * texture(8, 8)
    inside = expit((1 - radius) / between(0.02, 0.15))
    log_echo = (
        between(-0.8, 0.1) * inside
        + between(0.1, 0.4) * texture(4 * grain_px, 14 * grain_px) * (1 - 0.6 * inside)  # layers of tissue
        + between(0.1, 0.3) * texture(20, 20)  # shadows
        + between(0.08, 0.25) * texture(grain_px, 2.2 * grain_px)
    )
    pixels = np.clip(between(55, 120) * np.exp(log_echo), 0, 255).astype(np.uint8)
    box = (middle - half_width, middle - half_height, middle + half_width, middle + half_height)
    return Scan(pixels, nodules=(Nodule(box),))
