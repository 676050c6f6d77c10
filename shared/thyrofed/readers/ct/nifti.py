"""NIfTI volumes and masks, read one plane at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from numpy.typing import NDArray

from thyrofed.readers import Unreadable
from thyrofed.readers.ct.volume import AIR_HU, AXIAL, Floats, Volume, allocate, normal_of, upright, whole_hu

_CONVERT_AGAIN = "Convert the series again, or give its DICOM files."
_MM_PER_UNIT = {"meter": 1000, "micron": 0.001}


@contextmanager
def _opened(path: Path) -> Iterator[tuple[tuple[int, ...], Floats, Iterator[NDArray[np.float32]]]]:
    """The shape, the (3, 4) map from voxels to DICOM's patient coordinates, and the planes in file order."""
    try:
        image: Any = nibabel.load(path, keep_file_open=True)  # or each plane would unzip all before it
        shape, header = image.shape, image.header
        if len(shape) < 3 or any(size != 1 for size in shape[3:]):
            raise Unreadable(path, f"Its shape is {shape}, not that of one volume.", "Save one phase a file.")
        if not (header["sform_code"] or header["qform_code"]) or not abs(np.linalg.det(image.affine)) > 0:
            raise Unreadable(path, "It does not say which way the patient lies.", _CONVERT_AGAIN)
        affine = image.affine[:3] * [[-1], [-1], [1]] * _MM_PER_UNIT.get(header.get_xyzt_units()[0], 1)
        planes = (np.asarray(image.dataobj[:, :, k], np.float32).reshape(shape[:2]) for k in range(shape[2]))
        yield shape[:3], affine, planes
    except Unreadable:
        raise
    except Exception as error:  # nibabel, gzip and zlib each have their own kinds
        cause = f"The NIfTI file is damaged or cut off ({' '.join(str(error).split())[:160]})."
        raise Unreadable(path, cause, _CONVERT_AGAIN) from None


def read_nifti(path: Path) -> Volume:
    with _opened(path) as (shape, affine, planes):
        stored = allocate(path, shape[::-1])
        for number, plane in enumerate(planes):
            stored[number] = whole_hu(np.nan_to_num(plane.T, nan=AIR_HU))
    facts = {"hu_min": int(stored.min()), "hu_max": int(stored.max()), "hu_sum": int(stored.sum(dtype="i8"))}
    if facts["hu_min"] > AIR_HU / 10:
        cause = f"Its values run from {facts['hu_min']} to {facts['hu_max']}, so are not Hounsfield units."
        raise Unreadable(path, cause, "Give the CT as it was before any windowing or normalisation.")
    np.maximum(stored, -1024, out=stored)  # converters keep the padding, but not the tag that names it
    steps = affine[:, 2::-1].T
    up = int(np.argmax(abs(steps[:, 2]) / np.linalg.norm(steps, axis=1)))
    hu, in_plane = np.moveaxis(stored, up, 0), np.delete(steps, up, axis=0)
    if normal_of(in_plane)[2] < AXIAL:
        raise Unreadable(path, "None of its planes is axial.", _CONVERT_AGAIN)
    origins_mm = affine[:, 3] + np.arange(len(hu))[:, None] * steps[up]
    if steps[up, 2] < 0:
        hu, origins_mm = hu[::-1], origins_mm[::-1]
    return Volume(*upright(hu, origins_mm, in_plane), facts | {"files": [path.name]})


def mask_points(path: Path) -> Iterator[Floats]:
    """The places of a mask's marked voxels, as (voxels, 3) for each plane that has any."""
    with _opened(path) as (_, affine, planes):
        for number, plane in enumerate(planes):
            if plane.min() < 0:
                raise Unreadable(path, "It has negative values, so it is no mask.", "Give the mask's file.")
            if len(voxels := np.argwhere(plane > 0)):
                yield voxels @ affine[:, :2].T + number * affine[:, 2] + affine[:, 3]
