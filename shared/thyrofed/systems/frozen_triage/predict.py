"""A slide's triage, its heatmap over a thumbnail, and its lesions for QuPath."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from PIL import Image
from shapely.geometry import MultiPolygon, Polygon, mapping

from thyrofed.model import Model
from thyrofed.readers import Unreadable
from thyrofed.readers.inputs import listed
from thyrofed.readers.layout import files_under
from thyrofed.readers.slides.cells import mpp_of
from thyrofed.readers.slides.slide import open_slide, slides_among
from thyrofed.readers.slides.specimen import Overview, look_over
from thyrofed.systems.frozen_triage.findings import Examiner, Fitted, probabilities, triage
from thyrofed.systems.frozen_triage.heatmap import Heatmap, require_resolution
from thyrofed.systems.frozen_triage.tree import SIZES

HOT = (255, 230, 0)  # as far as can be from both stains


def predict(model: Model, examiner: Examiner, inputs: Sequence[str]) -> Iterator[dict[str, Any]]:
    for name, given in listed(inputs):
        if isinstance(given, str):
            yield {"input": name} | _unread(given)
        elif given.cells is None and given.path.is_dir():
            paths = slides_among(files_under(given.path))
            yield from ({"input": str(path)} | _row(model, examiner, path, {}) for path in paths)
            if not paths:
                yield {"input": name, "error": "The folder holds no slides."}
        else:
            yield {"input": name} | _row(model, examiner, given.path, given.cells or {})


def _unread(cause: str) -> dict[str, Any]:
    return {"prediction": "review", "reason": "the slide could not be examined", "error": cause}


def _row(model: Model, examiner: Examiner, path: Path, values: Mapping[str, str]) -> dict[str, Any]:
    try:
        mpp = mpp_of(values)
    except ValueError as error:
        return _unread(str(error))
    try:
        overview = look_over(open_slide(path, mpp))
        specimen = overview.specimen
        require_resolution(specimen, examiner.options.mpp)
        specimen.require_tissue()
        finding, heatmap, lesions = examiner.examine(specimen)
    except Unreadable as error:
        return _unread(f"{error.cause} {error.remedy}")
    probability = float(probabilities(model, [finding])[0])
    verdict, reason = triage(Fitted.model_validate(model.settings).triage, probability, finding)
    in_px = shapely.transform(MultiPolygon(lesions), lambda points: points * heatmap.step / heatmap.cell_mm)
    return {
        "probability": probability,
        "prediction": verdict,
        "reason": reason,
        "lesions": len(lesions),
        **{size: finding.features[size] for size in SIZES},
        "tissue_mm2": round(heatmap.tissue.sum() * heatmap.cell_mm**2, 3),
        "lost_tiles": finding.lost_tiles,
        "heatmap": _overlay(overview, heatmap, in_px),
        "geojson": _geojson(list(in_px.geoms), lesions),
    }


def _overlay(overview: Overview, heatmap: Heatmap, lesions: MultiPolygon) -> bytes:
    picture = Image.fromarray(overview.pixels)
    scale = overview.specimen.step / heatmap.step
    box = (0, 0, picture.width * scale, picture.height * scale)
    picture.paste(
        HOT, mask=Image.fromarray(heatmap.heat // 2).transform(picture.size, Image.Transform.EXTENT, box)
    )
    return replace(overview, pixels=np.asarray(picture)).png(lesions)


def _geojson(in_px: Sequence[Polygon], in_mm: Sequence[Polygon]) -> bytes:
    """QuPath counts full-resolution pixels from the corner of the scanned area, as we do."""
    features = [
        {
            "type": "Feature",
            "geometry": mapping(shapely.set_precision(lesion.simplify(0), 0.1)),
            "properties": {
                "objectType": "annotation",
                "name": f"Lesion {number}",
                "classification": {"name": "Tumor", "color": [200, 0, 0]},
                "measurements": {"Area mm^2": round(measured.area, 4)},
            },
        }
        for number, (lesion, measured) in enumerate(zip(in_px, in_mm, strict=True), 1)
    ]
    return json.dumps({"type": "FeatureCollection", "features": features}).encode()
