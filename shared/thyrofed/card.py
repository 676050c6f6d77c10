"""What a site says of itself, for the coordinator's dashboard. It has no room for free text."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from thyrofed.cases import Modality
from thyrofed.settings import Strict


class Card(Strict):
    version: Annotated[str, StringConstraints(pattern=r"^\d+\.\d+[\w.+-]*$", max_length=32)]
    device: Literal["cpu", "cuda", "mps"]
    # As a study would be told it. None until the site's patients have been split.
    training_patients: dict[Modality, Annotated[int, Field(ge=0, lt=10**9)] | None]
    max_epsilon: float | None = Field(default=None, gt=0)
    epsilon_left: float | None = Field(default=None, ge=0)
