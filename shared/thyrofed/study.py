"""The study file: what is trained, on whom, and how it is judged."""

import hashlib
import json
import re
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StringConstraints,
    ValidationInfo,
    field_validator,
)

from thyrofed.errors import InputError
from thyrofed.settings import Strict, as_list, checked, parse_yaml, read_yaml
from thyrofed.subgroups import checked_subgroups

PLAN_KEYS = ("seeds", "sweep", "search")  # of a file that plans several runs
SHORT_FORMS = {"strategy": "name", "model": "path"}  # the key that a bare value stands for


def _plain_name(name: str) -> str:
    if not (name[:1].isalnum() and all(letter.isalnum() or letter in "._-" for letter in name)):
        raise ValueError(f"'{name}' is not a valid name: use letters and digits, with '.', '_' or '-' inside")
    return name


Name = Annotated[str, StringConstraints(max_length=64), AfterValidator(_plain_name)]
Names = Annotated[tuple[Name, ...], BeforeValidator(as_list), AfterValidator(lambda x: tuple(sorted(set(x))))]
Section = Annotated[dict[str, Any], BeforeValidator(lambda given: {} if given is None else given)]
# Column names are compared in lower case, as the table reader gives them.
Column = Annotated[str, StringConstraints(to_lower=True, strip_whitespace=True)]


class Privacy(Strict):
    """What the whole study may cost any one patient."""

    epsilon: float = Field(ge=0.05, le=100)
    delta: float = Field(default=1e-5, ge=1e-10, le=0.01)

    @property
    def pace(self) -> float:
        """A factor on rates that were chosen at epsilon 8: more noise calls for shorter steps."""
        return float(min(self.epsilon / 8, 2) ** 0.7)


Id = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{32}$")]
Lineage = dict[Name, tuple[Id, ...]]  # the sites that trained a model, and in which runs


class Earlier(Strict):
    """A finished model, which a study validates or trains on from. Users give `path` and `use`."""

    path: Path | None = Field(default=None, exclude=True)  # the coordinator's own business
    use: Literal["validate", "continue"] = "validate"
    digest: str = ""
    threshold: float = 0.5
    trained: Lineage = {}


class Study(Strict):
    name: Name
    system: str = "classifier"
    target: Column = "malignant"
    preset: Literal["fast", "paper"] = "fast"
    options: Section = {}  # checked and completed by the system, as is `training`
    training: Section = {}
    strategy: Section = {}  # `name` and that strategy's own keys
    model: Earlier | None = None
    privacy: Privacy | None = None
    masking: bool = True
    quorum: int | None = Field(default=None, ge=2)  # the fewest sites for a round; by default all
    deadline_s: float = Field(default=600, gt=0)  # how long a round that has its quorum waits for the rest
    sites: Names = ()
    held_out: Names = ()
    compare: Annotated[tuple[Literal["local", "pooled"], ...], BeforeValidator(as_list)] = ()
    subgroups: Annotated[tuple[Column, ...], BeforeValidator(as_list), AfterValidator(checked_subgroups)] = ()
    seed: int = Field(default=0, ge=0, lt=2**32)

    @field_validator(*SHORT_FORMS, mode="before")
    @classmethod
    def _in_full(cls, given: object, info: ValidationInfo) -> object:
        return {SHORT_FORMS[str(info.field_name)]: given} if isinstance(given, str) else given

    @field_validator("held_out")
    @classmethod
    def _each_stands_alone(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if "each" in names and len(names) > 1:
            raise ValueError("give `each` or the names of sites, not both")
        return names

    @property
    def only_validates(self) -> bool:
        return self.model is not None and self.model.use == "validate"

    @property
    def digest(self) -> str:
        """Names the study's content. A site's approval is for this digest."""
        # Keys that change nothing are left out, so that a stored approval outlasts the coming of a new key.
        unused = self._unused("strategy", "model", "subgroups")
        unused |= {"strategy"} if self.strategy == {"name": "fedavg"} else set()
        content = json.loads(self.model_dump_json(exclude=unused), parse_int=float)  # 1 and 1.0 are the same
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()

    def as_yaml(self) -> str:
        content = self.model_dump(
            mode="json", exclude=self._unused("strategy", "model", "subgroups", "privacy")
        )
        return yaml.safe_dump(content, sort_keys=False, default_flow_style=None, allow_unicode=True)

    def _unused(self, *keys: str) -> set[str]:
        return {key for key in keys if not getattr(self, key)}


def load_study(path: Path, overrides: Sequence[str] = ()) -> Study:
    """Read a study, apply overrides such as `training.rounds=3`, and fill in its preset's values."""
    content = read_study(path, overrides)
    if planned := [key for key in PLAN_KEYS if content.pop(key, None)]:
        raise InputError(
            f"{path} plans several runs with `{planned[0]}`, which only `thyrofed simulate` carries out: "
            "in a consortium each run needs its own approval, and spends its own epsilon. Give the "
            "chosen.yaml that the simulation writes, or run it once by adding "
            + " ".join(f"--set {key}=" for key in planned)
        )
    return complete_study(content, path)


def read_study(path: Path, overrides: Sequence[str] = ()) -> dict[str, Any]:
    """The file's content, unchecked."""
    content = {"name": re.sub(r"[^\w.-]+", "-", path.stem).strip("-._")[:64]} | read_yaml(path)
    if content.get("privacy", True) is None:  # its lines may have lost their indentation
        raise InputError(f"{path}: `privacy` is empty. Give it an epsilon, or remove the key.")
    return overridden(content, overrides)


def overridden(content: dict[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    content = deepcopy(content)
    for override in overrides:
        key, equals, value = override.partition("=")
        if not equals:
            raise InputError(f"--set {override}: write it as KEY=VALUE, such as training.rounds=3.")
        try:
            set_key(content, key.strip(), parse_yaml(value, "its value"))
        except InputError as error:
            raise InputError(f"--set {override}: {error}") from None
    return content


def set_key(content: dict[str, Any], dotted_key: str, value: object) -> None:
    *parents, last = dotted_key.split(".")
    section = content
    for parent in parents:
        given = section.get(parent) or {}
        if section is content and parent in SHORT_FORMS and isinstance(given, str):
            given = {SHORT_FORMS[parent]: given}
        if not isinstance(given, dict):
            raise InputError(f"'{parent}' has no keys of its own.")
        section[parent] = given
        section = given
    section[last] = value


def complete_study(content: dict[str, Any], path: Path) -> Study:
    """Check the content of the study file at `path`, and fill in what it leaves out."""
    from thyrofed.earlier import from_earlier  # these import this module
    from thyrofed.systems import system_for

    study = checked(Study, content, path)
    try:
        if study.model and not (study.model.path or study.model.digest):
            raise InputError("model: give the model's folder as `path`.")
        if study.model and study.model.path:
            study = from_earlier(study, path.parent / study.model.path.expanduser())
        return system_for(study).study
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
