"""`thyrofed.load_study` and `load_model`, for notebooks and scripts. See docs/python.md."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from thyrofed import model as stored
from thyrofed.errors import InputError
from thyrofed.plan import Plan, load_plan, plan_of
from thyrofed.settings import parse_yaml
from thyrofed.study import Study
from thyrofed.systems import system_for

if TYPE_CHECKING:
    import pandas as pd

Place = str | os.PathLike[str]


def load_study(
    source: Place | Mapping[str, Any], overrides: Mapping[str, Any] | Iterable[str] = ()
) -> Study | Plan:
    """Read a study file, or its content. With `seeds` or `sweep` it is a `Plan`.

    `overrides` are as for --set: {"training.rounds": 3}, or ["training.rounds=3"].
    """
    if isinstance(overrides, Mapping):
        overrides = [f"{key}={_as_yaml(value)}" for key, value in overrides.items()]
    overrides = [overrides] if isinstance(overrides, str) else list(overrides)
    if isinstance(source, Mapping):
        content = {"name": "study"} | parse_yaml(_as_yaml(dict(source)), "study")
        return plan_of(content, overrides, Path("study"))
    return load_plan(Path(source).expanduser(), overrides)


def _as_yaml(value: object) -> str:
    """So that a value from Python is read just as one from a file."""

    def plain(other: object) -> object:
        if isinstance(other, np.ndarray | np.generic):
            return other.tolist()
        if isinstance(other, range | os.PathLike):
            return list(other) if isinstance(other, range) else os.fspath(other)
        raise InputError(f"A study cannot hold {other!r}. Use numbers, text, lists and dicts.")

    return json.dumps(value, default=plain, ensure_ascii=False)


@dataclass(frozen=True)
class Predictor:
    study: Study
    model: stored.Model = field(repr=False)

    @property
    def threshold(self) -> float:
        return self.model.threshold

    def predict(self, inputs: "Place | Iterable[Place] | pd.DataFrame") -> "pd.DataFrame":
        """As `thyrofed predict`: a row for each case in the files, folders or case tables.

        A model of a table also takes a DataFrame, and the result then has its index. Pictures stay bytes.
        """
        import pandas as pd

        if isinstance(inputs, pd.DataFrame):
            return self._predict_rows(inputs)
        given = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
        names = [os.path.expanduser(each) for each in given]  # noqa: PTH111 (`input` is as it was given)
        rows = list(system_for(self.study).predict(self.model, names))
        frame = pd.DataFrame(rows, columns=prediction_columns(rows))
        in_words = any(isinstance(row.get("prediction"), str) for row in rows)  # as a triage's verdict is
        return frame.astype({"probability": "float64", "prediction": "string" if in_words else "Int64"})

    def _predict_rows(self, table: "pd.DataFrame") -> "pd.DataFrame":
        from tempfile import TemporaryDirectory

        if system_for(self.study).modality != "features":
            raise InputError(
                f"A model of {self.study.system} reads files. Give their paths, or a case table's."
            )
        with TemporaryDirectory() as folder:
            path = Path(folder, "table.csv")
            # The further column keeps a row of missing values from being skipped as blank.
            table.assign(thyrofed_row=range(len(table))).to_csv(path, index=False)
            frame = self.predict(path)
        if list(frame["input"]) == [str(path)] or len(frame) != len(table):  # the table failed as a whole
            raise InputError(f"The table could not be scored. {' '.join(frame['error'].dropna()[:1])}")
        return frame.drop(columns="input").set_axis(table.index)


def prediction_columns(rows: Iterable[Mapping[str, object]]) -> list[str]:
    keys = (key for row in rows for key in row if key != "error")
    return list(dict.fromkeys(["input", "probability", "prediction", *keys, "error"]))


def load_model(folder: Place) -> Predictor:
    """Open a model's folder, or the folder of the run that holds it."""
    model, study = stored.load_model(Path(folder).expanduser())
    return Predictor(study, model)
