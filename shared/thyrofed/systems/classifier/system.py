"""One timm network for one yes/no label, on the annotated nodule or the whole scan area."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from thyrofed.cases import Case
from thyrofed.errors import InputError
from thyrofed.evaluation import operating_point, validation_auc
from thyrofed.federation import Federation, Stage, Weights
from thyrofed.model import Model
from thyrofed.query import Mechanism, SiteView
from thyrofed.study import Study
from thyrofed.systems.base import Outcome, System
from thyrofed.systems.classifier.crops import shown
from thyrofed.systems.classifier.queries import PrivateRound, TrainingRound
from thyrofed.systems.classifier.settings import PacedTraining, PrivateTraining, resolve, strategy_for

if TYPE_CHECKING:
    from thyrofed.export import Graph
    from thyrofed.systems.classifier.learner import Learner
    from thyrofed.systems.classifier.region_learner import RegionLearner

PREDICTED_TOGETHER = 64
NO_NODULE = (
    "No nodule is marked, and this model scores marked nodules. Give a case table with an `annotation` "
    "column, or put the annotation beside the image under the same name."
)


class Classifier(System):
    summary = "A neural network is trained to tell the label from ultrasound images."
    modality = "ultrasound"
    unit = "images"

    def __init__(self, study: Study) -> None:
        self.options, self.training = resolve(study)
        filled = {"options": self.options.model_dump(), "training": self.training.model_dump()}
        self.study = study.model_copy(
            update=filled | {"strategy": strategy_for(study, self.options, self.training)}
        )
        self._round = PrivateRound if study.privacy else TrainingRound
        self.queries = (self._round,)

    def usable(self, case: Case) -> bool:
        return super().usable(case) and bool(shown(case.scans, self.options))

    def mechanisms(self, declared_patients: int) -> dict[str, tuple[Mechanism, int]]:
        if not isinstance(self.training, PrivateTraining):
            return {}
        sample_rate = min(1.0, self.training.batch_size / max(declared_patients, 1))
        return {PrivateRound.name: (Mechanism(self.training.steps, sample_rate), self.training.rounds)}

    def run(self, fed: Federation) -> Outcome:
        return self._trained(fed, *self._learner().start)

    def train_on(self, fed: Federation, model: Model) -> Outcome:
        learner = self._learner()
        if model.settings.get("layout") != learner.layout:
            raise InputError(
                "The model's weights are not laid out as this study trains them. Keep the training.fine_tune "
                "that it was trained with, and its `privacy` if it fine-tuned BatchNorm layers."
            )
        return self._trained(fed, model.tensors, learner.layout)

    def _trained(self, fed: Federation, start: Weights, layout: dict[str, dict[str, list[int]]]) -> Outcome:
        def model_of(weights: Weights) -> Model:
            return Model(tensors=weights, settings={"layout": layout})

        training, patients, every = self.training, sum(fed.sites.values()), 1
        if isinstance(training, PacedTraining):
            training = training.alone() if len(fed.sites) == 1 else training
            every = max(round(1 / training.epochs), 1)
        stage = Stage(
            name="classifier",
            rounds=training.rounds,
            start=start,
            averaged=("trained",),
            query=lambda now, number: self._round(
                trained=now["trained"], frozen=now["frozen"], number=number, patients=patients
            ),
            validate=lambda weights: validation_auc(fed, model_of(weights)),
            layout=layout["trained"],
            validate_every=every,
            recipe=repr((self.options, training)),
        )
        model = model_of(fed.train(stage))
        return Outcome(model.at_threshold(operating_point(fed, model)))

    def score(self, model: Model, site: SiteView) -> NDArray[np.float64]:
        return self._learner_of(model).score(model.tensors, site)

    def predict(self, model: Model, inputs: Sequence[str]) -> Iterator[dict[str, Any]]:
        from thyrofed.readers.inputs import ultrasound_inputs

        learner, read = self._learner_of(model), ultrasound_inputs(inputs)
        while batch := list(islice(read, PREDICTED_TOGETHER)):
            found = [
                (name, x if isinstance(x, str) else shown(x, self.options) or NO_NODULE) for name, x in batch
            ]
            good = [scans for _, scans in found if not isinstance(scans, str)]
            probabilities = iter(learner.predict(model.tensors, good).tolist())
            for name, scans in found:
                if isinstance(scans, str):
                    yield {"input": name, "error": scans}
                else:
                    probability = next(probabilities)
                    prediction = int(probability >= model.threshold)
                    yield {"input": name, "probability": probability, "prediction": prediction}

    def graphs(self, model: Model) -> "list[Graph]":
        from thyrofed.systems.classifier.graph import graph_of

        return [graph_of(self._learner_of(model).copy_with(model.tensors), self.options)]

    def _learner(self) -> "Learner | RegionLearner":
        from thyrofed.systems.classifier.learner import learner_for  # brings torch

        return learner_for(self.study)

    def _learner_of(self, model: Model) -> "Learner | RegionLearner":
        learner = self._learner()
        if model.settings.get("layout") != learner.layout:
            raise InputError(
                f"The model's weights do not fit {self.options.network} as the installed timm builds it. "
                "Install the version of timm that trained it."
            )
        return learner
