"""A made-up B-mode picture of a thyroid nodule: a map of echoes, times speckle, log-compressed."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

HEIGHT_PX, WIDTH_PX = 192, 256
# How far malignancy moves each of the four signs, in standard deviations. The classes overlap: a reader who
# knew the signs exactly would reach an AUC of 0.97.
SEPARATION = 1.35

_DB_PER_E = 4.343  # decibels in a factor of e

Plane = NDArray[np.float32]


@dataclass(frozen=True)
class Scanner:
    model: str
    mm_per_px: float
    speckle_px: tuple[float, float]  # down and across
    grey: float  # of normal thyroid tissue
    grey_per_db: float
    fade_db: float  # from the top of the picture to the bottom
    taper_px: int = 0  # by which each top corner is cut, making a trapezoid


@dataclass(frozen=True)
class Lesion:
    """One patient's nodule. Each sign runs from 0, which looks benign, to 1."""

    radius_mm: float
    tall: float
    ragged: float
    dark: float
    calcified: float

    @classmethod
    def draw(cls, rng: np.random.Generator, malignant: bool) -> "Lesion":
        signs = _step(1.3 * (rng.normal(size=4) + SEPARATION * (malignant - 0.5)))
        return cls(rng.uniform(4.2, 6.2), *signs.tolist())


def scan(lesion: Lesion, scanner: Scanner, rng: np.random.Generator) -> tuple[NDArray[np.uint8], Plane]:
    """One view of the nodule, and its outline as x, y. Views differ in position, margin and speckle."""
    y, x = (np.arange(size, dtype=np.float32) for size in (HEIGHT_PX, WIDTH_PX))
    y = y[:, None]
    echo_db = _neck(x, y, rng) - np.float32(scanner.fade_db) * (y / HEIGHT_PX - 0.5)

    centre = rng.uniform((0.36, 0.53), (0.64, 0.6)) * (WIDTH_PX, HEIGHT_PX)
    stretch = (0.55 + 0.75 * lesion.tall) ** 0.5
    radii = lesion.radius_mm / scanner.mm_per_px * np.array([1 / stretch, stretch])
    angles = np.linspace(-np.pi, np.pi, 96, endpoint=False)
    lobes = np.arange(2, 12)
    heights = np.where(lobes < 4, 0.025, 0.055 * lesion.ragged) * rng.uniform(0.4, 1, len(lobes))
    margin = 1 + heights @ np.cos(np.outer(lobes, angles) + rng.uniform(0, 2 * np.pi, (len(lobes), 1)))
    outline = centre + radii * margin[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])

    across, down = (x - float(centre[0])) / float(radii[0]), (y - float(centre[1])) / float(radii[1])
    sectors = ((np.arctan2(down, across) / (2 * np.pi) + 0.5) * len(angles) + 0.5).astype(np.intp)
    reach = np.sqrt(across**2 + down**2) / margin.astype(np.float32)[sectors % len(angles)]  # 1 on the margin
    inside = _step((1 - reach) / (0.02 + 0.05 * lesion.ragged))
    halo = np.exp(-np.square(np.minimum(abs(reach - 1) / 0.07, 6)))
    echo_db -= (1 + 13 * lesion.dark) * inside + 9 * (1 - lesion.ragged) * halo

    specks = np.zeros((HEIGHT_PX, WIDTH_PX), np.float32)
    count = rng.binomial(14, lesion.calcified**2)
    places = centre + (outline[rng.integers(len(angles), size=count)] - centre) * rng.uniform(
        0, 0.8, (count, 1)
    )
    specks[places[:, 1].astype(int), places[:, 0].astype(int)] = 110

    scatterers = gaussian_filter(
        rng.standard_normal((2, *specks.shape), np.float32), (0, *scanner.speckle_px)
    )
    speckle = np.square(scatterers).sum(axis=0)
    power = np.exp(echo_db / _DB_PER_E) * (0.25 + 0.75 * speckle / speckle.mean()) + gaussian_filter(
        specks, 0.9
    )
    pixels = (scanner.grey + scanner.grey_per_db * _DB_PER_E * np.log(power)).clip(8, 255).astype(np.uint8)
    pixels[np.minimum(x, x[::-1]) < scanner.taper_px * (1 - y / HEIGHT_PX)] = 0
    return pixels, outline.astype(np.float32)


def _step(values: NDArray[Any]) -> NDArray[Any]:
    """The logistic function, several times faster than SciPy's on 32-bit pictures."""
    rising: NDArray[Any] = 0.5 + 0.5 * np.tanh(0.5 * values)
    return rising


def _neck(x: Plane, y: Plane, rng: np.random.Generator) -> Plane:
    """In decibels against the gland: skin, fat, strap muscles, capsule, gland, and a vessel beside it."""
    depth = y + 5 * np.sin(x / rng.uniform(35, 70) + rng.uniform(0, 6)) * np.minimum(y / 40, 1)
    depths_px = (0, 5, 8, 15, 18, 21, 28, 37, 41, 45, 165, 171, 180)
    echoes_db = (7, 5, -6, -4, 5, -11, -7, -12, 7, 0, 0, 4, -10)
    echo_db = np.interp(np.arange(HEIGHT_PX), depths_px, echoes_db).astype(np.float32)
    layered: Plane = echo_db[depth.clip(0, HEIGHT_PX - 1).astype(np.intp)]
    vessel = np.hypot(x - float(rng.choice([8, WIDTH_PX - 8])), y - rng.uniform(95, 125)) / rng.uniform(
        22, 28
    )
    layered += 14 * _step((1.12 - vessel) * 30) - 38 * _step((1 - vessel) * 30)
    return layered
