"""Four made-up hospitals with DICOM files, outlines and a case table, and the classifier's demo on them."""

import io
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate

from thyrofed.spreadsheet import write_csv
from thyrofed_sim.phantoms.tissue import HEIGHT_PX, WIDTH_PX, Lesion, Scanner, scan

SCREEN_PX = (352, 264)
LEFT_PX, TOP_PX = 44, 44  # where the scan lies on the screen
ZOOMED_RADIUS_PX = (22, 38)


@dataclass(frozen=True)
class Hospital:
    name: str
    patients: int
    prevalence: float
    scanner: Scanner


HOSPITALS = (
    Hospital("harbor", 180, 0.30, Scanner("Fine 12", 0.16, (0.6, 1.2), 125, 4.6, fade_db=2)),
    Hospital("hillside", 140, 0.60, Scanner("Coarse 7", 0.19, (0.9, 2.2), 100, 4.0, fade_db=6)),
    Hospital("lakeside", 120, 0.45, Scanner("Wide 9", 0.17, (0.8, 1.5), 145, 5.6, fade_db=0, taper_px=26)),
    Hospital("riverside", 140, 0.38, Scanner("Soft 10", 0.18, (1.0, 1.7), 115, 5.0, fade_db=4, taper_px=12)),
)

STUDY = """\
# A small network, trained from scratch so that nothing is downloaded. On real images, leave out `network`,
# `pretrained` and `size` to start from pretrained weights.
name: ultrasound-demo
system: classifier
target: malignant
options: {network: test_nfnet, pretrained: false, input: nodule, size: 64}
training: {rounds: 5}
held_out: riverside
compare: [local, pooled]
"""


# From a hospital and its generator to one patient's nodule, and the patient's cells in the case table.
Draw = Callable[[Hospital, np.random.Generator], tuple[Lesion, dict[str, str]]]
Marks = Literal["outline", "box", "none"]


def write_demo(out: Path, share: float = 1.0) -> None:
    """Always writes the same bytes. `share` scales the numbers of patients."""
    for seed, hospital in enumerate(HOSPITALS):
        write_site(out, hospital, benign_or_malignant, share=share, seed=seed)
    (out / "study.yaml").write_text(STUDY)


def benign_or_malignant(hospital: Hospital, rng: np.random.Generator) -> tuple[Lesion, dict[str, str]]:
    malignant = rng.random() < hospital.prevalence
    return Lesion.draw(rng, malignant), {"malignant": "yes" if malignant else "no"}


def write_site(
    out: Path,
    hospital: Hospital,
    draw: Draw,
    *,
    share: float,
    seed: int,
    marks: Marks = "outline",
    zoomed: bool = False,
) -> None:
    """`out`/sites/NAME.yaml, and the hospital's files under `out`/data/NAME.

    If `zoomed`, each view has its own scale, chosen so that a nodule's size in pixels tells nothing.
    """
    folder, rng, rows = out / "data" / hospital.name, np.random.default_rng(seed), []
    for needed in (out / "sites", folder / "images", *([] if marks == "none" else [folder / "outlines"])):
        needed.mkdir(parents=True, exist_ok=True)
    for number in range(1, round(share * hospital.patients) + 1):
        patient, (lesion, cells) = f"{hospital.name.upper()}-{number:04}", draw(hospital, rng)
        for view in range(1, 2 + (rng.random() < 0.3)):
            if zoomed:
                scanner = replace(
                    hospital.scanner, mm_per_px=lesion.radius_mm / rng.uniform(*ZOOMED_RADIUS_PX)
                )
                hospital = replace(hospital, scanner=scanner)
            pixels, outline = scan(lesion, hospital.scanner, rng)
            row = {"patient": patient, "image": f"images/{patient}-{view}.dcm"}
            dicom = _dicom(_screen(pixels, hospital, patient), hospital, patient, view)
            dicom.save_as(folder / row["image"], enforce_file_format=True)
            if marks != "none":
                row["annotation"] = f"outlines/{patient}-{view}.json"
                (folder / row["annotation"]).write_text(_labelme(outline, row["image"], marks))
            rows.append(row | cells)
    write_csv(folder / "cases.csv", rows)
    (out / "sites" / f"{hospital.name}.yaml").write_text(
        f"name: {hospital.name}\n"
        "synthetic: true  # generated data; reports then say so\n"
        f"ultrasound: {{table: ../data/{hospital.name}/cases.csv}}\n"
    )


