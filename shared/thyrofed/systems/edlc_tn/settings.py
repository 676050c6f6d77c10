"""EDLC-TN's `options` and `training`, and the presets that fill in what a study leaves out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from thyrofed.errors import InputError
from thyrofed.settings import Strict, as_list, checked
from thyrofed.study import Study
from thyrofed.systems.classifier.settings import DINOV2, NetworkName
from thyrofed.systems.edlc_tn.combinations import COMBINATIONS, Combination
from thyrofed.systems.nodules.presets import section, staged
from thyrofed.systems.nodules.settings import Training

SEGMENTER = "segmenter"
IN_MASK, DENSENET, MASKED_DENSENET = "in-mask", "densenet", "densenet-masked"
DENSENETS = (DENSENET, MASKED_DENSENET)

Networks = Annotated[tuple[NetworkName, ...], BeforeValidator(as_list), Field(max_length=9)]


class SegmenterOptions(Strict):
    network: NetworkName = DINOV2  # a VGG makes it the paper's FCN, and any other the encoder of a U-Net
    size: int = Field(default=224, ge=64, le=1024)
    width: int = Field(default=96, ge=8, le=512, multiple_of=8)
    confidence: float = Field(default=0.05, ge=0.001, le=1)
    outline_repeats: int = Field(default=4, ge=1, le=100)


class DenseNetOptions(Strict):
    size: int = Field(default=64, ge=16, le=512)
    blocks: int = Field(default=5, ge=1, le=8)
    layers: int = Field(default=17, ge=1, le=64)
    growth: int = Field(default=12, ge=1, le=128)

    @model_validator(mode="after")
    def _can_be_halved(self) -> Self:
        if self.size < 2**self.blocks:
            raise ValueError(f"{self.blocks} blocks need a size of {2**self.blocks} or more")
        return self


class Options(Strict):
    segmenter: SegmenterOptions = SegmenterOptions()
    members: Annotated[Networks, Field(min_length=1)] = (IN_MASK, DINOV2, "convnext_tiny.fb_in22k_ft_in1k")
    combination: Combination = "average"
    pretrained: bool = True
    size: int = Field(default=98, ge=32, le=1024)
    margin: float = Field(default=0.4, ge=0, le=3)
    densenet: DenseNetOptions = DenseNetOptions()
    comparisons: Networks = ()
    comparison_size: int = Field(default=224, ge=32, le=1024)

    @model_validator(mode="after")
    def _names_are_free(self) -> Self:
        if taken := sorted({SEGMENTER, "final", *COMBINATIONS} & self._named.keys()):
            raise ValueError(f"'{taken[0]}' is not a network")
        return self

    @property
    def named_members(self) -> dict[str, str]:
        return dict(list(self._named.items())[: len(self.members)])

    @property
    def named_comparisons(self) -> dict[str, str]:
        return dict(list(self._named.items())[len(self.members) :])

    @property
    def _named(self) -> dict[str, str]:
        return _named([*self.members, *self.comparisons])


def _named(networks: Sequence[str]) -> dict[str, str]:
    """By their names in the report: without timm's tag, and numbered from the second of a kind."""
    seen, named = Counter[str](), {}
    for network in networks:
        seen[short := network.partition(".")[0]] += 1
        named[short if seen[short] == 1 else f"{short}-{seen[short]}"] = network
    return named


@dataclass(frozen=True)
class Settings:
    options: Options
    segmenter: Training
    members: Training
    comparisons: Training

    def as_training(self) -> dict[str, Any]:
        stages = {SEGMENTER: self.segmenter} | (
            {"comparisons": self.comparisons} if self.options.comparisons else {}
        )
        return self.members.model_dump() | {key: stage.model_dump() for key, stage in stages.items()}


_PAPER: dict[str, Any] = {
    SEGMENTER: {"network": "vgg19.tv_in1k", "outline_repeats": 1},
    "members": (DENSENET, MASKED_DENSENET, DENSENET),
    "combination": "vote",
}
_FROM_SCRATCH: dict[str, Any] = {
    SEGMENTER: {"network": "resnet10t", "size": 96, "width": 24, "outline_repeats": 1},
    "members": _PAPER["members"],
    "densenet": {"size": 48, "blocks": 4, "layers": 1},
}


def resolve(study: Study) -> Settings:
    options, private, paper = _options(study), study.privacy is not None, study.preset == "paper"
    has_densenet = bool(set(DENSENETS) & set(options.members))
    if private and has_densenet:
        raise InputError(
            "options.members: a DenseNet from random weights needs BatchNorm's statistics of the training "
            f"patients, so a study with privacy cannot have it. Choose `{IN_MASK}` or timm networks."
        )
    if private and options.comparisons and not study.model:  # training on leaves them out
        raise InputError(
            "options.comparisons: each would spend a share of the privacy budget on a model that is not "
            "kept. Compare networks in a study without privacy."
        )
    reach = study.privacy.pace if study.privacy else 1

    def stage(given: dict[str, Any], where: str, tunes: bool, **recipes: dict[str, Any]) -> Training:
        frozen, tuned = (recipes.get("private" if private else key, {}) for key in ("frozen", "tuned"))
        return staged(given, where, frozen, tuned, private=private, fine_tune=tunes)

    segmenter = stage(
        section(study.training, SEGMENTER, "training"),
        "training.segmenter",
        paper or not options.pretrained,
        frozen={"rounds": 12, "batch_size": 8, "head_rate": 2e-3},
        tuned={"rounds": 100, "batch_size": 8, "rate": 1e-5, "head_rate": 1e-4}
        if paper
        else {"rounds": 12, "batch_size": 8, "head_rate": 5e-3},
        private={"head_rate": round(0.5 * reach, 2), "clip": 0.1},
    )
    members = stage(
        {key: value for key, value in study.training.items() if key not in (SEGMENTER, "comparisons")},
        "training",
        has_densenet or not options.pretrained,
        frozen={"rounds": 5, "epochs": 8, "batch_size": 64, "head_rate": 0.1},
        tuned={"rounds": 260, "batch_size": 64, "rate": 1e-3, "head_rate": 1e-3} if paper else {},
        private={"head_rate": round(6 * reach, 1)},
    )
    comparisons = stage(
        section(study.training, "comparisons", "training"),
        "training.comparisons",
        True,
        frozen={"rounds": 5, "epochs": 8, "batch_size": 64, "head_rate": 0.1},
        tuned={"rounds": 50, "batch_size": 16, "rate": 3e-4} if paper else {},
    )
    return Settings(options, segmenter, members, comparisons)


def _options(study: Study) -> Options:
    pretrained = checked(Options, {"pretrained": study.options.get("pretrained", True)}, "options").pretrained
    preset = _PAPER if study.preset == "paper" else {} if pretrained else _FROM_SCRATCH
    nested = {
        key: preset.get(key, {}) | section(study.options, key, "options") for key in (SEGMENTER, "densenet")
    }
    if study.privacy:  # noise grows with the root of the number of weights
        nested[SEGMENTER] |= {"width": 8} | section(study.options, SEGMENTER, "options")
    return checked(Options, preset | study.options | nested, "options")
