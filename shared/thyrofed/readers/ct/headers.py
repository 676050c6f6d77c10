"""What DICOM headers say of each CT slice, in classic and enhanced files alike. Decodes no pixels."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import Dataset, FileMetaDataset, uid

from thyrofed.readers import Unreadable, require_file
from thyrofed.readers.dicom import EXPORT_AGAIN, failures_named
from thyrofed.readers.layout import is_dicom

_PREFIX_BYTES = 132
_PIXEL_GROUP = 0x0028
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


@dataclass(frozen=True)
class Storage:
    """How and where a file of one slice holds its pixels, so that its header is parsed only once."""

    header: Dataset
    offset: int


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
    storage: Storage | None = field(compare=False)


def frames_of(path: Path) -> list[Frame]:
    """Empty for whatever is no CT slice: a viewer's files, a report, a screen of doses, another modality."""
    require_file(path, may_be_empty=True)
    if not is_dicom(path):
        with path.open("rb") as file:  # a failed copy leaves nothing, or zeros
            if path.suffix.lower() in ("", ".dcm", ".ima") and not any(file.read(_PREFIX_BYTES)):
                raise Unreadable(path, "The file is empty.", EXPORT_AGAIN)
        return []
    with failures_named(path), path.open("rb") as file:
        data = pydicom.dcmread(file, force=True, stop_before_pixels=True)
        kind = data.file_meta.get("MediaStorageSOPClassUID") or data.get("SOPClassUID")
        if not data or (kind in _CT_CLASSES and "Columns" not in data):
            raise Unreadable(path, "The DICOM file is cut off within its header.", EXPORT_AGAIN)
        if kind not in _CT_CLASSES and data.get("Modality") != "CT":
            return []
        return list(_frames(path, data, _storage(data, file.tell())))


def _storage(data: Dataset, offset: int) -> Storage | None:
    syntax = data.file_meta.get("TransferSyntaxUID")
    if syntax in (None, uid.DeflatedExplicitVRLittleEndian) or "PerFrameFunctionalGroupsSequence" in data:
        return None
    header = Dataset({tag: element for tag, element in data.items() if tag >> 16 == _PIXEL_GROUP})
    header.file_meta = FileMetaDataset()
    header.file_meta.TransferSyntaxUID = syntax
    header.set_original_encoding(*data.original_encoding)
    return Storage(header, offset)


def _frames(path: Path, data: Dataset, storage: Storage | None) -> Iterator[Frame]:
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
    for index, own in enumerate(data.get("PerFrameFunctionalGroupsSequence") or [None]):
        groups = shared if own is None else [own, *shared]
        origin = _lookup(data, groups, "PlanePositionSequence", "ImagePositionPatient")
        cosines = _lookup(data, groups, "PlaneOrientationSequence", "ImageOrientationPatient")
        spacing = _lookup(data, groups, "PixelMeasuresSequence", "PixelSpacing")
        if not (origin and cosines and spacing and "Rows" in data):
            continue
        # The cosines give the direction along a row first; the spacing gives the step between rows first.
        steps = np.array(cosines, float).reshape(2, 3)[::-1] * np.array(spacing, float).reshape(2, 1)
        position = np.array(origin, float).reshape(3)
        (a, b, c), (d, e, f) = steps.tolist()
        area_mm2 = math.hypot(b * f - c * e, c * d - a * f, a * e - b * d)
        if not (np.isfinite(position).all() and 0 < area_mm2 < math.inf):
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
            storage,
        )


def _lookup(data: Dataset, groups: Iterable[Dataset], sequence: str, keyword: str) -> Any:
    """The frame's own value, else the one that the frames share, else the file's."""
    for group in groups:
        for item in group.get(sequence) or []:
            if item.get(keyword) is not None:
                return item.get(keyword)
    return data.get(keyword)
