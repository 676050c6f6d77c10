"""The dvt demo: made-up hospitals, each with neck-and-chest phantoms as DICOM series and a case table."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, FileMetaDataset, uid
from scipy import ndimage

from thyrofed.spreadsheet import write_csv

PADDING = -2000
SMALLEST_GLAND_MM2 = 30  # a slice with less is not marked


@dataclass(frozen=True)
class Scanner:
    model: str
    matrix: int
    pixel_mm: float
    step_mm: float
    noise_hu: float
    blur_px: float  # the kernel: it smooths edges and noise alike
    padded: bool  # one vendor: signed pixels, padding outside the circle, head first. The other: the opposite


@dataclass(frozen=True)
class Hospital:
    name: str
    patients: int
    scanner: Scanner


HOSPITALS = (
    Hospital("harbor", 110, Scanner("Round 64", 144, 1.35, 5.0, noise_hu=12, blur_px=0.7, padded=True)),
    Hospital("hillside", 110, Scanner("Square 128", 128, 1.5, 6.0, noise_hu=17, blur_px=0.4, padded=False)),
    Hospital("riverside", 80, Scanner("Round 16", 136, 1.45, 5.5, noise_hu=15, blur_px=0.55, padded=True)),
)

STUDY = """\
name: ct-demo
system: dvt
target: malignant
held_out: riverside
"""

# An ellipsoid: its centre and radii in millimetres (left, back, up), and its Hounsfield units.
Part = tuple[tuple[float, float, float], tuple[float, float, float], float]
_LONG = 1e4


class Neck:
    """One patient. The windpipe runs along the z axis, and the thyroid's middle is near z = 0.

    A cancer is a lumpy nodule that enhances less than the gland, sometimes with a speck of calcium. Half of
    all glands have a small cyst, which is darker than a cancer, and glands differ more than lesions do.
    """

    def __init__(self, rng: np.random.Generator, *, malignant: bool) -> None:
        def about(middle: float, spread: float) -> float:
            return middle + spread * rng.uniform(-1, 1)

        self.size, self.turn, self.cover_mm = about(1, 0.1), about(0, 0.1), about(22, 4)
        self.fat_hu, self.muscle_hu, self.chest_mm = about(-95, 15), about(58, 8), about(-36, 8)
        gland_hu, artery_hu, vein_hu = about(160, 30), about(210, 50), about(150, 50)
        self.organs: list[Part] = [((0, 33, 0), (14, 11, _LONG), 420), ((3, 15, 0), (8, 5, _LONG), 35)]
        self.gland: list[Part] = [((0, -11, about(-7, 3)), (13, about(3, 1), about(8, 2)), gland_hu)]
        for side in (-1, 1):
            radii = (about(10.5, 1.5), about(12, 2), about(22, 3))
            self.gland.append(((side * (7 + radii[0]), about(0, 2), about(0, 2)), radii, gland_hu))
            self.organs += [
                ((side * about(32, 2), about(11, 3), 0), (3.5, 3.5, _LONG), artery_hu),
                ((side * about(41, 2), about(6, 3), 0), (about(6, 2), about(5, 1), _LONG), vein_hu),
                ((side * 8, -8, about(42, 4)), (7, 6, 13), about(130, 50)),  # the larynx's cartilage
                ((side * 34, -16, self.chest_mm), (20, 6, 8), 500),  # collar bone
                ((side * 66, 46, self.chest_mm - 110), (50, 54, 115), -820),  # lung
            ]
        self.organs += [
            ((about(12, 4), about(0, 4), self.chest_mm - 36), (22, 15, 17), artery_hu),  # aortic arch
            ((0, -24, self.chest_mm - 70), (15, 5, 62), 350),  # breastbone
            ((about(9, 9), 20, self.chest_mm - 115), (48, 38, 50), vein_hu),  # heart
        ]

        self.head: list[Part] = [
            ((0, 30, 165), (76, 92, 95), about(30, 60)),
            ((0, -15, 92), (44, 36, 20), 900),  # jaw
            ((0, -9, 92), (37, 33, 21), self.muscle_hu),
            ((0, 32, 185), (70, 84, 70), 900),  # skull
            ((0, 32, 185), (63, 77, 63), about(32, 6)),
            ((0, -30, 125), (about(7, 3), 32, 25), -1000),  # nose
        ]
        for side in (-1, 1):
            self.head += [
                ((side * 26, -28, 122), (17, 20, 20), 700),
                ((side * 26, -28, 122), (about(13, 2), 17, 17), -1000),  # sinus
                ((side * 31, -34, 152), (19, 24, 17), self.fat_hu),
                ((side * 31, -42, 152), (12, 12, 12), 15),  # eye
            ]

        def in_a_lobe() -> NDArray[np.float64]:
            centre, radii, _ = self.gland[rng.integers(1, 3)]
            return np.asarray(centre + rng.uniform(-0.4, 0.4, 3) * radii)

        self.lesions: list[Part] = []
        if malignant:
            centre, radius, hu = in_a_lobe(), about(6.5, 2.5), gland_hu - about(75, 25)
            self.lesions += [(tuple(centre + rng.normal(0, 1.5, 3)), (radius,) * 3, hu) for _ in range(3)]
            if rng.random() < 0.3:
                self.lesions.append((tuple(centre + rng.normal(0, 2, 3)), (1, 1, 3), 300))
        if rng.random() < 0.5:
            self.lesions.append((tuple(in_a_lobe()), (about(2.2, 0.7),) * 3, 25))

    def slice(
        self, x: NDArray[np.floating], y: NDArray[np.floating], z: float
    ) -> tuple[NDArray[np.float32], int]:
        """Hounsfield units at the places (x, y) at height z, and how many of them are thyroid."""

        def inside(part: Part, power: int = 2) -> NDArray[np.bool_]:
            (left, back, up), (wide, deep, high), _ = part
            room = 1 - abs((z - up) / high) ** power
            return ((x - left) / wide) ** 2 + ((y - back) / deep) ** 2 < room if room > 0 else nowhere

        nowhere = np.zeros(x.shape, bool)
        shoulders = float(np.clip((self.chest_mm + 45 - z) / 45, 0, 1))
        wide, deep = 56 + 100 * shoulders**2, 56 + 22 * shoulders
        back = deep - self.cover_mm - 12 * shoulders**3
        body = [((0, back, z), (wide - less, deep - less, 1), hu) for less, hu in self._layers()]
        hu, gland = np.full(x.shape, -1000, np.float32), nowhere
        below = [*body, ((0, 8, z), (47, 20, 1), self.fat_hu / 3), *self.organs] if z < 110 else []
        for part in [self.head[0], *below, *self.head[1:]]:
            hu[inside(part)] = part[2]
        for part in self.gland:
            gland = gland | inside(part, power=6)  # blunt poles
        hu[gland] = self.gland[0][2]
        for part in self.lesions:
            hu[inside(part) & gland] = part[2]
        windpipe = inside(((0, 0, 0), (8, 8.5, 70 - self.chest_mm), 0), power=12)
        hu[windpipe] = -1000
        return hu, int(np.count_nonzero(gland & ~windpipe))

    def _layers(self) -> list[tuple[float, float]]:
        return [(0, 30), (1.5, self.fat_hu), (self.cover_mm - 15, self.muscle_hu)]


def scan(
    neck: Neck, scanner: Scanner, heights_mm: NDArray[np.float64], rng: np.random.Generator
) -> tuple[NDArray[np.float32], range]:
    """The slices at the given heights, from the lowest up, and those that show the thyroid."""
    across = (np.arange(scanner.matrix) - scanner.matrix / 2) * scanner.pixel_mm / neck.size
    x, y = np.meshgrid(across + rng.uniform(-8, 8), across + rng.uniform(20, 45))
    x, y = (x + neck.turn * y).astype(np.float32), (y - neck.turn * x).astype(np.float32)
    slices, areas_px = zip(*(neck.slice(x, y, z / neck.size) for z in heights_mm), strict=True)
    blur = (0, scanner.blur_px, scanner.blur_px)
    noise = ndimage.gaussian_filter(rng.standard_normal((len(slices), *x.shape), np.float32), blur)
    hu = ndimage.gaussian_filter(np.array(slices), blur) + noise * (scanner.noise_hu / noise.std())
    shown = np.flatnonzero(np.array(areas_px) * scanner.pixel_mm**2 >= SMALLEST_GLAND_MM2)
    return hu, range(shown[0], shown[-1] + 1) if len(shown) else range(0)


def datasets(hu: NDArray[np.float32], scanner: Scanner, patient: str) -> Iterator[Dataset]:
    """In the order of scanning. To save time it is one data set, changed from slice to slice."""

    def named(level: object) -> uid.UID:
        return uid.generate_uid(entropy_srcs=["thyrofed CT phantom", patient, str(level)])

    data = Dataset()
    data.file_meta = FileMetaDataset()
    data.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    data.SOPClassUID, data.Modality = uid.CTImageStorage, "CT"
    data.ImageType = ["ORIGINAL", "PRIMARY", "AXIAL"]
    data.StudyInstanceUID, data.SeriesInstanceUID, data.FrameOfReferenceUID = map(named, "abc")
    data.PatientID, data.PatientName = patient, f"Phantom^{patient}"
    data.Manufacturer, data.ManufacturerModelName = "thyrofed phantom", scanner.model
    data.SeriesNumber, data.SeriesDescription, data.ContrastBolusAgent = 2, "SYNTHETIC NECK CHEST", "iodine"
    data.Rows, data.Columns = hu.shape[1:]
    data.PixelSpacing, data.SliceThickness = [scanner.pixel_mm] * 2, scanner.step_mm
    data.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
    data.SamplesPerPixel, data.PhotometricInterpretation, data.BitsAllocated = 1, "MONOCHROME2", 16
    data.BitsStored, data.HighBit, data.PixelRepresentation = (16, 15, 1) if scanner.padded else (12, 11, 0)
    data.RescaleSlope, data.RescaleIntercept = 1, -1024
    stored = np.rint(hu + 1024).clip(0, 4095).astype("<i2")
    if scanner.padded:
        data.add_new("PixelPaddingValue", "SS", PADDING)
        stored[:, np.hypot(*np.indices(hu.shape[1:]) - data.Rows / 2) > data.Rows / 2] = PADDING
    for instance, number in enumerate(range(len(hu))[:: -1 if scanner.padded else 1], 1):
        data.SOPInstanceUID, data.InstanceNumber = named(instance), instance
        data.ImagePositionPatient = [-100, -100, number * scanner.step_mm]
        data.PixelData = stored[number].tobytes()
        yield data


def write_series(folder: Path, hu: NDArray[np.float32], scanner: Scanner, patient: str) -> None:
    folder.mkdir(parents=True)
    for data in datasets(hu, scanner, patient):
        data.save_as(folder / f"IM{data.InstanceNumber}", enforce_file_format=True)


def write_demo(out: Path, share: float = 1.0) -> None:
    """Always writes the same bytes. `share` scales the numbers of patients."""
    (out / "sites").mkdir(parents=True, exist_ok=True)
    for seed, hospital in enumerate(HOSPITALS):
        rng, rows = np.random.default_rng(seed), []
        for number in range(1, round(share * hospital.patients) + 1):
            patient, malignant = f"{hospital.name.upper()}-{number:04}", number % 2 == 0
            # Most scans are short, which keeps the demo small. Some go on to the heart, or through the head.
            lowest_mm = rng.uniform(-85, -55) - 90 * (rng.random() < 0.1)
            highest_mm = rng.uniform(25, 55) + 170 * (rng.random() < 0.15)
            heights_mm = np.arange(lowest_mm, highest_mm, hospital.scanner.step_mm)
            hu, thyroid = scan(Neck(rng, malignant=malignant), hospital.scanner, heights_mm, rng)
            write_series(out / "data" / hospital.name / patient, hu, hospital.scanner, patient)
            cells = {
                "malignant": "yes" if malignant else "no",
                "thyroid_slices": f"{thyroid[0]}-{thyroid[-1]}",
            }
            rows.append({"patient": patient, "image": patient, **cells})
        write_csv(out / "data" / hospital.name / "cases.csv", rows)
        (out / "sites" / f"{hospital.name}.yaml").write_text(
            f"name: {hospital.name}\n"
            "synthetic: true  # generated data; reports then say so\n"
            f"ct: {{table: ../data/{hospital.name}/cases.csv}}\n"
        )
    (out / "study.yaml").write_text(STUDY)
    print("This demo starts from ImageNet weights (22 MB), which are fetched from huggingface.co once.")
