"""The classifier's `options` and `training`, and the recipes that fill in what a study leaves out."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from thyrofed.errors import InputError
from thyrofed.settings import Strict, checked
from thyrofed.study import Study

DINOV2 = "vit_small_patch14_dinov2.lvd142m"
FEDSGD = "fedsgd"
FEDSGD_ROUNDS, FEDSGD_RATE = 192, 0.02  # the rate is for a head alone
FEWEST_FEDSGD_ROUNDS = 96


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
    pooling: Literal["nodule", "regions", "global"] = "nodule"

    @model_validator(mode="after")
    def _pooling_fits_input(self) -> Self:
        if (self.input, self.pooling) == ("image", "nodule"):
            raise ValueError("'pooling: nodule' needs 'input: nodule'")
        if (self.input, self.pooling) == ("nodule", "regions"):
            raise ValueError("'pooling: regions' needs 'input: image'")
        return self


class _Plain(Strict):
    rounds: int = Field(default=10, ge=1, le=10_000)
    fine_tune: float = Field(default=0, ge=0, le=1)
    rate: float | None = Field(default=None, gt=0, le=1)


class Training(_Plain):
    """With a fixed batch and whole passes, as the stages of other ultrasound systems train."""

    epochs: int = Field(default=1, ge=1, le=1000)
    batch_size: int = Field(default=12, ge=2, le=4096)
    head_rate: float = Field(default=0.03, gt=0, le=10)


class PacedTraining(_Plain):
    """A batch or a rate of None suits the kind of network, and the number and the sizes of the sites."""

    epochs: float = Field(default=1, ge=0.001, le=1000)
    batch_size: int | None = Field(default=None, ge=2, le=4096)
    head_rate: float | None = Field(default=None, gt=0, le=10)

    @field_validator("epochs")
    @classmethod
    def _whole_or_a_part(cls, epochs: float) -> float:
        if epochs > 1 and epochs % 1:
            raise ValueError("give a whole number, or a part of one pass, such as 0.25")
        return epochs

    def alone(self) -> Self:
        """The same passes for one site or the pooled arm, which has no reason to stop within a pass."""
        if self.epochs >= 1:
            return self
        return self.model_copy(update={"rounds": max(round(self.rounds * self.epochs), 1), "epochs": 1})


class PrivateTraining(Strict):
    rounds: int = Field(default=10, ge=1, le=10_000)
    steps: int = Field(default=3, ge=1, le=1000)
    batch_size: int = Field(default=1024, ge=1, le=1_000_000)  # patients, on average
    fine_tune: float = Field(default=0, ge=0, le=1)
    rate: float = Field(default=0.01, gt=0, le=100)
    head_rate: float = Field(default=12, gt=0, le=1000)
    clip: float = Field(default=0.2, ge=0.001, le=1000)


def resolve(study: Study) -> tuple[Options, PacedTraining | PrivateTraining]:
    kind, other = (PrivateTraining, PacedTraining) if study.privacy else (PacedTraining, PrivateTraining)
    for key in study.training.keys() & other.model_fields.keys() - kind.model_fields.keys():
        raise InputError(
            f"training: '{key}' is for studies {'without' if study.privacy else 'with'} privacy."
        )
    fine_tune = checked(kind, study.training, "training").model_dump()["fine_tune"]
    options = _options(study, fine_tuned=fine_tune > 0)
    if options.pooling == "regions" and (study.privacy or fine_tune):
        other_key = "`privacy`" if study.privacy else "training.fine_tune"
        raise InputError(
            f"options: 'pooling: regions' does not work with {other_key}. Choose 'pooling: global'."
        )
    if study.privacy:
        recipe = {"head_rate": round(12 * study.privacy.pace, 1)}
        return options, checked(PrivateTraining, recipe | study.training, "training")
    # DINOv2's features from inside a nodule gain nothing from fine-tuning. ResNet's do, as do a picture's.
    is_frozen = options.pretrained and (options.network, options.pooling) == (DINOV2, "nodule")
    recipe = {"fine_tune": 0 if is_frozen else 1}
    if options.pooling == "regions":
        recipe = {"fine_tune": 0, "rounds": 12}
    elif checked(PacedTraining, recipe | study.training, "training").fine_tune == 0:
        recipe |= {"epochs": 4, "batch_size": 64, "head_rate": 0.1}
    elif study.preset == "paper":
        recipe |= {"rounds": 30, "batch_size": 16}
    if _strategy_name(study, options) == FEDSGD:  # the same passes, cut into many rounds
        usual = checked(PacedTraining, recipe, "training")
        rounds = checked(PacedTraining, {"rounds": FEDSGD_ROUNDS} | study.training, "training").rounds
        epochs = usual.rounds * usual.epochs / min(rounds, FEDSGD_ROUNDS)
        recipe |= {"rounds": rounds, "epochs": min(epochs, 1)}
    return options, checked(PacedTraining, recipe | study.training, "training")


def strategy_for(study: Study, options: Options, training: PacedTraining | PrivateTraining) -> dict[str, Any]:
    if _strategy_name(study, options) != FEDSGD or training.fine_tune:
        return study.strategy
    return {"name": FEDSGD, "rate": FEDSGD_RATE} | study.strategy


def _strategy_name(study: Study, options: Options) -> object:
    if study.strategy or options.pooling != "regions":
        return study.strategy.get("name")
    # With a single step in each, a few long rounds would train next to nothing.
    asked = checked(PacedTraining, {"rounds": FEDSGD_ROUNDS, "epochs": 0.5} | study.training, "training")
    return FEDSGD if asked.rounds >= FEWEST_FEDSGD_ROUNDS and asked.epochs < 1 else None


def _options(study: Study, *, fine_tuned: bool) -> Options:
    # Read once first, to learn the options that choose a recipe however they are spelled.
    asked = checked(Options, {"pooling": "global"} | study.options, "options")
    recipe: dict[str, Any] = {}
    if asked.input == "image":
        usual = asked.network == DINOV2 and asked.pretrained and not (fine_tuned or study.privacy)
        if asked.pooling == "regions" or (usual and "pooling" not in study.options):
            recipe |= {"pooling": "regions", "size": 224}
        else:
            recipe |= {"pooling": "global", "size": 160}
            recipe |= {} if study.privacy else {"network": "efficientnet_b0.ra_in1k"}
    if not asked.pretrained:
        recipe |= {"network": "resnet10t"}
    if study.preset == "paper":
        recipe |= {"network": "resnet50.a1_in1k", "size": 224, "pooling": "global"}
    return checked(Options, recipe | study.options, "options")
