"""Measures frozen-triage through the command line: python -m benchmarks.frozen_triage DATA OUT [PART...]

DATA holds slides/colon_tiles. The parts are `colon`, `tiling` and `huge`; the last two use the first's model.
Run `huge` by itself: a command's peak memory counts this process's too.
"""

import csv
import json
import shutil
import sys
from itertools import repeat
from pathlib import Path

import numpy as np
import shapely
import tifffile
from PIL import Image
from shapely.geometry import shape

from benchmarks.command import thyrofed
from thyrofed.systems.frozen_triage.patches import held_back
from thyrofed.systems.frozen_triage.settings import Options
from thyrofed_sim.phantoms import slides

SIDE_PX = 896
# Each site's stain, as factors on the optical density in red, green and blue; and its slides by split.
SITES = {
    "east": ((1.0, 1.0, 1.0), {"train": 34, "validation": 8, "test": 8}),
    "north": ((1.2, 1.05, 0.9), {"train": 34, "validation": 8, "test": 8}),
    "south": ((0.75, 0.9, 0.95), {"train": 34, "validation": 8, "test": 8}),
    "west": ((0.9, 0.8, 0.7), {"test": 60}),
}
# Of the 200 tiles of each class, how many each use has to itself.
POOLS = {"U-Net": 90, "forest": 30, "validation": 25, "test": 15, "west": 40}
STUDY = Path(__file__).parent.parent / "simulations" / "studies" / "frozen-triage-colon.yaml"


def pools_of(data: Path) -> dict[str, list[list[np.ndarray]]]:
    """For each use, its healthy tiles and its carcinoma tiles."""
    rng, pools = np.random.default_rng(0), {use: [] for use in POOLS}
    for kind in ("healthy", "carcinoma"):
        files = rng.permutation(sorted((data / "slides" / "colon_tiles" / kind).iterdir()))
        for use, own in zip(POOLS, np.split(files, np.cumsum(list(POOLS.values()))), strict=False):
            pools[use].append([np.asarray(Image.open(file).convert("RGB")) for file in own])
    return pools


def mosaic(tiles, stain, side_px, rng) -> Image.Image:
    """Shifted at random, so that no seam lies where a lesion ends or a window begins."""
    count = side_px // 224 + 2
    rows = [
        np.hstack([np.rot90(tiles[at], rng.integers(4)) for at in row])
        for row in rng.integers(len(tiles), size=(count, count))
    ]
    x, y = rng.integers(224, size=2)
    table = np.concatenate([255 * (np.arange(256) / 255) ** factor for factor in stain]).round().astype(int)
    return Image.fromarray(np.vstack(rows)[y : y + side_px, x : x + side_px]).point(table.tolist())


def colon_slide(pool, stain, malignant, side_px, rng):
    outlines = slides.section(side_px, (0.3, 0.7), rng)[: 1 + malignant]
    layers = [
        (outline, mosaic(tiles, stain, side_px, rng)) for outline, tiles in zip(outlines, pool, strict=False)
    ]
    return slides.mounted(layers), outlines[1] if malignant else None


def assemble(data: Path, out: Path) -> None:
    pools, rng = pools_of(data), np.random.default_rng(1)
    for site, (stain, counts) in SITES.items():
        rows = []
        for split, count in counts.items():
            names = [f"{site}-{split}-{number:02}" for number in range(count)]
            apart = held_back(names, Options().forest_share, 5)
            for number, name in enumerate(names):
                use = (
                    site
                    if site in POOLS
                    else split
                    if split in POOLS
                    else "forest"
                    if name in apart
                    else "U-Net"
                )
                picture, lesion = colon_slide(pools[use], stain, number % 2, SIDE_PX, rng)
                cells = slides.write_case(out / "data" / site, name, picture, lesion)
                rows.append(cells | {"malignant": number % 2, "split": split})
        slides.write_site(out, site, rows)


