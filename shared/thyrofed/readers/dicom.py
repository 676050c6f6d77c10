"""Ultrasound DICOM: 8-bit frames, and the panes of tissue with their millimetres."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.encaps import parse_basic_offsets, parse_fragments
from pydicom.pixels.processing import apply_color_lut
from pydicom.pixels.utils import get_expected_length, iter_pixels

from thyrofed.readers import Unreadable
from thyrofed.readers.screens import Pane, Pixels, Screen, check_size, chosen_frames, grey, to_8_bits

# Scanners break the standard in many harmless ways, and pydicom's warnings quote patients' data.
warnings.filterwarnings("ignore", module="pydicom")

EXPORT_AGAIN = "Export it again from the PACS, uncompressed if you can choose."
# Codes of the US Region Calibration Module (DICOM PS3.3, C.8.5.5).
_FORMAT_2D, _FORMAT_M_MODE, _FORMAT_SPECTRAL = 1, 2, 3
_TYPE_TISSUE, _TYPE_COLOUR_FLOW = 1, 2
_UNIT_CM = 3


@dataclass(frozen=True)
class Header:
    patient: str
    accession: str


@contextmanager
def failures_named(path: Path) -> Iterator[None]:
    try:
        yield
    except Unreadable:
        raise
    except Exception as error:  # pydicom and its codecs raise many kinds
        reason = " ".join(str(error).split())[:160]
        raise Unreadable(path, f"The DICOM file is damaged or cut off ({reason}).", EXPORT_AGAIN) from None


def read_header(path: Path) -> Header:
    keywords = ["PatientID", "AccessionNumber"]
    with failures_named(path):
        data = pydicom.dcmread(path, force=True, stop_before_pixels=True, specific_tags=list(keywords))
        return Header(*(str(data.get(keyword) or "").strip() for keyword in keywords))


def open_dicom(path: Path) -> Dataset:
    """Large pixel data stays on disk until it is asked for."""
    data = pydicom.dcmread(path, force=True, defer_size="4 MB")
    if "TransferSyntaxUID" not in data.file_meta:  # old archives store the bare data set
        implicit, _ = data.original_encoding
        data.file_meta.TransferSyntaxUID = (
            uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
        )
    return data


def read_dicom(path: Path) -> Screen:
    with failures_named(path):
        data = open_dicom(path)
        syntax = data.file_meta.TransferSyntaxUID
        _check_kind(path, data, syntax)
        count = int(data.get("NumberOfFrames") or 1)
        _check_frame_count(path, data, syntax, count)
        # From a path, pydicom reads only the frames asked for.
        source = path if count > 1 and data.preamble and not syntax.is_deflated else data
        # It also turns YBR into RGB and leaves the tag as it was. Converting again would make it green.
        stored = list(
            iter_pixels(source, indices=chosen_frames(count), decoding_plugin=decoding_plugin(data, syntax))
        )
        frames = tuple(_displayed(frame, data) for frame in stored)
        _check_colours(path, frames[0], data)
        panes, notes = _panes(data)
        shape = (count, *stored[0].shape) if count > 1 else stored[0].shape
        return Screen(frames, shape, panes, _mode(data), notes)


def _check_kind(path: Path, data: Dataset, syntax: uid.UID) -> None:
    modality = data.get("Modality") or "US"
    if modality not in ("US", "OT", "SC"):  # the last two are screen captures
        raise Unreadable(
            path, f"Its modality is {modality}, not ultrasound.", "Nothing to do, if that is right."
        )
    if syntax in uid.MPEGTransferSyntaxes:
        cause = f"The loop is stored as video ({syntax.name}), for which there is no decoder."
        raise Unreadable(path, cause, "Export it as JPEG or uncompressed DICOM.")
    if "PixelData" not in data:
        raise Unreadable(
            path, "The DICOM file holds no image: it is a report, or it is cut off.", EXPORT_AGAIN
        )
    check_size(path, data.Columns, data.Rows)


def decoding_plugin(data: Dataset, syntax: uid.UID) -> str:
    """Decoders disagree on mislabelled colours, so the choice must not depend on what else is installed."""
    if syntax in (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit) and data.BitsStored == 8:
        return "pillow"
    for syntaxes, plugin in (
        (uid.JPEGTransferSyntaxes, "gdcm"),
        (uid.JPEGLSTransferSyntaxes, "pyjpegls"),
        (uid.JPEG2000TransferSyntaxes, "pylibjpeg"),
    ):
        if syntax in syntaxes:
            return plugin
    return ""


def _check_frame_count(path: Path, data: Dataset, syntax: uid.UID, declared: int) -> None:
    element: Any = data.get_item("PixelData", keep_deferred=True)
    if not syntax.is_encapsulated:
        stored = element.length // (get_expected_length(data) // declared)
    else:
        with path.open("rb") as file:
            file.seek(element.value_tell)
            offsets = parse_basic_offsets(file)
            stored, fragments = parse_fragments(file)
            if offsets:
                stored = len(offsets)
            elif syntax != uid.RLELossless and stored != declared:  # a frame may span several fragments
                stored = 0
                for fragment in fragments:
                    file.seek(fragment + 8)
                    stored += file.read(4).startswith((b"\xff\xd8\xff", b"\xff\x4f\xff\x51", b"\0\0\0\x0c"))
    if stored != declared:
        raise Unreadable(
            path, f"The header declares {declared} frames, but {stored} are stored.", EXPORT_AGAIN
        )


def _displayed(frame: NDArray[Any], data: Dataset) -> Pixels:
    if data.PhotometricInterpretation == "PALETTE COLOR":
        return to_8_bits(apply_color_lut(frame, data)[..., :3], data.RedPaletteColorLookupTableDescriptor[2])
    pixels = frame if frame.dtype == np.uint8 else to_8_bits(frame, data.BitsStored)
    return 255 - pixels if data.PhotometricInterpretation == "MONOCHROME1" else pixels


def _check_colours(path: Path, frame: Pixels, data: Dataset) -> None:
    """The darkest part of a screen is black. Left in YBR it shows as teal; converted needlessly, as green."""
    if frame.ndim == 3:
        sample = np.ascontiguousarray(frame[::4, ::4])
        brightness = grey(sample)
        darkest = np.median(sample[brightness <= np.quantile(brightness, 0.1)], axis=0)
        if any((abs(darkest - wrong) <= (70, 20, 40)).all() for wrong in ((0, 128, 128), (0, 135, 0))):
            cause = f"The background is green, so the colour tag ({data.PhotometricInterpretation}) is wrong."
            raise Unreadable(path, cause, "Export it again; an anonymiser may have changed the tag.")


def _regions(data: Dataset, spatial_format: int, data_type: int | None = None) -> list[Dataset]:
    return [
        region
        for region in data.get("SequenceOfUltrasoundRegions") or []
        if region.get("RegionSpatialFormat") == spatial_format
        and data_type in (None, region.get("RegionDataType"))
    ]


def _mode(data: Dataset) -> str | None:
    # UltrasoundColorDataPresent is no guide: scanners set it for a coloured logo.
    if _regions(data, _FORMAT_SPECTRAL):
        return "spectral Doppler"
    if _regions(data, _FORMAT_M_MODE):
        return "M-mode"
    return "colour Doppler" if _regions(data, _FORMAT_2D, _TYPE_COLOUR_FLOW) else None


def _panes(data: Dataset) -> tuple[tuple[Pane, ...], tuple[str, ...]]:
    width, height = data.Columns, data.Rows
    whole = (0, 0, width, height)
    panes: list[Pane] = []
    for region in _regions(data, _FORMAT_2D, _TYPE_TISSUE) or _regions(data, _FORMAT_2D):
        x0, y0, x1, y1 = (
            int(region.get(f"RegionLocation{end}") or 0) for end in ("MinX0", "MinY0", "MaxX1", "MaxY1")
        )
        # The far corner is inclusive, and some scanners put it a pixel or two outside.
        if not (0 <= x0 < x1 <= width + 2 and 0 <= y0 < y1 <= height + 2):
            note = "Its regions do not fit the image, which was resized or cropped. Its scale is not used."
            return (Pane(whole),), (note,)
        in_cm = region.get("PhysicalUnitsXDirection") == region.get("PhysicalUnitsYDirection") == _UNIT_CM
        deltas_mm = [10 * abs(region.get(f"PhysicalDelta{axis}") or 0) for axis in "XY"]
        panes.append(
            Pane((x0, y0, min(x1 + 1, width), min(y1 + 1, height)), _scale(deltas_mm) if in_cm else None)
        )
    if not panes:
        spacing = data.get("PixelSpacing")
        scale = (
            _scale(list(spacing)[::-1]) if data.get("PixelSpacing") and data["PixelSpacing"].VM == 2 else None
        )
        # Converters write 1\1 where they know nothing.
        return (Pane(whole, None if scale == (1, 1) else scale),), ()
    outer: list[Pane] = []
    for pane in sorted(panes, key=lambda pane: (pane.box[0] - pane.box[2]) * (pane.box[3] - pane.box[1])):
        x0, y0, x1, y1 = pane.box
        if not any(
            a <= x0 and b <= y0 and x1 <= c and y1 <= d for a, b, c, d in (kept.box for kept in outer)
        ):
            outer.append(pane)
    return tuple(sorted(outer, key=lambda pane: pane.box)), ()


def _scale(mm_per_px: Sequence[float]) -> tuple[float, float] | None:
    across, down = (round(float(size), 8) for size in mm_per_px)
    return (across, down) if 0.002 <= across <= 2 and 0.25 <= down / across <= 4 else None
