"""Which files in a folder are images, and which annotation belongs to an image. Decodes nothing."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from thyrofed.readers import tables

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")
# What lies among the images of an export. Any other file is tried, so none is passed over in silence.
_COMPANIONS = tables.SUFFIXES | {
    *(".xml", ".json", ".yaml", ".yml", ".md", ".pdf", ".doc", ".docx", ".htm", ".html", ".css", ".js"),
    *(".geojson", ".db", ".ini", ".inf", ".exe", ".dll", ".log", ".cache"),
}
_ANNOTATION_FOLDERS = ("Annotations", "annotations", "labels", "masks")
_IMAGE_FOLDERS = ("jpegimages", "images", "image", "img")
_MASK_ENDINGS = ("_mask", "-mask")


def is_dicom(path: Path) -> bool:
    """By content: PACS exports often have no suffix, and old ones no preamble either."""
    with path.open("rb") as file:
        start = file.read(132)
    return start[128:] == b"DICM" or (start[:2] in (b"\2\0", b"\x08\0") and start[3:4] == b"\0")


def files_under(folder: Path, skip: Collection[Path] = ()) -> list[Path]:
    """In a fixed order, through links, without hidden files. A folder that cannot be opened is listed."""
    files: list[Path] = []
    errors: list[OSError] = []
    seen = set(skip)
    for parent, folders, names in os.walk(folder, onerror=errors.append, followlinks=True):
        seen.add(here := Path(parent).resolve())
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith((".", "__MACOSX", "@eaDir")) and (here / name).resolve() not in seen
        )
        files += [Path(parent, name) for name in names if not name.startswith((".", "~$"))]
    return sorted(files + [Path(error.filename) for error in errors])


def images_under(folder: Path, skip: Collection[Path] = ()) -> list[Path]:
    return [
        path
        for path in files_under(folder, skip)
        if path.suffix.lower() not in _COMPANIONS
        and path.name.upper() not in ("DICOMDIR", "LOCKFILE", "VERSION", "README", "LICENSE")
        and not path.stem.lower().endswith(_MASK_ENDINGS)
        and not set(path.relative_to(folder).parts[:-1]) & set(_ANNOTATION_FOLDERS)
    ]


def ddti_name(image: Path) -> tuple[str, str] | None:
    """DDTI calls its images CASE_NUMBER.jpg, and has one CASE.xml for them."""
    match = re.fullmatch(r"(\d+)_(\d+)", image.stem)
    return (match[1], match[2]) if match else None


def annotation_beside(image: Path) -> Path | None:
    """The annotation that a labelling tool would have saved for this image."""
    drawn = [image.stem + suffix for suffix in (".xml", ".json", ".txt")]
    masks = [image.stem + ending + suffix for ending in _MASK_ENDINGS for suffix in PICTURE_SUFFIXES]
    candidates = [image.parent / name for name in drawn + masks]
    if name := ddti_name(image):
        candidates.append(image.parent / f"{name[0]}.xml")
    names = drawn + masks + [image.stem + suffix for suffix in PICTURE_SUFFIXES]
    for parent in image.absolute().parents[:2]:  # images/a.png, or images/train/a.png
        if parent.name.lower() in _IMAGE_FOLDERS:
            below = image.absolute().parent.relative_to(parent)
            folders = [parent.with_name(name) / below for name in _ANNOTATION_FOLDERS]
            candidates += [folder / name for folder in folders if os.path.isdir(folder) for name in names]  # noqa: PTH112
    # Unlike Path.is_file, this never raises, whatever the name or the permissions.
    return next((path for path in candidates if os.path.isfile(path)), None)  # noqa: PTH113
