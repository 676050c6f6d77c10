"""Finds a system or a strategy by name: among our own, or those of other installed packages."""

from collections.abc import Mapping
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any

from thyrofed.errors import InputError, ThyrofedError
from thyrofed.settings import suggest

_loaded: dict[tuple[str, str], Any] = {}  # reading the entry points takes milliseconds, and sites ask often


def look_up(name: str, *, key: str, own: Mapping[str, str], group: str) -> Any:
    """The object that a study names under `key`. `own` has our "module:object" for each name.

    Our own names come first, so no package changes what an approved study means. A name that arrives in a
    study is only ever compared with these lists, and never imported.
    """
    if name in own:
        return resolve_name(own[name])
    if (group, name) not in _loaded:
        installed = entry_points(group=group)
        found = {entry.value: entry for entry in installed.select(name=name)}
        if not found:
            names = [*own, *sorted(installed.names - own.keys())]
            raise InputError(f"{key}: there is no '{name}'. {suggest(name, names)}")
        if len(found) > 1:
            raise ThyrofedError(
                f"{key}: '{name}' is registered as {' and as '.join(sorted(found))}. Uninstall one of them."
            )
        [entry] = found.values()
        try:
            _loaded[group, name] = entry.load()
        except (ImportError, AttributeError) as error:
            raise ThyrofedError(f"{key}: '{name}' ({entry.value}) cannot be loaded: {error}") from error
    return _loaded[group, name]