def predict(model: Path, given: Path, out: Path):
    cost = thyrofed("predict", model, given, "--out", out)
    with out.open(encoding="utf-8-sig") as file:
        return cost, list(csv.DictReader(file))


def lesions_of(row):
    features = json.loads(Path(row["geojson"]).read_text())["features"]
    return shapely.union_all([shape(feature["geometry"]) for feature in features])


def colon(data: Path, out: Path) -> None:
    assemble(data, out)
    print("simulate", thyrofed("simulate", STUDY, *sorted(out.glob("sites/*.yaml")), "--out", out / "run"))


def write_section(data: Path, path: Path, side_px: int = 6144) -> None:
    """By default, a section 10 mm wide on a slide of 16 by 12 mm."""
    picture = Image.new("RGB", (side_px * 4 // 3, side_px), slides.GLASS)
    section, _ = colon_slide(pools_of(data)["west"], SITES["west"][0], 1, side_px, np.random.default_rng(2))
    picture.paste(section, (side_px * 900 // 6144, 0))
    slides.write_slide(path, picture, slides.MPP)


def tiling(data: Path, out: Path) -> None:
    """One network under both tilings."""
    write_section(data, out / "large.tiff")
    slides.write_slide(out / "glass.tiff", Image.new("RGB", (256, 256), "pink"), slides.MPP)
    shutil.copytree(out / "run" / "model", out / "overlapping", dirs_exist_ok=True)
    description = json.loads((out / "overlapping" / "model.json").read_text())
    description["study"]["options"]["windows"] = "overlapping"
    (out / "overlapping" / "model.json").write_text(json.dumps(description))
    print("start-up", predict(out / "run", out / "glass.tiff", out / "glass.csv")[0])
    masks = []
    for model in ("run", "overlapping"):
        cost, (row,) = predict(out / model, out / "large.tiff", out / f"{model}.csv")
        masks.append(lesions_of(row))
        print(model, cost, f"tissue {float(row['tissue_mm2']) / (8192 * 6144 * 0.002**2):.0%}")
    print(f"Dice between the masks {2 * (masks[0] & masks[1]).area / (masks[0].area + masks[1].area):.4f}")


def huge(data: Path, out: Path) -> None:
    """100,000 px square at 0.25 µm, with a disc of tissue. Tiles of a kind share their bytes."""
    side_px, downsamples, rng = 100_000, (1, 4, 16, 64), np.random.default_rng(3)
    pictures = [
        Image.new("RGB", (256, 256), slides.GLASS),
        *(mosaic(tiles, (1, 1, 1), 256, rng) for tiles in pools_of(data)["U-Net"]),
    ]
    tiles = [next(slides.jpeg_tiles(picture)) for picture in pictures]
    levels = [
        ((side_px // times,) * 2, (tile for part in (tiles, repeat(b"")) for tile in part))
        for times in downsamples
    ]
    slides.write_levels(out / "huge.tiff", levels, 0.25)
    with tifffile.TiffFile(out / "huge.tiff", mode="r+") as file:
        for page in file.pages:
            centres = (np.arange(page.chunked[0]) + 0.5) * 256 / page.imagewidth - 0.5
            radii = np.hypot(centres[:, None], centres).ravel()
            kinds = (radii < 0.4).astype(int) + (radii < 0.2)
            for tag in ("TileOffsets", "TileByteCounts"):
                page.tags[tag].overwrite(np.array(page.tags[tag].value[:3])[kinds].tolist())
    cost, (row,) = predict(out / "run", out / "huge.tiff", out / "huge.csv")
    print("huge", cost, f"tissue {float(row['tissue_mm2']) / 25**2:.0%}", row["prediction"])


if __name__ == "__main__":
    data, out, *parts = sys.argv[1:]
    for part in (colon, tiling, huge):
        if part.__name__ in parts or not parts:
            part(Path(data), Path(out))
