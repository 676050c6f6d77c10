"""What a model sees of a volume: the front of the body in each slice, at one scale and in one window."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from thyrofed.cases import CtScan
from thyrofed.readers.ct.volume import Floats, Volume

SIDE_PX = 224  # of a millimetre each
SKIN_ROW = 32
WINDOW_HU = (-140, 260)  # soft tissue, with room for a gland that enhances

_BODY_HU = -300
_THINNEST_BODY_MM = 12  # cables, blankets and the table's shell are thinner
_MIDLINE_MM = 12  # to either side


def windowed(hu: NDArray[np.int16]) -> NDArray[np.uint8]:
    low, high = WINDOW_HU
    return np.asarray((hu.clip(low, high) - low) * np.float32(255 / (high - low)) + 0.5, np.uint8)


def neck_of(volume: Volume, thyroid: range | None = None) -> CtScan:
    """The body's midline is in the middle column, and its front at `SKIN_ROW`. So the thyroid is in much the
    same place whatever the field of view, the table's height and the gantry's tilt."""
    pixels = np.empty((len(volume.hu), SIDE_PX, SIDE_PX), np.uint8)
    corners_mm = _fronts_mm(volume) - [SKIN_ROW, SIDE_PX / 2]
    pixel_mm = volume.pixel_mm[::-1]
    for number, (hu, corner_mm) in enumerate(zip(volume.hu, corners_mm[:, ::-1], strict=True)):
        box = np.array([corner_mm, corner_mm + SIDE_PX]) / pixel_mm
        outer = np.floor(box) + np.array([[0], [1]])
        part = Image.fromarray(windowed(hu)).crop(tuple(outer.ravel()))  # black beyond the edges, like air
        within = tuple((box - outer[0]).ravel())
        pixels[number] = np.asarray(part.resize((SIDE_PX, SIDE_PX), Image.Resampling.BILINEAR, within))
    return CtScan(pixels, volume.z_mm - volume.z_mm[0], thyroid)


def _fronts_mm(volume: Volume) -> Floats:
    """(slices, 2): how far down and across in each slice the skin crosses the midline."""
    (row_mm, column_mm), shear_mm = volume.pixel_mm, volume.shear_mm
    columns_mm = (np.arange(volume.hu.shape[2]) + 0.5) * column_mm
    depths = np.array([(hu > _BODY_HU).sum(axis=0) for hu in volume.hu]) ** 2.0 + 1e-9  # arms count little
    midline_mm = np.median(depths @ columns_mm / depths.sum(axis=1) + shear_mm[:, 1]) - shear_mm[:, 1]
    bands = abs(columns_mm - midline_mm[:, None]) <= max(_MIDLINE_MM, column_mm)
    body = np.array(
        [(hu[:, band] > _BODY_HU).mean(axis=1) for hu, band in zip(volume.hu, bands, strict=True)]
    )
    thick = ndimage.binary_opening(body > 0.4, np.ones((1, max(round(_THINNEST_BODY_MM / row_mm), 1))))
    skin_mm = ndimage.median_filter(thick.argmax(axis=1) * row_mm + shear_mm[:, 0], 3) - shear_mm[:, 0]
    return np.column_stack([skin_mm, midline_mm])
