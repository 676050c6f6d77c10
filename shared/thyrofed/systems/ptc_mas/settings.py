"""PTC-MAS's `options` and `training`, and the presets that fill in what a study leaves out."""

from functools import partial
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from thyrofed.errors import InputError
from thyrofed.settings import Strict, as_list, checked
from thyrofed.study import Study
from thyrofed.systems.classifier.settings import DINOV2, NetworkName
from thyrofed.systems.nodules.presets import section, staged
from thyrofed.systems.nodules.settings import Training

Method = Literal["I", "II", "III"]


class DetectorOptions(Strict):
    network: NetworkName = DINOV2
    size: int = Field(default=224, ge=64, le=1280)
    width: int = Field(default=64, ge=8, le=512, multiple_of=8)
    confidence: float = Field(default=0.05, ge=0.01, le=1)


class Options(Strict):
    detector: DetectorOptions = DetectorOptions()
    networks: Annotated[
        tuple[NetworkName, ...], BeforeValidator(as_list), Field(min_length=1, max_length=7)
    ] = (
        DINOV2,
        "convnext_tiny.fb_in22k_ft_in1k",
        "densenet121.ra_in1k",
    )
    pretrained: bool = True
    pooling: Literal["nodule", "global"] = "nodule"
    size: int = Field(default=98, ge=32, le=1024)
    crop: Method = "III"
    compare_crops: Annotated[tuple[Method, ...], BeforeValidator(as_list)] = ("II",)
    margin: float = Field(default=0.4, ge=0, le=3)
    scale: Literal["mm", "pixels"] = "mm"
    field_mm: float = Field(default=40, ge=5, le=200)
    field_px: int = Field(default=400, ge=32, le=4096)
    folds: int = Field(default=5, ge=0, le=20)

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if self.folds == 1:
            raise ValueError("'folds' is 2 or more, or 0 for no cross-validation")
        if len({short_name(network) for network in self.networks}) < len(self.networks):
            raise ValueError("'networks' names one architecture twice")
        return self

    @property
    def methods(self) -> tuple[Method, ...]:
        """The final model's first."""
        return tuple(dict.fromkeys((self.crop, *self.compare_crops)))

    def voters(self, method: Method, without_fold: int | None = None) -> list[str]:
        """The names of the networks as they are trained on one method's crops."""
        suffix = "" if method == self.crop else f"-method-{method}"
        suffix += "" if without_fold is None else f"-fold-{without_fold + 1}"
        return [short_name(network) + suffix for network in self.networks]


def short_name(network: str) -> str:
    return network.partition(".")[0]


_PAPER: dict[str, Any] = {
    "networks": ("densenet121.tv_in1k", "resnet101.tv_in1k", "googlenet"),
    "pooling": "global",
    "size": 224,
    "margin": 0,
    "detector": {"network": "cs3darknet_m.c2ns_in1k", "size": 640, "width": 128},
}
_FROM_SCRATCH: dict[str, Any] = {
    "networks": ("test_resnet", "test_byobnet", "test_efficientnet"),
    "pooling": "global",
    "size": 64,
    "detector": {"network": "resnet10t", "size": 128, "width": 32},
}


def resolve(study: Study) -> tuple[Options, Training, Training]:
    """The options, the detector's training and the classifiers'."""
    paper, private = study.preset == "paper", study.privacy is not None
    pretrained = checked(Options, {"pretrained": study.options.get("pretrained", True)}, "options").pretrained
    preset = _PAPER if paper else {} if pretrained else _FROM_SCRATCH
    recipe = preset | ({"folds": 0, "compare_crops": ()} if private else {})
    detector = section(preset, "detector", "preset") | section(study.options, "detector", "options")
    options = checked(Options, recipe | study.options | {"detector": detector}, "options")
    if private and options.folds and not study.model:  # training on from a model runs no folds
        raise InputError(
            "options.folds: cross-validation scores training patients without noise, so a study with privacy "
            "cannot have it. Set it to 0."
        )

    training = partial(staged, private=private, fine_tune=paper or not options.pretrained)
    if study.privacy:
        reach = study.privacy.pace
        finder: tuple[dict[str, Any], ...] = ({"head_rate": round(reach, 2), "clip": 1},) * 2
        voters: tuple[dict[str, Any], ...] = ({"head_rate": round(6 * reach, 1)},) * 2
    else:
        finder = (
            {"rounds": 8, "epochs": 2, "batch_size": 8, "head_rate": 3e-3},
            {"rounds": 100, "batch_size": 16, "rate": 1e-3, "head_rate": 2e-3}
            if paper
            else {"rounds": 20, "batch_size": 8, "rate": 3e-3, "head_rate": 1e-2},
        )
        voters = (
            {"rounds": 3, "epochs": 10, "batch_size": 64, "head_rate": 0.1},
            {"rounds": 50, "batch_size": 16, "rate": 1e-4, "weight_decay": 0.003} if paper else {},
        )
    own = {key: value for key, value in study.training.items() if key != "detector"}
    return (
        options,
        training(section(study.training, "detector", "training"), "training.detector", *finder),
        training(own, "training", *voters),
    )
