"""Which slices a site marked as showing the thyroid, counted from the lowest, which is 0."""

import re
from pathlib import Path

import numpy as np

from thyrofed.readers import Unreadable, require_file
from thyrofed.readers.cells import word
from thyrofed.readers.ct import is_nifti
from thyrofed.readers.ct.volume import Volume

_RANGE = re.compile(r"(\d{1,5})(?: ?(?:[-–—~:]|\.\.|to) ?(\d{1,5}))?")


def marked_slices(path: Path, volume: Volume, cell: str | None, mask: Path | None) -> range | None:
    """From the `thyroid_slices` cell, else from a mask. Empty if the scan shows no thyroid; None if
    nobody said."""
    if cell is None:
        try:
            return _from_mask(mask, volume) if mask else None
        except Unreadable as error:
            raise Unreadable(path, f"The mask {error.path.name}: {error.cause}", error.remedy) from None
    if word(cell) == "none":
        return range(0)
    count = len(volume.hu)
    remedy = f"Write the lowest and the highest, from 0 to {count - 1} counted from the feet, or `none`."
    if not (match := _RANGE.fullmatch(word(cell))):
        cause = f"thyroid_slices is '{cell}', not a range such as 57-62."
        raise Unreadable(path, cause, f"{remedy} Format the column as text, or a range may become a date.")
    first, last = int(match[1]), int(match[2] or match[1])
    if first > last or last >= count:
        fault = "which runs downwards" if first > last else f"but the series has {count} slices"
        raise Unreadable(path, f"thyroid_slices is '{cell}', {fault}.", remedy)
    return range(first, last + 1)


def _from_mask(mask: Path, volume: Volume) -> range:
    """By position in the patient, so the mask may lie on any grid and in any orientation."""
    from thyrofed.readers.ct.nifti import mask_points

    require_file(mask)
    if not is_nifti(mask):
        raise Unreadable(mask, "It is not NIfTI.", "Save it as .nii or .nii.gz.")
    ends = [end(points @ volume.normal) for points in mask_points(mask) for end in (np.min, np.max)]
    if not ends:
        raise Unreadable(mask, "It is empty.", "If no thyroid is there, write `none` as thyroid_slices.")
    distances = abs(volume.z_mm - np.array([[min(ends)], [max(ends)]]))
    if distances.min(axis=1).max() > np.diff(volume.z_mm).max(initial=1):
        raise Unreadable(mask, "It reaches beyond the scan.", "Check that it was drawn on this series.")
    first, last = distances.argmin(axis=1).tolist()
    return range(first, last + 1)
