"""Generated frozen sections, as pyramidal TIFF slides with annotations and a different stain at each site."""

import io
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
import tifffile
import yaml
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw
from shapely.geometry import Polygon, mapping

from thyrofed.files import write_atomically
from thyrofed.readers.slides.cells import SUBTYPES
from thyrofed.spreadsheet import write_csv

SIDE_PX, MPP = 768, 2.0
TILE_PX = 256
GLASS = (244, 243, 245)

# For each kind of tissue: its follicles' number and radius, its nuclei's number, and its stroma's eosin.
TEXTURES = {
    "goitre": (70, 17, 500, 0.45),
    "papillary": (60, 5, 3200, 0.4),
    "solid": (0, 1, 5000, 0.3),
    "adenoma": (260, 6, 1300, 0.4),
    "fibrous": (8, 8, 2300, 0.6),
    "thyroiditis": (45, 14, 1300, 0.4),
}
# Each subtype's lesion: its tissue, and the least and greatest radius as shares of the section's.
LESIONS = {
    "PTC": ("papillary", 0.22, 0.5),
    "other TC": ("solid", 0.25, 0.5),
    "TAL": ("adenoma", 0.65, 0.8),
    "TFCN": ("fibrous", 0.6, 0.8),
    "other BTL": ("thyroiditis", 0.3, 0.6),
}
COMMON_MIX = ("NG", "PTC")
FULL_MIX = ("NG", "PTC", "TAL", "NG", "PTC", "TFCN", "NG", "PTC", "other BTL", "NG", "PTC", "other TC")


@dataclass(frozen=True)
class Laboratory:
    haematoxylin: tuple[float, float, float]  # optical densities in red, green and blue
    eosin: tuple[float, float, float]
    slides: tuple[int, int, int] = (28, 8, 12)  # to train, validate and test


LABORATORIES = {
    "east": Laboratory((1.05, 1.35, 0.55), (0.12, 1.05, 0.45)),
    "north": Laboratory((1.3, 1.45, 0.5), (0.2, 0.85, 0.25)),
    "south": Laboratory((0.8, 1.2, 0.55), (0.08, 1.2, 0.65)),
    "west": Laboratory((1.0, 1.15, 0.35), (0.1, 0.8, 0.4), (12, 6, 18)),
}

STUDY = """\
name: frozen-sections
system: frozen-triage
preset: fast
options:
  refit_recall: 0.85      # these sections are 1.5 mm wide, so the paper's cut-offs would review none
training: {rounds: 6}
held_out: west
seed: 0
"""


def blob(centre: ArrayLike, radius: float, rng: np.random.Generator) -> Polygon:
    angles = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    waves = sum(rng.uniform(0, 0.2) / k * np.cos(k * angles + rng.uniform(0, 7)) for k in range(2, 6))
    return Polygon(np.asarray(centre) + (radius * (1 + waves) * np.array([np.cos(angles), np.sin(angles)])).T)


def section(side_px: int, radii: Sequence[float], rng: np.random.Generator) -> tuple[Polygon, Polygon]:
    """The outline of a section, and of a lesion in it with a radius between those shares of the section's."""
    radius, share = 0.4 * side_px, rng.uniform(radii[0], radii[1])
    tissue = blob((side_px / 2, side_px / 2), radius, rng)
    lesion = (
        blob(side_px / 2 + rng.uniform(-0.5, 0.5, 2) * (1 - share) * radius, share * radius, rng) & tissue
    )
    return tissue, max(shapely.get_parts(lesion), key=lambda part: part.area)


def mounted(layers: Sequence[tuple[Polygon, Image.Image]]) -> Image.Image:
    """Each picture inside its outline, on glass."""
    slide = Image.new("RGB", layers[0][1].size, GLASS)
    for outline, picture in layers:
        mask = Image.new("1", slide.size)
        ImageDraw.Draw(mask).polygon(list(outline.exterior.coords), 1)
        slide.paste(picture, mask=mask)
    return slide


def texture(kind: str, laboratory: Laboratory, side_px: int, rng: np.random.Generator) -> Image.Image:
    follicles, radius, nuclei, stroma = TEXTURES[kind]
    dyes = np.zeros((TILE_PX, TILE_PX, 2), np.float32)
    dyes[..., 1] = stroma
    rows, columns = rng.integers(TILE_PX, size=(2, round(nuclei * rng.uniform(0.75, 1.25))))
    for down, across in np.ndindex(3, 3):
        dyes[rows - down, columns - across, 0] = 0.9
    for y, x in rng.integers(TILE_PX, size=(follicles, 2)):
        reach = round(radius * rng.uniform(0.6, 1.4)) + 2
        offsets = np.arange(-reach, reach + 1)
        distance = np.hypot(offsets[:, None], offsets)[..., None]
        window = np.ix_((y + offsets) % TILE_PX, (x + offsets) % TILE_PX)
        follicle = np.where(distance < reach - 2, (0, rng.uniform(0.25, 0.5)), (0.7, stroma))
        dyes[window] = np.where(distance < reach, follicle, dyes[window])
    dyes *= rng.uniform(0.8, 1.2, 2) * rng.uniform(0.8, 1.2, dyes.shape)
    pixels = np.multiply(GLASS, np.exp(-dyes @ [laboratory.haematoxylin, laboratory.eosin])).astype(np.uint8)
    return Image.fromarray(np.pad(pixels, [(0, side_px - TILE_PX)] * 2 + [(0, 0)], "wrap"))


