"""The classifier's `options` and `training`, and the recipes that fill in what a study leaves out."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from thyrofed.errors import InputError
from thyrofed.settings import Strict, checked
from thyrofed.study import Study

DINOV2 = "vit_small_patch14_dinov2.lvd142m"


def _registry_name(name: str) -> str:
    if not (name[:1].isalnum() and name.isascii() and all(x.isalnum() or x in "._-" for x in name)):
        raise ValueError(f"'{name}' is not a name in timm's list, such as resnet18.a1_in1k: no hub or path")
    return name


NetworkName = Annotated[str, Field(max_length=100), AfterValidator(_registry_name)]


class Options(Strict):
    network: NetworkName = DINOV2
    pretrained: bool = True
    input: Literal["nodule", "image"] = "nodule"
    size: int = Field(default=98, ge=32, le=1024)
    margin: float = Field(default=0.4, ge=0, le=3)
    pooling: Literal["nodule", "global"] = "nodule"

    @model_validator(mode="after")
    def _pooling_fits_input(self) -> Self:
        if (self.input, self.pooling) == ("image", "nodule"):
            raise ValueError("'pooling: nodule' needs 'input: nodule'")
        return self


class Training(Strict):
    rounds: int = Field(default=10, ge=1, le=10_000)
    epochs: int = Field(default=1, ge=1, le=1000)
    batch_size: int = Field(default=12, ge=2, le=4096)
    fine_tune: float = Field(default=0, ge=0, le=1)
    rate: float | None = Field(default=None, gt=0, le=1)  # None: the one that suits the kind of network
    head_rate: float = Field(default=0.03, gt=0, le=10)


class PrivateTraining(Strict):
    rounds: int = Field(default=10, ge=1, le=10_000)
    steps: int = Field(default=3, ge=1, le=1000)
    batch_size: int = Field(default=1024, ge=1, le=1_000_000)  # patients, on average
    fine_tune: float = Field(default=0, ge=0, le=1)
    rate: float = Field(default=0.01, gt=0, le=100)
    head_rate: float = Field(default=12, gt=0, le=1000)
    clip: float = Field(default=0.2, ge=0.001, le=1000)


def resolve(study: Study) -> tuple[Options, Training | PrivateTraining]:
    kind, other = (PrivateTraining, Training) if study.privacy else (Training, PrivateTraining)
    for key in study.training.keys() & other.model_fields.keys() - kind.model_fields.keys():
        raise InputError(
            f"training: '{key}' is for studies {'without' if study.privacy else 'with'} privacy."
        )
    options = _options(study)
    if study.privacy:
        # More noise calls for shorter steps.
        recipe = {"head_rate": round(12 * min(study.privacy.epsilon / 8, 2) ** 0.7, 1)}
        return options, checked(PrivateTraining, recipe | study.training, "training")
    # DINOv2's features from inside a nodule gain nothing from fine-tuning. ResNet's do, as do a picture's.
    is_frozen = options.pretrained and (options.network, options.pooling) == (DINOV2, "nodule")
    recipe = {"fine_tune": 0 if is_frozen else 1}
    if checked(Training, recipe | study.training, "training").fine_tune == 0:
        recipe |= {"epochs": 4, "batch_size": 64, "head_rate": 0.1}
    elif study.preset == "paper":
        recipe |= {"rounds": 30, "batch_size": 16}
    return options, checked(Training, recipe | study.training, "training")


def _options(study: Study) -> Options:
    # Read once first, to learn the options that choose a recipe however they are spelled.
    asked = checked(Options, {"pooling": "global"} | study.options, "options")
    recipe: dict[str, Any] = {}
    if asked.input == "image":
        recipe |= {"pooling": "global", "size": 160} | (
            {} if study.privacy else {"network": "efficientnet_b0.ra_in1k"}
        )
    if not asked.pretrained:
        recipe |= {"network": "resnet10t"}
    if study.preset == "paper":
        recipe |= {"network": "resnet50.a1_in1k", "size": 224, "pooling": "global"}
    return checked(Options, recipe | study.options, "options")
