"""Filling in what a study leaves out, stage by stage."""

from collections.abc import Mapping
from typing import Any

from thyrofed.errors import InputError
from thyrofed.systems.nodules.settings import Training, training_of

Keys = dict[str, Any]


def section(parent: Mapping[str, Any], key: str, where: str) -> Keys:
    keys = parent.get(key) or {}
    if not isinstance(keys, dict):
        raise InputError(f"{where}.{key} takes keys of its own, as in `{key}: {{KEY: VALUE}}`.")
    return keys


def staged(given: Keys, where: str, frozen: Keys, tuned: Keys, *, private: bool, fine_tune: bool) -> Training:
    """The study's keys, over the recipe for its `fine_tune`. The argument of that name is the default."""
    first = {"fine_tune": int(fine_tune and not private)}
    asked = training_of(first | given, where, private=private)
    return training_of(first | (tuned if asked.fine_tune else frozen) | given, where, private=private)
