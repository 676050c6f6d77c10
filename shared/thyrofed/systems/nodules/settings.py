"""How one stage is trained, without privacy and with it."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from thyrofed.errors import InputError
from thyrofed.query import Mechanism
from thyrofed.settings import checked
from thyrofed.systems.classifier import settings as classifier


class Rounds(classifier.Training):
    rate: float = Field(default=2e-3, gt=0, le=1)  # of a backbone
    weight_decay: float = Field(default=0.05, ge=0, le=1)


class PrivateRounds(classifier.PrivateTraining):
    def mechanism(self, declared_patients: int) -> Mechanism:
        return Mechanism(self.steps, min(1.0, self.batch_size / max(declared_patients, 1)))


Training = Rounds | PrivateRounds


def training_of(given: Mapping[str, Any], where: str, *, private: bool) -> Training:
    kind, other = (PrivateRounds, Rounds) if private else (Rounds, PrivateRounds)
    for key in sorted(given.keys() & other.model_fields.keys() - kind.model_fields.keys()):
        raise InputError(f"{where}: '{key}' is for studies {'without' if private else 'with'} privacy.")
    return checked(PrivateRounds, given, where) if private else checked(Rounds, given, where)
