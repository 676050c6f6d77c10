"""Reads the chosen DICOM series of a folder into a volume, slice by slice."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.filereader import read_dataset
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.utils import iter_pixels

from thyrofed.parallel import in_parallel
from thyrofed.readers import Unreadable
from thyrofed.readers.ct import codecs
from thyrofed.readers.ct.choice import RULE, Stack, choose, stacks_of
from thyrofed.readers.ct.headers import Frame, frames_of
from thyrofed.readers.ct.volume import AIR_HU, Volume, allocate, upright, whole_hu
from thyrofed.readers.dicom import EXPORT_AGAIN, decoding_plugin, failures_named, open_dicom
from thyrofed.readers.layout import images_under

Placed = list[tuple[int, Frame]]  # frames of one file, each with the number of its slice in the volume


def read_series(path: Path, wanted: str | None, files: Sequence[Path]) -> Volume:
    root = path.parent if path.name.upper() == "DICOMDIR" and path.is_file() else path
    files = files or (images_under(root) if root.is_dir() else [root])
    folder = root if root.is_dir() else root.parent
    try:
        stacks = stacks_of([frame for file in files for frame in frames_of(file)])
        stack = _chosen(path, stacks, wanted)
        hu, facts = _decode(path, stack)
    except Unreadable as error:
        where = "" if error.path == path else f"{error.path.relative_to(folder).as_posix()}: "
        raise Unreadable(path, where + error.cause, error.remedy) from None
    used = [place[0] for place in stack.places]
    others = [other for other in stacks if other is not stack]
    facts |= {
        "files": list(dict.fromkeys(frame.path.relative_to(folder).as_posix() for frame in used)),
        "series": stack.facts,
        "passed_over": [other.facts for other in others],
        "repeated_slices": len(stack.frames) - len(used),
    }
    notes = []
    if not wanted and any(other.axial and len(other.places) > 1 for other in others):
        cause = f"Of {len(stacks)} stacks of slices, {stack} is used. {RULE}"
        notes.append((cause, "To use another, give its number under `series` in the case table."))
    origins_mm = np.array([frame.origin_mm for frame in used])
    volume = Volume(*upright(hu, origins_mm, stack.steps_mm), facts)
    if len(gaps_mm := np.diff(volume.z_mm)) and gaps_mm.max() > 1.5 * gaps_mm.min():
        cause = f"Its slices are from {gaps_mm.min():.3g} to {gaps_mm.max():.3g} mm apart."
        notes.append((cause, "Each keeps its true position. If files are missing, export it again."))
    return replace(volume, notes=tuple(notes))


def _chosen(path: Path, stacks: Sequence[Stack], wanted: str | None) -> Stack:
    if not stacks:
        cause = "It holds no CT slice that states its position, orientation and pixel spacing."
        raise Unreadable(path, cause, "Give a CT series as DICOM, or a NIfTI file.")
    listed = "; ".join(map(str, stacks[:6]))
    if wanted:
        stacks = [s for s in stacks if wanted in (s.series.number, s.series.uid, s.series.study_uid)]
        if not stacks:
            raise Unreadable(path, f"It has no series {wanted}, but {listed}.", "Correct the `series` cell.")
    if len(patients := {stack.series.patient for stack in stacks}) > 1:
        raise Unreadable(path, f"It holds CT of {len(patients)} patients.", "Give one patient's folder.")
    if (stack := choose(stacks)) is None:
        raise Unreadable(path, f"No axial series is there, only {listed}.", "Export the axial slices.")
    return stack


def _decode(path: Path, stack: Stack) -> tuple[NDArray[np.int16], dict[str, Any]]:
    hu = allocate(path, (len(stack.places), *stack.frames[0].shape))

    def fill(placed: Placed) -> list[tuple[int, int, int, int]]:
        facts = []
        for number, stated, padding in _slices(placed):
            hu[number] = stated
            hu[number][padding] = AIR_HU
            total, padded = int(stated.sum(dtype=np.int64)), int(np.count_nonzero(padding))
            facts.append((int(stated.min()), int(stated.max()), total, padded))
        return facts

    used = _by_file((number, place[0]) for number, place in enumerate(stack.places))
    storage = stack.frames[0].storage
    # Uncompressed slices take little but Python, in which threads only get in each other's way.
    is_compressed = storage and storage.header.file_meta.TransferSyntaxUID in codecs.SYNTAXES
    filled = in_parallel(fill, used) if is_compressed else map(fill, used)
    lows, highs, totals, padded = zip(*chain.from_iterable(filled), strict=True)
    repeats = ((number, frame) for number, place in enumerate(stack.places) for frame in place[1:])
    for placed in _by_file(repeats):
        for number, stated, padding in _slices(placed):
            if not np.array_equal(hu[number], np.where(padding, AIR_HU, stated)):
                first = stack.places[number][0].path.name
                cause = f"It lies where {first} lies, in the same series and acquisition."
                raise Unreadable(placed[0][1].path, cause, "Export each phase as a series of its own.")
    return hu, {
        "hu_min": min(lows),
        "hu_max": max(highs),
        "hu_sum": sum(totals),
        "padding_pixels": sum(padded),
    }


def _by_file(placed: Iterable[tuple[int, Frame]]) -> list[Placed]:
    files: dict[Path, Placed] = defaultdict(list)
    for number, frame in placed:
        files[frame.path].append((number, frame))
    return [sorted(own, key=lambda pair: pair[1].index) for own in files.values()]


def _slices(placed: Placed) -> Iterator[tuple[int, NDArray[np.int16], NDArray[np.bool_]]]:
    """Each frame's number, its Hounsfield units, and where it is only padding."""
    path = placed[0][1].path
    with failures_named(path):
        data = _opened(placed[0][1])
        syntax = data.file_meta.TransferSyntaxUID
        if "PixelData" not in data:
            raise Unreadable(path, "The DICOM file is cut off: it holds no image.", EXPORT_AGAIN)
        count = int(data.get("NumberOfFrames") or 1)
        if count != len(data.get("PerFrameFunctionalGroupsSequence") or [None]):
            raise Unreadable(path, f"It does not say where each of its {count} frames lies.", EXPORT_AGAIN)
        source = path if count > 1 and data.preamble and not syntax.is_deflated else data
        indices = [frame.index for _, frame in placed]
        decoded = iter_pixels(source, indices=indices, decoding_plugin=_plugin(path, data))
        for (number, frame), stored in zip(placed, decoded, strict=True):
            if stored.shape != frame.shape or (frame.rescale is None and not data.PixelRepresentation):
                cause = "Its values are not Hounsfield units: it has colour or no RescaleIntercept."
                raise Unreadable(path, cause, "Export the original series, not a capture of it.")
            yield number, _rescaled(stored, *frame.rescale or (1, 0)), _padding(stored, data)


