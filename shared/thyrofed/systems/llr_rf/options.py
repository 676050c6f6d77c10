"""A study's `options`, and the two presets."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field, PositiveInt

from thyrofed.errors import InputError
from thyrofed.settings import Strict, as_list, checked
from thyrofed.study import Study
from thyrofed.systems.llr_rf.schema import PAPER, Feature

MAX_FEATURES = 100

Kind = Literal[
    "forest",
    "logistic",
    "lasso-logistic",
    "stepwise-logistic",
    "ridge-logistic",
    "lda",
    "naive-bayes",
    "elm",
    "neural-network",
    "adaboost",
    "svm",
    "nearest-neighbours",
]
KINDS: tuple[Kind, ...] = get_args(Kind)


def _features(given: object) -> object:
    """Besides a list, take a mapping from each name to its kind, its categories or its other keys."""
    if not isinstance(given, Mapping):
        return as_list(given)
    features: list[object] = []
    for name, rest in given.items():
        if isinstance(rest, list | str):
            rest = {"categories" if isinstance(rest, list) else "kind": rest}
        features.append({"name": name, **rest} if isinstance(rest, Mapping) else name)
    return features


class Columns(Strict):
    features: Annotated[
        tuple[Feature, ...], BeforeValidator(_features), Field(min_length=1, max_length=MAX_FEATURES)
    ] = PAPER
    model: Kind = "logistic"


class Options(Columns):
    """The defaults are the preset `fast`."""

    model: Kind = "forest"
    comparisons: Annotated[tuple[Kind, ...], BeforeValidator(as_list)] = KINDS
    repeats: int = Field(default=10, ge=1, le=200)
    folds: int = Field(default=10, ge=3, le=20)
    penalties: int = Field(default=25, ge=5, le=100)
    keep_share: float = Field(default=0.5, ge=0, le=1)
    forest_reads: Literal["all", "selected"] = "all"
    trees: int = Field(default=100, ge=1, le=2000)
    mtry: Annotated[tuple[PositiveInt, ...], BeforeValidator(as_list), Field(min_length=1, max_length=8)] = (
        2,
        4,
    )
    tuning_trees: int = Field(default=50, ge=1, le=2000)
    max_depth: int = Field(default=12, ge=1, le=40)
    boosting_rounds: int = Field(default=30, ge=1, le=500)


class PrivateOptions(Columns):
    steps: int = Field(default=4, ge=1, le=200)


_PAPER_PRESET = {
    "repeats": 100,
    "penalties": 50,
    "forest_reads": "selected",
    "trees": 500,
    "mtry": (2, 4, 8),
    "tuning_trees": 500,
    "max_depth": 24,
    "boosting_rounds": 100,
}


def options_of(study: Study) -> Options | PrivateOptions:
    if study.training:
        raise InputError(
            f"training.{next(iter(study.training))}: llr-rf trains no network by rounds, so it has no "
            "`training` section. Its settings are under `options`."
        )
    options: Options | PrivateOptions
    if study.privacy:
        options = _private(study.options)
    else:
        options = checked(
            Options, (_PAPER_PRESET if study.preset == "paper" else {}) | study.options, "options"
        )
    if options.model == "nearest-neighbours":
        raise InputError(
            "options.model: nearest-neighbours needs the training rows, which never leave a site."
        )
    names = [feature.name for feature in options.features]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"options.features: '{name}' is listed twice.")
        if name in (study.target, "patient", "split"):
            role = "the target" if name == study.target else "not a characteristic"
            raise InputError(f"options.features: '{name}' is {role}. Take it off the list.")
    return options


def _private(given: dict[str, Any]) -> PrivateOptions:
    asked = checked(Options, {key: value for key, value in given.items() if key != "steps"}, "options")
    kinds = [asked.model] * ("model" in given) + list(asked.comparisons) * ("comparisons" in given)
    refused: list[str] = [kind for kind in kinds if kind != "logistic"]
    refused += [key for key in given if key not in (*PrivateOptions.model_fields, "comparisons")]
    if refused:
        raise InputError(
            f"options: {', '.join(dict.fromkeys(refused))} cannot be had under `privacy`, where llr-rf fits "
            "the logistic model alone. Remove that from `options`, or remove `privacy`."
        )
    return checked(PrivateOptions, {k: v for k, v in given.items() if k != "comparisons"}, "options")
