"""What DICOM headers say of each CT slice, in classic and enhanced files alike. Decodes no pixels."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import Dataset, uid

from thyrofed.readers import Unreadable, require_file
from thyrofed.readers.dicom import EXPORT_AGAIN, failures_named
from thyrofed.readers.layout import is_dicom

_PREFIX_BYTES = 132
_CT_CLASSES = (uid.CTImageStorage, uid.EnhancedCTImageStorage, uid.LegacyConvertedEnhancedCTImageStorage)
_SHARP_KERNEL = re.compile(r"lung|bone|edge|sharp|^[bihu][a-z]?[5-9]\d|^y[a-f]$|^fc(3|5|8)\d", re.IGNORECASE)


@dataclass(frozen=True)
class Series:
    patient: str
    accession: str
    study_uid: str
    uid: str
    number: str
    description: str
    derived: bool
    contrast: bool
    sharp: bool


@dataclass(frozen=True, slots=True)
class Frame:
    series: Series
    path: Path
    index: int  # within its file
    acquisition: int
    shape: tuple[int, int]
    origin_mm: tuple[float, ...]
    steps_mm: tuple[float, ...]  # six numbers, as `Volume.steps_mm`
    rescale: tuple[float, float] | None  # slope and intercept


def frames_of(path: Path) -> list[Frame]:
    """Empty for whatever is no CT slice: a viewer's files, a report, a screen of doses, another modality."""
    require_file(path, may_be_empty=True)
    if not is_dicom(path):
        with path.open("rb") as file:  # a failed copy leaves nothing, or zeros
            if path.suffix.lower() in ("", ".dcm", ".ima") and not any(file.read(_PREFIX_BYTES)):
                raise Unreadable(path, "The file is empty.", EXPORT_AGAIN)
        return []
    with failures_named(path):
        data = pydicom.dcmread(path, force=True, stop_before_pixels=True)
        kind = data.file_meta.get("MediaStorageSOPClassUID") or data.get("SOPClassUID")
        if not data or (kind in _CT_CLASSES and "Columns" not in data):
            raise Unreadable(path, "The DICOM file is cut off within its header.", EXPORT_AGAIN)
        return list(_frames(path, data)) if kind in _CT_CLASSES or data.get("Modality") == "CT" else []


def _frames(path: Path, data: Dataset) -> Iterator[Frame]:
    def text(keyword: str) -> str:
        return str(data.get(keyword) or "").strip()

    shared = data.get("SharedFunctionalGroupsSequence") or []
    ids = ("PatientID", "AccessionNumber", "StudyInstanceUID", "SeriesInstanceUID", "SeriesNumber")
    patient, accession, study, series_uid, number = map(text, ids)
    kernel = _lookup(data, shared, "CTReconstructionSequence", "ConvolutionKernel")
    series = Series(
        *(patient, accession, study, series_uid, number, text("SeriesDescription")),
        derived="DERIVED" in text("ImageType"),
        contrast=text("ContrastBolusAgent").lower() not in ("", "no", "none")
        or bool(data.get("ContrastBolusAgentSequence")),
        sharp=any(map(_SHARP_KERNEL.search, re.findall(r"\w+", str(kernel or "")))),
    )
    for index, own in enumerate(data.get("PerFrameFunctionalGroupsSequence") or [Dataset()]):
        groups = [own, *shared]
        origin = _lookup(data, groups, "PlanePositionSequence", "ImagePositionPatient")
        cosines = _lookup(data, groups, "PlaneOrientationSequence", "ImageOrientationPatient")
        spacing = _lookup(data, groups, "PixelMeasuresSequence", "PixelSpacing")
        if not (origin and cosines and spacing and "Rows" in data):
            continue
        # The cosines give the direction along a row first; the spacing gives the step between rows first.
        steps = np.array(cosines, float).reshape(2, 3)[::-1] * np.array(spacing, float).reshape(2, 1)
        position = np.array(origin, float).reshape(3)
        if not (np.isfinite(position).all() and 0 < np.linalg.norm(np.cross(*steps)) < np.inf):
            raise Unreadable(path, "Its position, orientation or pixel spacing is impossible.", EXPORT_AGAIN)
        slope, intercept = (
            _lookup(data, groups, "PixelValueTransformationSequence", keyword)
            for keyword in ("RescaleSlope", "RescaleIntercept")
        )
        acquisition = _lookup(data, groups, "FrameContentSequence", "FrameAcquisitionNumber")
        yield Frame(
            series,
            path,
            index,
            int(acquisition or data.get("AcquisitionNumber") or 0),
            (data.Rows, data.Columns),
            tuple(position.tolist()),
            tuple(steps.ravel().tolist()),
            None if intercept is None else (float(slope or 1), float(intercept)),
        )


def _lookup(data: Dataset, groups: Iterable[Dataset], sequence: str, keyword: str) -> Any:
    """The frame's own value, else the one that the frames share, else the file's."""
    for group in groups:
        for item in group.get(sequence) or []:
            if item.get(keyword) is not None:
                return item.get(keyword)
    return data.get(keyword)