@lru_cache(maxsize=1)
def _empty_screen(hospital: Hospital) -> Image.Image:
    screen = Image.new("L", SCREEN_PX)
    pen, right = ImageDraw.Draw(screen), LEFT_PX + WIDTH_PX
    pen.rectangle((0, 0, SCREEN_PX[0], 29), fill=48)
    pen.text((6, 3), f"{hospital.name.upper()} HOSPITAL   SYNTHETIC PHANTOM", fill=235, font=_font())
    pen.text((LEFT_PX, TOP_PX + HEIGHT_PX + 9), f"{hospital.scanner.model}   THYROID", fill=200, font=_font())
    for step in range(64):
        pen.line((12, TOP_PX + step, 18, TOP_PX + step), fill=255 - 4 * step)
    for depth_cm, y in enumerate(
        np.arange(TOP_PX, TOP_PX + HEIGHT_PX, 10 / hospital.scanner.mm_per_px).tolist()
    ):
        pen.line((right + 10, y, right + 15, y), fill=220)
        pen.text((right + 20, y - 6), str(depth_cm), fill=220, font=_font())
    return screen


@cache
def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default()


def _screen(pixels: NDArray[np.uint8], hospital: Hospital, patient: str) -> Image.Image:
    screen = _empty_screen(hospital).copy()
    screen.paste(Image.fromarray(pixels), (LEFT_PX, TOP_PX))
    ImageDraw.Draw(screen).text((6, 15), f"ID {patient}", fill=235, font=_font())
    return screen


def _labelme(outline: NDArray[np.float32], image: str, marks: Marks) -> str:
    if marks == "box":
        outline = np.array([outline.min(axis=0), outline.max(axis=0)])
    points = (outline + np.array([LEFT_PX, TOP_PX], float)).round(1).tolist()
    shape = {"label": "nodule", "shape_type": "rectangle" if marks == "box" else "polygon", "points": points}
    width, height = SCREEN_PX
    about = {"imagePath": f"../{image}", "imageData": None, "imageWidth": width, "imageHeight": height}
    return json.dumps({"shapes": [shape], **about})


def _dicom(screen: Image.Image, hospital: Hospital, patient: str, view: int) -> Dataset:
    region = Dataset()
    region.RegionSpatialFormat, region.RegionDataType, region.RegionFlags = 1, 1, 0  # a 2D picture of tissue
    region.RegionLocationMinX0, region.RegionLocationMaxX1 = LEFT_PX, LEFT_PX + WIDTH_PX - 1
    region.RegionLocationMinY0, region.RegionLocationMaxY1 = TOP_PX, TOP_PX + HEIGHT_PX - 1
    region.PhysicalUnitsXDirection = region.PhysicalUnitsYDirection = 3  # centimetres
    region.PhysicalDeltaX = region.PhysicalDeltaY = hospital.scanner.mm_per_px / 10

    data = Dataset()
    data.file_meta = FileMetaDataset()
    data.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    data.SOPClassUID, data.Modality = uid.UltrasoundImageStorage, "US"
    data.StudyInstanceUID, data.SeriesInstanceUID, data.SOPInstanceUID = (
        uid.generate_uid(entropy_srcs=["thyrofed phantom", patient, level])
        for level in ("study", "series", f"view {view}")
    )
    data.ImageType, data.SeriesNumber, data.InstanceNumber = ["DERIVED", "SECONDARY"], 1, view
    data.PatientID, data.PatientName = patient, f"Phantom^{patient}"
    data.InstitutionName, data.Manufacturer = hospital.name, "thyrofed phantom"
    data.ManufacturerModelName = hospital.scanner.model
    # The standard requires these to be present, and lets them be empty.
    data.PatientBirthDate = data.PatientSex = data.StudyDate = data.StudyTime = data.StudyID = ""
    data.ReferringPhysicianName = data.AccessionNumber = data.PatientOrientation = ""
    data.SequenceOfUltrasoundRegions = [region]
    data.Columns, data.Rows = screen.size
    data.SamplesPerPixel, data.PhotometricInterpretation = 1, "MONOCHROME2"
    data.BitsAllocated, data.BitsStored, data.HighBit, data.PixelRepresentation = 8, 8, 7, 0
    data.BurnedInAnnotation, data.LossyImageCompression = "YES", "01"
    jpeg = io.BytesIO()
    screen.save(jpeg, "JPEG", quality=88)
    data.PixelData = encapsulate([jpeg.getvalue()])
    return data
