"""DVT's `options` and `training`. The defaults are the `fast` preset."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from thyrofed.errors import InputError
from thyrofed.settings import Strict, as_list, checked
from thyrofed.study import Study

CNNS = {
    "alexnet": "alexnet",
    "densenet121": "densenet121.ra_in1k",
    "googlenet": "googlenet",
    "vgg16": "vgg16.tv_in1k",
    "resnet": "resnet50.a1_in1k",
    "cnn-lstm": "resnet18.a1_in1k",
}
SMALLEST_FOR_CNNS_PX = 64

Comparison = Literal[
    "no-transfer", "imagenet-only", "alexnet", "densenet121", "googlenet", "vgg16", "resnet", "cnn-lstm"
]
Side = Annotated[int, Field(ge=16, le=448, multiple_of=2)]


class Options(Strict):
    network: str = Field(default="vit_tiny_patch16_224.augreg_in21k_ft_in1k", pattern=r"^\w[\w.-]{0,99}$")
    pretrained: bool = True
    depth: int | None = Field(default=2, ge=1)  # how many of the network's blocks are kept; None for all
    patching: Literal["timm", "literal"] = "timm"
    size: Annotated[  # height and width; one number for a square
        tuple[Side, Side],
        BeforeValidator(lambda given: [given] * 2 if isinstance(given, str | int) else given),
    ] = (48, 96)
    field_mm: float = Field(default=64, ge=40, le=224)  # the side of the square cut from each slice of a pair
    max_pairs: int = Field(default=32, ge=1, le=512)
    comparisons: Annotated[tuple[Comparison, ...], BeforeValidator(as_list)] = ()

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.patching == "literal" and self.pretrained:
            raise ValueError("no ImageNet weights fit 'patching: literal'. Set 'pretrained: false' with it")
        if self.patching == "literal" and (self.size[0] % 16 or self.size[1] % 16):
            raise ValueError("'patching: literal' needs a size in multiples of 16")
        if "imagenet-only" in self.comparisons and not self.pretrained:
            raise ValueError("the comparison 'imagenet-only' needs 'pretrained: true'")
        if CNNS.keys() & self.comparisons and min(self.size) < SMALLEST_FOR_CNNS_PX:
            raise ValueError(f"comparisons with CNNs need a size of {SMALLEST_FOR_CNNS_PX} or more")
        return self


class Training(Strict):
    finder_rounds: int = Field(default=4, ge=1, le=10_000)
    rounds: int = Field(default=18, ge=1, le=10_000)
    epochs: int = Field(default=2, ge=1, le=100)
    batch_size: int = Field(default=8, ge=2, le=1024)  # scans
    slices_per_scan: int = Field(default=6, ge=2, le=256)  # drawn anew in each of the finder's epochs
    finder_rate: float = Field(default=3e-4, gt=0, le=1)
    rate: float = Field(default=1e-4, gt=0, le=1)
    token_rate: float = Field(
        default=3e-3, gt=0, le=1
    )  # of the two layers that score a risk network's tokens


_PAPER_OPTIONS: dict[str, Any] = {
    "network": "vit_base_patch16_224.augreg_in1k",
    "depth": None,
    "size": 224,
    "field_mm": 224,
}
_PAPER_TRAINING = {
    "finder_rounds": 10,
    "rounds": 30,
    "epochs": 1,
    "batch_size": 4,
    "rate": 3e-5,
    "finder_rate": 3e-5,
    "token_rate": 1e-3,
}


def resolve(study: Study) -> tuple[Options, Training]:
    if study.privacy:
        raise InputError(
            "privacy: dvt does not train under differential privacy. Remove `privacy`; "
            "the sites' updates are masked all the same."
        )
    options, training = (_PAPER_OPTIONS, _PAPER_TRAINING) if study.preset == "paper" else ({}, {})
    return (
        checked(Options, options | study.options, "options"),
        checked(Training, training | study.training, "training"),
    )
