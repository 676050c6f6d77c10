"""One system and one strategy, which pyproject.toml registers. See docs/python.md."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from scipy.special import expit

from thyrofed.blobs import Blob
from thyrofed.cases import Case
from thyrofed.errors import InputError
from thyrofed.evaluation import operating_point
from thyrofed.federation import Federation
from thyrofed.model import Model
from thyrofed.query import Arrays, Mechanism, Query, SiteView
from thyrofed.readers.tables import read_table
from thyrofed.settings import Strict, checked
from thyrofed.strategies.base import Strategy, Vector
from thyrofed.study import Study
from thyrofed.systems.base import Outcome, System


class Clipped(Strategy):
    summary = "The sites' changes to the model are averaged, and shortened if they are too long."

    limit: float = Field(default=1, gt=0)

    def step(self, change: Vector, state: Arrays) -> tuple[Vector, Arrays]:
        return change * (self.limit / max(float(np.linalg.norm(change)), self.limit)), state


class Options(Strict):
    columns: tuple[str, ...] = Field(min_length=1)
    ridge: float = Field(default=0.01, gt=0)  # added to each variance


class Moments(Query):
    name: ClassVar = "moments"
    leaves: ClassVar = "For each class and column: how many rows, their sum, and their sum of squares."

    def answer(self, site: SiteView) -> NDArray[np.float64]:
        assert isinstance(site.system, Centroids)
        table = np.array([site.system.numbers(case.values) for case in site.cases])
        classes = (table[~site.labels], table[site.labels])
        return np.array([[(rows**power).sum(axis=0) for power in range(3)] for rows in classes])


class Centroids(System):
    summary = "A row is called by the nearer of the two classes' means."
    modality = "features"
    unit = "rows"
    queries = (Moments,)

    def __init__(self, study: Study) -> None:
        if study.privacy or study.training:
            raise InputError("centroids takes neither `privacy` nor `training`.")
        self.options = checked(Options, study.options, "options")
        self.study = study.model_copy(update={"options": self.options.model_dump(mode="json")})

    def numbers(self, values: Mapping[str, str]) -> list[float]:
        try:
            return [float(values[column]) for column in self.options.columns]
        except (KeyError, ValueError):
            raise InputError(f"Each row needs numbers under {', '.join(self.options.columns)}.") from None

    def usable(self, case: Case) -> bool:
        return super().usable(case) and bool(self.numbers(case.values))

    def mechanisms(self, declared_patients: int) -> dict[str, tuple[Mechanism, int]]:
        return {}

    def run(self, fed: Federation) -> Outcome:
        counts, sums, squares = fed.sum(Moments(group="train")).values.swapaxes(0, 1)
        means = sums / np.maximum(counts, 1)
        variances = (squares - sums * means).sum(axis=0) / counts.sum(axis=0) + self.options.ridge
        slopes = (means[1] - means[0]) / variances
        model = Model(tensors={"slopes": Blob(slopes), "middle": Blob(means.mean(axis=0))})
        return Outcome(model.at_threshold(operating_point(fed, model)))

    def score(self, model: Model, site: SiteView) -> NDArray[np.float64]:
        return np.array([self._probability(model, case.values) for case in site.cases])

    def predict(self, model: Model, inputs: Sequence[str]) -> Iterator[dict[str, Any]]:
        for given in inputs:
            table = read_table(Path(given))
            for row in table.rows:
                name = f"{given}, row {row.number}"
                try:
                    score = self._probability(model, table.values(row))
                    yield {"input": name, "probability": score, "prediction": int(score >= model.threshold)}
                except InputError as error:
                    yield {"input": name, "error": str(error)}

    def _probability(self, model: Model, values: Mapping[str, str]) -> float:
        centred = np.array(self.numbers(values)) - model.tensors["middle"].array
        return float(expit(centred @ model.tensors["slopes"].array))
