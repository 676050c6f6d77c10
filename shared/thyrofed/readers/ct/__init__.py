"""CT: a PACS export or a NIfTI file in; a volume in Hounsfield units and one orientation out."""

from collections.abc import Sequence
from pathlib import Path

from thyrofed.readers import Unreadable, require_file
from thyrofed.readers.ct.volume import Volume

NIFTI_SUFFIXES = (".nii", ".nii.gz")
PIXEL_MM = (0.05, 10)


def is_nifti(path: Path) -> bool:
    return path.name.lower().endswith(NIFTI_SUFFIXES)


def read_volume(path: Path, series: str | None = None, files: Sequence[Path] = ()) -> Volume:
    """`path` is a folder, a DICOMDIR, a DICOM file or a NIfTI file. `series` overrides the choice among
    several, by a series' number or UID or by a study's UID. `files` spares searching a large folder."""
    if is_nifti(path):
        from thyrofed.readers.ct.nifti import read_nifti

        require_file(path)
        volume = read_nifti(path)
    else:
        from thyrofed.readers.ct.series import read_series

        volume = read_series(path, series, files)
    if not all(PIXEL_MM[0] <= size <= PIXEL_MM[1] for size in volume.pixel_mm):
        cause = "Its pixels are said to measure {:.3g} by {:.3g} mm, as no CT's do.".format(*volume.pixel_mm)
        raise Unreadable(path, cause, "Export or convert it again.")
    return volume
