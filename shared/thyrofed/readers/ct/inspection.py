"""`thyrofed inspect` for CT."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from thyrofed.png import as_png
from thyrofed.readers import Unreadable
from thyrofed.readers.ct import is_nifti, read_volume
from thyrofed.readers.ct.exports import keys_of
from thyrofed.readers.ct.marks import marked_slices
from thyrofed.readers.ct.neck import neck_of
from thyrofed.readers.ct.pictures import overview
from thyrofed.readers.layout import images_under


def recognises(path: Path) -> bool:
    if path.is_dir() or path.name.upper() == "DICOMDIR":
        return any(map(recognises, images_under(path if path.is_dir() else path.parent)))
    try:
        return is_nifti(path) or bool(keys_of(path))
    except Unreadable:
        return False


def inspect(path: Path, annotation: Path | None, *, draw: bool) -> tuple[dict[str, Any], bytes | None]:
    volume = read_volume(path)
    marked = marked_slices(path, volume, None, annotation)
    facts = {
        "kind": "ct",
        "shape": list(volume.hu.shape),
        "pixel_mm": volume.pixel_mm.round(6).tolist(),
        "slice_gaps_mm": dict(Counter(map(str, np.diff(volume.z_mm).round(2).tolist()))),
        "tilt_degrees": round(volume.tilt_degrees, 2),
        **volume.facts,
        **({"thyroid_slices": f"{marked[0]}-{marked[-1]}"} if marked else {}),
        "notes": [{"cause": cause, "remedy": remedy} for cause, remedy in volume.notes],
    }
    return facts, as_png(overview(neck_of(volume, marked), 47)) if draw else None