def frozen_section(
    subtype: str, laboratory: Laboratory, rng: np.random.Generator, side_px: int = SIDE_PX
) -> tuple[Image.Image, Polygon]:
    kind, *radii = LESIONS.get(subtype, ("goitre", 0.3, 0.3))
    outlines = section(side_px, radii, rng)
    pictures = [texture(name, laboratory, side_px, rng) for name in ("goitre", kind)]
    return mounted(list(zip(outlines, pictures, strict=True))), outlines[1]


def jpeg_tiles(picture: Image.Image) -> Iterator[bytes]:
    padded = Image.new("RGB", [-(-side // TILE_PX) * TILE_PX for side in picture.size], GLASS)
    padded.paste(picture)
    for row, column in np.ndindex(padded.height // TILE_PX, padded.width // TILE_PX):
        content, x, y = io.BytesIO(), column * TILE_PX, row * TILE_PX
        padded.crop((x, y, x + TILE_PX, y + TILE_PX)).save(content, "JPEG", quality=85, subsampling=0)
        yield content.getvalue()


def write_levels(
    path: Path, levels: Sequence[tuple[tuple[int, int], Iterator[bytes]]], mpp: float | None
) -> None:
    """From each level's size and JPEG tiles. An empty tile was not scanned."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # tifffile needs another package to write JPEG, even when it is handed finished tiles. So the tiles go
    # in under the name of another compression, which is then corrected.
    with tifffile.TiffWriter(path) as writer:
        for number, ((width, height), tiles) in enumerate(levels):
            writer.write(
                tiles,
                shape=(height, width, 3),
                dtype=np.uint8,
                tile=(TILE_PX, TILE_PX),
                compression="zlib",
                photometric="ycbcr",
                subfiletype=int(number > 0),
                resolution=(1e4 / mpp,) * 2 if mpp else None,
                resolutionunit="centimeter" if mpp else None,
                metadata=None,
            )
    with tifffile.TiffFile(path, mode="r+") as file:
        for page in file.pages:
            page.aspage().tags["Compression"].overwrite(tifffile.COMPRESSION.JPEG.value)


def write_slide(
    path: Path, picture: Image.Image, mpp: float | None, downsamples: Sequence[int] = (1, 4)
) -> None:
    sizes = [(picture.width // times, picture.height // times) for times in downsamples]
    write_levels(
        path, [(size, jpeg_tiles(picture.resize(size, Image.Resampling.BOX))) for size in sizes], mpp
    )


def write_case(folder: Path, name: str, picture: Image.Image, lesion: Polygon | None) -> dict[str, str]:
    """A slide with its annotation as QuPath saves it. Returns the cells of its row."""
    write_slide(folder / f"{name}.tiff", picture, MPP)
    if lesion is None:
        return {"patient": name, "image": f"{name}.tiff", "annotation": ""}
    about = {"objectType": "annotation", "classification": {"name": "Tumor"}}
    feature = {
        "type": "Feature",
        "geometry": mapping(shapely.set_precision(lesion, 0.1)),
        "properties": about,
    }
    write_atomically(folder / f"{name}.geojson", json.dumps(feature))
    return {"patient": name, "image": f"{name}.tiff", "annotation": f"{name}.geojson"}


def write_site(out: Path, name: str, rows: Sequence[dict[str, str]]) -> None:
    write_csv(out / "data" / name / "cases.csv", rows)
    site = {"name": name, "synthetic": True, "slides": {"table": f"../data/{name}/cases.csv"}}
    write_atomically(out / "sites" / f"{name}.yaml", yaml.safe_dump(site, sort_keys=False))


def write_laboratory(out: Path, name: str, laboratory: Laboratory, side_px: int = SIDE_PX) -> None:
    rng, rows = np.random.default_rng(list(name.encode())), list[dict[str, str]]()
    for split, count in zip(("train", "validation", "test"), laboratory.slides, strict=True):
        mix = COMMON_MIX if split == "train" else FULL_MIX
        for number in range(count):
            subtype = mix[number % len(mix)]
            picture, lesion = frozen_section(subtype, laboratory, rng, side_px)
            cells = write_case(
                out / "data" / name, f"{name}-{len(rows):03}", picture, lesion if SUBTYPES[subtype] else None
            )
            rows.append(cells | {"subtype": subtype, "split": split})
    write_site(out, name, rows)


def write_demo(out: Path) -> None:
    for name, laboratory in LABORATORIES.items():
        write_laboratory(out, name, laboratory)
    write_atomically(out / "study.yaml", STUDY)
