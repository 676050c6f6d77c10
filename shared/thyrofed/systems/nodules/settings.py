"""How one stage is trained, without privacy and with it."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from thyrofed.errors import InputError
from thyrofed.query import Mechanism
from thyrofed.settings import Strict, checked


class Rounds(Strict):
    rounds: int = Field(default=10, ge=1, le=10_000)
    epochs: int = Field(default=1, ge=1, le=1000)
    batch_size: int = Field(default=12, ge=2, le=4096)
    fine_tune: float = Field(default=0, ge=0, le=1)  # the share of a backbone's layers, from the last
    rate: float = Field(default=2e-3, gt=0, le=1)  # of a backbone
    head_rate: float = Field(default=0.03, gt=0, le=10)
    weight_decay: float = Field(default=0.05, ge=0, le=1)


class PrivateRounds(Strict):
    rounds: int = Field(default=10, ge=1, le=10_000)
    steps: int = Field(default=3, ge=1, le=1000)
    batch_size: int = Field(default=1024, ge=1, le=1_000_000)  # patients, on average
    fine_tune: float = Field(default=0, ge=0, le=1)
    rate: float = Field(default=0.01, gt=0, le=100)
    head_rate: float = Field(default=12, gt=0, le=1000)
    clip: float = Field(default=0.2, ge=0.001, le=1000)

    def mechanism(self, declared_patients: int) -> Mechanism:
        return Mechanism(self.steps, min(1.0, self.batch_size / max(declared_patients, 1)))


Training = Rounds | PrivateRounds


def training_of(given: Mapping[str, Any], where: str, *, private: bool) -> Training:
    kind, other = (PrivateRounds, Rounds) if private else (Rounds, PrivateRounds)
    for key in sorted(given.keys() & other.model_fields.keys() - kind.model_fields.keys()):
        raise InputError(f"{where}: '{key}' is for studies {'without' if private else 'with'} privacy.")
    return checked(PrivateRounds, given, where) if private else checked(Rounds, given, where)