def _opened(frame: Frame) -> Dataset:
    if frame.storage is None:
        return open_dicom(frame.path)
    header = frame.storage.header
    with frame.path.open("rb") as file:
        file.seek(frame.storage.offset)
        is_implicit, is_little_endian = map(bool, header.original_encoding)
        data = read_dataset(file, is_implicit, is_little_endian)
    data.update(dict(header.items()))
    data.file_meta = header.file_meta
    return data


def _rescaled(stored: NDArray[Any], slope: float, intercept: float) -> NDArray[np.int16]:
    ends = intercept, int(stored.min()) + intercept, int(stored.max()) + intercept
    if slope == 1 and intercept % 1 == 0 and max(map(abs, ends)) < 2**15:  # as nearly every scanner has it
        return np.asarray(stored.astype(np.int16, copy=False) + np.int16(intercept))
    return whole_hu(stored.astype(np.float32) * slope + intercept)


def _plugin(path: Path, data: Dataset) -> str:
    syntax, missing = data.file_meta.TransferSyntaxUID, "there is no codec"
    if syntax in codecs.SYNTAXES:
        return codecs.PLUGIN
    with suppress(NotImplementedError):
        plugin, installed = decoding_plugin(data, syntax), get_decoder(syntax).available_plugins
        if plugin and plugin not in installed:
            missing = f"the codec {plugin} is not installed"
        elif syntax != uid.JPEGExtended12Bit:  # its only decoder is under the GPL
            return plugin
    raise Unreadable(path, f"Its pixels are stored as {syntax.name}, for which {missing}.", EXPORT_AGAIN)


def _padding(stored: NDArray[Any], data: Dataset) -> NDArray[np.bool_]:
    ends = []
    for value in (data.get("PixelPaddingValue"), data.get("PixelPaddingRangeLimit")):
        if value is not None:
            # Scanners write -2000 as the unsigned 63536 too.
            ends.append(value - 2**16 if data.PixelRepresentation and value >= 2**15 else value)
    return (stored >= min(ends)) & (stored <= max(ends)) if ends else np.zeros(stored.shape, bool)
