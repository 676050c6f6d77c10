"""The site file: where a hospital's data lie, and what it allows."""

import codecs
import hashlib
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from platformdirs import user_cache_path
from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from thyrofed.cases import Modality
from thyrofed.readers.cells import path_of, plain, word
from thyrofed.readers.slides.cells import LEAST_MPP, MOST_MPP, Origin, Role
from thyrofed.settings import Strict, as_list, checked, read_yaml
from thyrofed.study import Name


def _from_site_file(given: object, info: ValidationInfo) -> object:
    if not isinstance(given, str | Path):
        return given
    folder = info.context or Path.cwd()
    return path_of(str(Path(given).expanduser()), folder).resolve()


def _known_encoding(name: str) -> str:
    try:
        return codecs.lookup(name).name
    except LookupError:
        raise ValueError(f"'{name}' is not an encoding. Examples: utf-8, gb18030, cp1250.") from None


Place = Annotated[Path, BeforeValidator(_from_site_file)]
Column = Annotated[str, AfterValidator(plain)]
Texts = Annotated[tuple[str, ...], BeforeValidator(as_list)]


class _Section(Strict):
    @model_validator(mode="before")
    @classmethod
    def _empty_means_default(cls, given: Any) -> Any:
        """A key whose lines are all commented out holds null."""
        if not isinstance(given, dict):
            return given
        return {
            key: value for key, value in given.items() if value is not None or key not in cls.model_fields
        }


class Policy(_Section):
    min_patients: int = Field(default=5, ge=1)
    max_epsilon: float | None = Field(default=None, gt=0)
    delta: float = Field(default=1e-5, gt=0, lt=1)
    auto_approve: bool = False


class Source(_Section):
    """A table, and how to read it."""

    table: Place | None = None
    sheet: str | None = None
    encoding: Annotated[str, AfterValidator(_known_encoding)] | None = None
    names: tuple[Column, ...] = ()  # for a table with no header
    skip_rows: int = Field(default=0, ge=0)  # further header rows, below the first
    columns: dict[Column, Column] = {}  # our name: the table's own
    words: dict[Column, dict[Annotated[str, AfterValidator(word)], str | None]] = {}  # theirs: ours
    each_row_is_a_patient: bool = False


class Features(Source):
    table: Place


class Images(Source):
    """A table that names images, a folder to join to a table, or a folder for each class."""

    folder: Place | None = None
    join: Literal["patient", "accession"] | None = None  # by default accession, if the table has that column
    pattern: str | None = None  # such as "{patient}_*.jpg", for files with no DICOM header
    label: Column = "malignant"  # what the names of class folders say

    @field_validator("pattern")
    @classmethod
    def _names_a_key(cls, pattern: str) -> str:
        counts = [pattern.count(key) for key in ("{patient}", "{accession}")]
        if max(counts) != 1 or pattern.count("{") != sum(counts):
            raise ValueError("it must hold {patient} or {accession}, once, as in '{patient}_*.jpg'")
        return pattern

    @model_validator(mode="after")
    def _has_data(self) -> Self:
        if not self.table and not self.folder:
            raise ValueError("give `table`, `folder` or both")
        return self


class Ultrasound(Images):
    b_mode_only: bool | None = None  # by default true for an export, false for images that were picked


class Ct(Images):
    pass


class Slides(Images):
    mpp: float | None = Field(default=None, ge=LEAST_MPP, le=MOST_MPP)  # only for slides that state none
    groups: dict[Column, Role] = {}  # what the annotations' groups or classes mean
    origin: Origin | None = None  # where annotations count from; by default as their tool does


class Site(_Section):
    name: Name
    state: Place  # precious: keys, splits, ledger, audit log
    cache: Place  # disposable
    ultrasound: Ultrasound | None = None
    ct: Ct | None = None
    slides: Slides | None = None
    features: Features | None = None
    exclude: Texts = ()  # patients' ids, or images as `site check` names them
    policy: Policy = Policy()
    synthetic: bool = False  # generated data; reports then say so

    @property
    def lock(self) -> Path:
        """Held by `site start`."""
        return self.state / "start.lock"

    @property
    def modalities(self) -> tuple[Modality, ...]:
        return tuple(self.sources)

    @property
    def sources(self) -> dict[Modality, Source]:
        return {modality: source for modality in get_args(Modality) if (source := getattr(self, modality))}

    @model_validator(mode="after")
    def _has_data(self) -> Self:
        if not self.sources:
            raise ValueError(
                f"name the site's data under {' or '.join(f'`{key}`' for key in get_args(Modality))}"
            )
        return self


def load_site(path: Path) -> Site:
    content = read_yaml(path)
    whole = path.resolve()
    content["name"] = content.get("name") or path.stem
    content["state"] = content.get("state") or f"{content['name']}.state"
    unique = hashlib.sha256(bytes(whole)).hexdigest()[:16]
    content["cache"] = content.get("cache") or user_cache_path("thyrofed") / "sites" / unique
    return checked(Site, content, path, context=whole.parent)
