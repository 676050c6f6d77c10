"""What a kind of image supplies so that a site can list, cache, split and check it, and the registry."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar

from numpy.typing import NDArray

from thyrofed.cases import Case, Modality
from thyrofed.errors import InputError
from thyrofed.readers import Unreadable, require_file
from thyrofed.readers.layout import is_dicom
from thyrofed_client.cohort.entries import Entry, Finding, Listing
from thyrofed_client.site import Images, Site

if TYPE_CHECKING:
    from PIL.Image import Image

IMAGING: dict[Modality, str] = {
    "ultrasound": "thyrofed_client.cohort.ultrasound:UltrasoundImaging",
    "ct": "thyrofed_client.cohort.ct:CtImaging",
    "slides": "thyrofed_client.cohort.slides:SlideImaging",
}

Facts = dict[str, Any]
Keys = dict[str, str]  # what a file says of itself: "patient", "accession", and further cells of its case
Found = tuple[str, Path, Keys | Unreadable]  # in a site's folder: the name for the staff, the path, the keys


@dataclass(frozen=True)
class Decoded:
    """One case as the cache keeps it."""

    facts: Facts = field(default_factory=dict)  # plain JSON, with no path in it
    arrays: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # they come back mapped and read-only
    # Hashes of its pixels. Cases that share one are duplicates. So are those whose arrays "print FRAME"
    # correlate, if there are such: see `duplicates.fingerprint`.
    frames: Sequence[str] = ()
    notes: Sequence[tuple[str, str]] = ()  # warnings, as cause and remedy


def keys_in_header(path: Path) -> Keys:
    require_file(path)
    if not is_dicom(path):
        return {}
    from thyrofed.readers.dicom import read_header

    return {key: value for key, value in asdict(read_header(path)).items() if value}


class Imaging(ABC):
    """One modality of one site. The methods are in the order in which they are used."""

    title: ClassVar[str]
    gallery: ClassVar[str]  # what the pictures on the check page show, and what to look for in them
    cells: ClassVar[tuple[str, ...]] = ()  # those of a row that `decode` reads

    def __init__(self, source: Images) -> None:
        self.source = source

    def keys(self, path: Path) -> Keys:
        return keys_in_header(path)

    def cases_among(self, files: Iterable[Found]) -> Iterable[Found]:
        """From all the files in the site's `folder`."""
        return files

    def annotation_beside(self, image: Path) -> Path | None:
        return None

    def amended(self, entries: list[Entry], listing: Listing) -> list[Entry]:
        """A last word on the listed cases, before their cells are checked."""
        return entries

    def files(self, entry: Entry) -> Sequence[Path | None]:
        """The case is decoded again when one of these changes, or one of its `cells`, or the source."""
        return [entry.image, entry.annotation]

    @abstractmethod
    def decode(self, entry: Entry) -> Decoded:
        """Raises `Unreadable`. Runs in several threads at once."""

    def admits(self, entry: Entry, image: Decoded, listing: Listing) -> bool:
        """If not, it has added the cause to the listing."""
        return True

    @abstractmethod
    def contents(self, cases: Sequence[tuple[Entry, Decoded]]) -> list[dict[str, Any]]:
        """For each case, the fields of its `Case` that hold the image."""

    def review(self, cases: Sequence[tuple[Case, Decoded]], counts: Facts) -> tuple[Facts, list[Finding]]:
        """Further facts for `site check`, among them sentences under `summary`, and warnings."""
        return {}, []

    @abstractmethod
    def card(self, entry: Entry, image: Decoded) -> tuple[list["Image"], list[str]]:
        """A case's pictures and tags on the check page."""


def imaging_of(site: Site, modality: Modality) -> Imaging | None:
    """None for a modality that is only a table."""
    if modality not in site.sources:
        raise InputError(f"Site {site.name} has no {modality} data. Add `{modality}:` to its site file.")
    return resolve_name(IMAGING[modality])(site.sources[modality]) if modality in IMAGING else None
