"""The classifier's one question to a site: a round of local training, plain or private."""

from typing import ClassVar, Literal

from pydantic import Field

from thyrofed.blobs import Blob
from thyrofed.query import Query, SiteView, Update


class _Round(Query):
    """Everything else comes from the study that the site approved."""

    numbers: ClassVar[Literal["statistics", "weights"]] = "weights"

    group: Literal["train"] = "train"
    trained: Blob
    frozen: Blob
    number: int = Field(ge=0)
    patients: int = Field(default=0, ge=0)  # the declared training patients of all the sites

    def answer(self, site: SiteView) -> Update:
        from thyrofed.systems.classifier.learner import learner_for

        weights = {"trained": self.trained, "frozen": self.frozen}
        own = max(site.declared_patients, 1)
        return learner_for(site.system.study).train(weights, self.number, site, own / max(self.patients, own))


class TrainingRound(_Round):
    name = "training_round"
    leaves = "the change in the network's weights, the number of cases and their mean loss"


class PrivateRound(_Round):
    name = "private_training_round"
    leaves = "the change in the trained weights, with each patient's part clipped and noise added"
