"""A study file with `seeds` or `sweep`: several runs, each of which is a `Study`."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from thyrofed.errors import InputError
from thyrofed.settings import Strict, checked
from thyrofed.study import PLAN_KEYS, Study, complete_study, overridden, read_study, set_key

MAX_RUNS = 1000
# These change what is asked, or of whom. Validation figures of different questions cannot be ranked, and
# the best epsilon would always be the largest.
QUESTION_KEYS = ("privacy", "target", "sites", "held_out", "model")

Values = dict[str, Any]  # one setting: a value for each swept key
Seed = Annotated[int, Field(ge=0, lt=2**32 - MAX_RUNS)]


class Span(Strict):
    """A range of numbers."""

    min: float
    max: float
    log: bool = False
    steps: int | None = Field(default=None, ge=2, le=MAX_RUNS)
    whole: bool = False  # set by itself for a key that takes whole numbers

    @model_validator(mode="after")
    def _has_width(self) -> Self:
        if not 0 < self.max - self.min < math.inf:
            raise ValueError("`min` must be below `max`")
        if self.log and self.min <= 0:
            raise ValueError("with `log`, `min` must be above 0")
        return self

    def at(self, share: float) -> int | float:
        """The value that lies `share` of the way along, with no more digits than tell values apart."""
        low, high = self.min, self.max
        value = low * (high / low) ** share if self.log else low + (high - low) * share
        if self.whole:
            return round(value)
        digits = 3 + round(math.log10(max(abs(low), abs(high), high - low) / (high - low)))
        return min(max(float(f"{value:.{digits}g}"), low), high) if 0 < share < 1 else high if share else low

    def share(self, value: float) -> float:
        if self.log:
            return math.log(value / self.min) / math.log(self.max / self.min)
        return (value - self.min) / (self.max - self.min)


Choices = tuple[Any, ...] | Span


class Search(Strict):
    name: Literal["grid", "evolution"] = "grid"
    population: int = Field(default=8, ge=2)
    generations: int = Field(default=4, ge=1)
    seed: int = Field(default=0, ge=0)

    @model_validator(mode="after")
    def _a_grid_has_no_options(self) -> Self:
        if self.name == "grid" and self.model_fields_set - {"name"}:
            raise ValueError("`population`, `generations` and `seed` go with `name: evolution`")
        return self


class _SeedCount(Strict):
    seeds: int = Field(ge=1, le=MAX_RUNS)
    seed: Seed


class _SeedList(Strict):
    seeds: tuple[Seed, ...] = Field(min_length=1)


@dataclass(frozen=True)
class Plan:
    path: Path
    content: dict[str, Any]  # the file without `seeds`, `sweep` and `search`
    seeds: tuple[int, ...]
    sweep: Mapping[str, Choices]
    search: Search

    def study(self, values: Values) -> Study:
        """The study of one setting, with the first seed. A null value leaves its key at the default."""
        content = deepcopy(self.content)
        try:
            # A section is replaced before one of its keys is.
            for key in sorted(values, key=lambda key: key.count(".")):
                set_key(content, key, deepcopy(values[key]))
                if values[key] is None:
                    *parents, last = key.split(".")
                    del value_at(content, parents)[last]
            if values.get("privacy.epsilon", 0) in (None, "none"):
                del content["privacy"]
            return complete_study(content | {"seed": self.seeds[0]}, self.path)
        except InputError as error:
            raise InputError(f"{error} (With {in_words(values)}.)" if values else str(error)) from None

    @property
    def searched(self) -> dict[str, Choices]:
        """The keys that evolve. Every combination of the others is run."""
        keys = self.sweep if self.search.name == "evolution" else ()
        return {key: self.sweep[key] for key in keys if not is_question(key)}

    def grid(self) -> list[Values]:
        listed = self._listed()
        return [dict(zip(listed, row, strict=True)) for row in itertools.product(*listed.values())]

    @property
    def runs(self) -> int:
        """At most: a search may run out of new settings, and two settings may be the same study."""
        tried = self.search.population * self.search.generations if self.searched else 1
        return math.prod(map(len, self._listed().values())) * tried * len(self.seeds)

    def refuse_if_too_large(self) -> None:
        if self.runs > MAX_RUNS:
            remedy = "a smaller search" if self.searched else "fewer values, or `search: evolution`"
            raise InputError(
                f"{self.path} plans {self.runs:,} runs, and {MAX_RUNS:,} is the most. "
                f"Use fewer seeds, or {remedy}."
            )

    def _listed(self) -> dict[str, tuple[Any, ...]]:
        listed = {}
        for key, choices in self.sweep.items():
            if key in self.searched:
                continue
            if isinstance(choices, Span):
                if not choices.steps:
                    raise InputError(f"{self.path}: sweep: {key}: in a grid, a range needs `steps`.")
                shares = (step / (choices.steps - 1) for step in range(choices.steps))
                choices = tuple(dict.fromkeys(map(choices.at, shares)))
            listed[key] = choices
        return listed


def is_question(key: str) -> bool:
    return key.partition(".")[0] in QUESTION_KEYS


def value_at(content: Any, keys: Sequence[str]) -> Any:
    for key in keys:
        content = content.get(key) if isinstance(content, dict) else None
    return content


def shown(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {shown(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(shown, value))}]"
    if isinstance(value, float):
        return f"{value:.12g}"
    return "none" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def in_words(values: Mapping[str, object]) -> str:
    return ", ".join(f"{key} = {shown(value)}" for key, value in values.items())


def load_plan(path: Path, overrides: Sequence[str] = ()) -> Study | Plan:
    """A `Study` if the file is one run. An override of a swept key fixes that key."""
    return plan_of(read_study(path), overrides, path)


def first_study(path: Path) -> Study:
    """For a check of the data, to which one of a plan's runs is as good as another."""
    plan = load_plan(path)
    if isinstance(plan, Study):
        return plan
    return plan.study({key: _ends(choices)[0] for key, choices in plan.sweep.items()})


