"""The study file: what is trained, on whom, and how it is judged."""

import hashlib
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, field_validator

from thyrofed.errors import InputError
from thyrofed.settings import Strict, checked, parse_yaml, read_yaml


def _plain_name(name: str) -> str:
    if not (name[:1].isalnum() and all(letter.isalnum() or letter in "._-" for letter in name)):
        raise ValueError(f"'{name}' is not a valid name: use letters and digits, with '.', '_' or '-' inside")
    return name


def _as_list(given: object) -> object:
    return [] if given is None else [given] if isinstance(given, str) else given


Name = Annotated[str, StringConstraints(max_length=64), AfterValidator(_plain_name)]
Names = Annotated[
    tuple[Name, ...], BeforeValidator(_as_list), AfterValidator(lambda x: tuple(sorted(set(x))))
]
Section = Annotated[dict[str, Any], BeforeValidator(lambda given: {} if given is None else given)]
Named = Annotated[
    Section, BeforeValidator(lambda given: {"name": given} if isinstance(given, str) else given)
]
# Column names are compared in lower case, as the table reader gives them.
Column = Annotated[str, StringConstraints(to_lower=True, strip_whitespace=True)]


class Privacy(Strict):
    """What the whole study may cost any one patient."""

    epsilon: float = Field(ge=0.05, le=100)
    delta: float = Field(default=1e-5, ge=1e-10, le=0.01)


class Study(Strict):
    name: Name
    system: str = "classifier"
    target: Column = "malignant"
    preset: Literal["fast", "paper"] = "fast"
    options: Section = {}  # checked and completed by the system, as is `training`
    training: Section = {}
    strategy: Named = {}  # `name` and that strategy's own keys
    privacy: Privacy | None = None
    masking: bool = True
    quorum: int | None = Field(default=None, ge=2)  # the fewest sites for a round; by default all
    deadline_s: float = Field(default=600, gt=0)  # how long a round that has its quorum waits for the rest
    sites: Names = ()
    held_out: Names = ()
    compare: Annotated[tuple[Literal["local", "pooled"], ...], BeforeValidator(_as_list)] = ()
    subgroups: Annotated[tuple[Column, ...], BeforeValidator(_as_list)] = ()
    seed: int = Field(default=0, ge=0, lt=2**32)

    @field_validator("held_out")
    @classmethod
    def _each_stands_alone(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if "each" in names and len(names) > 1:
            raise ValueError("give `each` or the names of sites, not both")
        return names

    @property
    def digest(self) -> str:
        """Names the study's content. A site's approval is for this digest."""
        content = json.loads(self.model_dump_json(), parse_int=float)  # 1 and 1.0 are one setting
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()

    def as_yaml(self) -> str:
        content = self.model_dump(mode="json", exclude=set() if self.privacy else {"privacy"})
        return yaml.safe_dump(content, sort_keys=False, default_flow_style=None, allow_unicode=True)


def load_study(path: Path, overrides: Sequence[str] = ()) -> Study:
    """Read a study, apply overrides such as `training.rounds=3`, and fill in its preset's values."""
    from thyrofed.systems import system_for  # the systems import this module

    content = {"name": re.sub(r"[^\w.-]+", "-", path.stem).strip("-._")[:64]} | read_yaml(path)
    if content.get("privacy", True) is None:  # its lines may have lost their indentation
        raise InputError(f"{path}: `privacy` is empty. Give it an epsilon, or remove the key.")
    for override in overrides:
        key, equals, value = override.partition("=")
        if not equals:
            raise InputError(f"--set {override}: write it as KEY=VALUE, such as training.rounds=3.")
        *parents, last = key.strip().split(".")
        section: Any = content
        for parent in parents:
            section[parent] = section.get(parent) or {}
            section = section[parent]
            if not isinstance(section, dict):
                raise InputError(f"--set {override}: '{parent}' has no keys of its own.")
        section[last] = parse_yaml(value, f"--set {override}")
    study = checked(Study, content, path)
    try:
        return system_for(study).study
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
