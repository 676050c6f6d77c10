"""Who trains and who is held out. The coordinator and each site work this out from the study alone."""

from collections.abc import Collection
from dataclasses import dataclass

from thyrofed.errors import InputError
from thyrofed.settings import suggest
from thyrofed.study import Study

POOLED = "pooled"  # the one site of the pooled arm, whose patients are named "site/patient"


@dataclass(frozen=True)
class Rotation:
    training: tuple[str, ...]
    held_out: tuple[str, ...]

    @property
    def label(self) -> str | None:
        return "+".join(self.held_out) or None


def taking_part(study: Study, available: Collection[str]) -> tuple[str, ...]:
    held_out = () if study.held_out == ("each",) else study.held_out
    for key, names in (("sites", study.sites), ("held_out", held_out)):
        for name in names:
            if name not in available:
                raise InputError(f"{key}: there is no site '{name}'. {suggest(name, sorted(available))}")
    names = tuple(sorted({*(study.sites or available), *held_out}))
    for name in names:
        if name in (POOLED, "all", "each"):
            raise InputError(f"'{name}' has a meaning of its own in studies and results. Rename that site.")
    return names


def rotations(study: Study, names: Collection[str]) -> list[Rotation]:
    if study.only_validates:
        return [Rotation((), tuple(sorted(names)))]
    held_out = [(name,) for name in sorted(names)] if study.held_out == ("each",) else [study.held_out]
    return [Rotation(tuple(sorted(set(names) - set(held))), held) for held in held_out]


def trains_alone(study: Study, name: str, names: Collection[str]) -> bool:
    """Whether the study says openly that this site trains a model by itself, where nothing can mask it."""
    among = [rotation.training for rotation in rotations(study, names) if name in rotation.training]
    return bool(among) and ("local" in study.compare or (bool(study.sites) and (name,) in among))


def trainings(study: Study, name: str, names: Collection[str]) -> int:
    """How many models the study trains on this site's patients."""
    federated = sum(name in rotation.training for rotation in rotations(study, names))
    return federated + (federated > 0 and "local" in study.compare)