def plan_of(content: dict[str, Any], overrides: Sequence[str], path: Path) -> Study | Plan:
    pairs = list(_flat(content.pop("sweep", None) or {}, path))
    for key, times in Counter(key for key, _ in pairs).most_common(1):
        if times > 1:
            raise InputError(f"{path}: sweep: '{key}' is given twice.")
    sweep = dict(pairs)
    for override in overrides:
        key = override.partition("=")[0].strip()
        added = {}
        if key.partition(".")[0] == "sweep":
            given = overridden({}, [override])
            if value_at(given, key.split(".")) is not None:
                added = dict(_flat(given["sweep"], path))
            key = key.partition(".")[2]
        else:
            content = overridden(content, [override])
        kept = {old: each for old, each in sweep.items() if key and not f"{old}.".startswith(f"{key}.")}
        sweep = kept | added
    return _plan(content, sweep, path)


def _flat(sweep: object, path: Path, prefix: str = "") -> Iterator[tuple[str, Choices]]:
    """Keys may be dotted or nested."""
    if not isinstance(sweep, dict):
        raise InputError(f"{path}: sweep: give a line for each key, such as `training.rounds: [5, 10]`.")
    for name, given in sweep.items():
        key = f"{prefix}{name}".strip()
        if key.partition(".")[0] in ("seed", "name", *PLAN_KEYS):
            remedy = " The best seed is luck: repeat the study with `seeds`." if "seed" in key else ""
            raise InputError(f"{path}: sweep: '{key}' cannot be swept.{remedy}")
        if isinstance(given, dict) and given.keys() & {"min", "max"}:
            yield key, checked(Span, given, f"{path}: sweep: {key}")
        elif isinstance(given, dict) and given:
            yield from _flat(given, path, f"{key}.")
        elif isinstance(given, list) and given:
            yield key, tuple(given)
        else:
            raise InputError(
                f"{path}: sweep: {key}: give a list such as [1, 2, 4], or a range such as "
                "{min: 0.001, max: 0.1, log: true, steps: 3}."
            )


def _plan(content: dict[str, Any], sweep: dict[str, Choices], path: Path) -> Study | Plan:
    seeds, search = content.pop("seeds", None), content.pop("search", None)
    if seeds is None and not sweep:
        return complete_study(content, path)
    search = checked(Search, {"name": search} if isinstance(search, str) else search or {}, f"{path}: search")
    plan = Plan(path, content, _seeds(seeds, content, path), sweep, search)
    plan.refuse_if_too_large()
    plan = replace(plan, sweep={key: _checked_choices(plan, key) for key in sweep})
    if not plan.searched:
        for values in plan.grid():
            plan.study(values)
    return plan


def _seeds(given: object, content: dict[str, Any], path: Path) -> tuple[int, ...]:
    if not isinstance(given, list):
        count = checked(_SeedCount, {"seeds": given or 1, "seed": content.get("seed", 0)}, path)
        return tuple(range(count.seed, count.seed + count.seeds))
    if "seed" in content:
        raise InputError(f"{path}: give `seed` or a list of `seeds`, not both.")
    return tuple(dict.fromkeys(checked(_SeedList, {"seeds": given}, path).seeds))


def _ends(choices: Choices) -> Sequence[Any]:
    return (choices.at(0), choices.at(1)) if isinstance(choices, Span) else choices


def _checked_choices(plan: Plan, key: str) -> Choices:
    """Refuses a value that fits no others, so that a typing error does not wait for its turn to be found."""
    choices = plan.sweep[key]
    for value in _ends(choices):
        others = (_ends(each) if name != key else [value] for name, each in plan.sweep.items())
        errors = []
        for row in itertools.islice(itertools.product(*others), 64):
            try:
                study = plan.study(dict(zip(plan.sweep, row, strict=True)))
                break
            except InputError as error:
                errors.append(error)
        else:
            raise errors[0]
    if isinstance(choices, Span) and isinstance(value_at(study.model_dump(), key.split(".")), int):
        return choices.model_copy(update={"whole": True})
    return choices
