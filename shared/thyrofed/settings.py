"""Reading the YAML files that people type into checked, immutable objects."""

import difflib
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from thyrofed.errors import InputError

MAX_BYTES = 4 * 2**20


class Strict(BaseModel):
    """An immutable record that refuses unknown keys, and names the nearest right one."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, Mapping):
            known = cls.model_fields
            for key in given:
                if key not in known:
                    raise ValueError(f"unknown key '{key}'. {suggest(str(key), list(known))}")
        return given


Record = TypeVar("Record", bound=BaseModel)


def as_list(given: object) -> object:
    """Where a list is wanted, people write one item bare, and none as nothing."""
    return [] if given is None else [given] if isinstance(given, str | int) else given


def suggest(wrong: str, right: list[str]) -> str:
    """A sentence that offers the nearest of the right names, or all of them when none is near."""
    by_lower_case = {name.lower(): name for name in right}
    nearest = difflib.get_close_matches(wrong.lower(), by_lower_case, n=1)
    return f"Did you mean '{by_lower_case[nearest[0]]}'?" if nearest else f"Choose from: {', '.join(right)}."


class _Loader(yaml.SafeLoader):
    """Leaves plain values as text for the schema to convert, so that a site called `no` or `007` keeps
    its name, and refuses a repeated key, of which YAML would keep the last in silence."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"'{key.value}' is given twice", problem_mark=key.start_mark
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


for _kind in ("bool", "int", "float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_kind}", lambda loader, node: str(node.value))


def parse_yaml(text: str | bytes, source: object) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{source}{line}: not valid YAML: {error.problem}.") from None
    except yaml.YAMLError:
        raise InputError(f"{source} is not UTF-8 text. Save it as UTF-8.") from None


def read_yaml(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES // 2**20} MB, too large for a settings file.")
    content = parse_yaml(path.read_bytes(), path)
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold lines of the form 'key: value'.")
    return content


def checked(kind: type[Record], given: object, source: object, context: object = None) -> Record:
    """Build `kind` from plain data, or say what is wrong with it and where."""
    try:
        return kind.model_validate(given, context=context)
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            place = ".".join(map(str, problem["loc"]))
            message = problem["msg"].removeprefix("Value error, ")
            if isinstance(problem["input"], str) and problem["type"] != "value_error":
                message += f", not '{problem['input']}'"
            problems.append(f"{place}: {message}" if place else message)
        raise InputError(f"{source}: {'; '.join(problems)}") from None
