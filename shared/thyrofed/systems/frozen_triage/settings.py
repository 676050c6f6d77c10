"""The system's `options` and `training`, and what the presets fill in."""

from typing import Any, Literal

from pydantic import Field, field_validator

from thyrofed.errors import InputError
from thyrofed.settings import Strict, checked
from thyrofed.study import Study
from thyrofed.systems.frozen_triage.tree import PAPER_TREE, Fork

# Each network's widths from level to level, and how far its first layer shrinks the picture.
NETWORKS = {"narrow": ((16, 32, 48), 4), "classic": ((64, 128, 256, 512, 1024), 1)}


class Options(Strict):
    mpp: float = Field(default=2.0, ge=0.25, le=8)
    network: Literal["narrow", "classic"] = "narrow"
    windows: Literal["large", "overlapping"] = "large"
    forest_share: float = Field(default=0.35, ge=0.05, le=0.8)  # of training patients, kept from the U-Net
    trees: int = Field(default=300, ge=1, le=5000)
    top_features: int = Field(default=30, ge=1, le=100)
    triage: Fork = PAPER_TREE
    refit_recall: float | None = Field(default=None, gt=0, le=1)

    @field_validator("triage")
    @classmethod
    def _begins_with_the_probability(cls, tree: Fork) -> Fork:
        if tree.measure != "probability" or not 0 < tree.cut < 1:
            raise ValueError("the tree must begin with `measure: probability` and a cut between 0 and 1")
        return tree


class Training(Strict):
    rounds: int = Field(default=20, ge=1, le=10_000)
    patches: int = Field(default=8, ge=1, le=256)  # from each slide in a round
    steps: int = Field(default=30, ge=1, le=1000)  # a site with few slides draws more, to take this many
    patch_px: int = Field(default=128, ge=64, le=512, multiple_of=32)
    batch_size: int = Field(default=8, ge=2, le=1024)
    rate: float = Field(default=0.006, gt=0, le=1)
    decay: float = Field(default=0.1, gt=0, le=1)  # the share of the rate that is left at the end
    stain_jitter: float = Field(default=0.25, ge=0, le=1)


def resolve(study: Study) -> tuple[Options, Training]:
    if study.privacy:
        raise InputError(
            "privacy: frozen-triage has no differentially private form. Its U-Net, forests and refitted "
            "cut-offs would all read patients without noise. Remove `privacy`; masking still applies."
        )
    if study.target != "malignant":
        raise InputError(f"target: frozen-triage predicts 'malignant', not '{study.target}'.")
    options: dict[str, Any] = {}
    training: dict[str, Any] = {}
    if study.preset == "paper":
        options = {"network": "classic", "windows": "overlapping", "trees": 500}
        training = {
            "rounds": 50,
            "patches": 32,
            "steps": 1,
            "patch_px": 256,
            "batch_size": 32,
            "rate": 0.01,
            "stain_jitter": 0,
        }
    return (
        checked(Options, options | study.options, "options"),
        checked(Training, training | study.training, "training"),
    )
