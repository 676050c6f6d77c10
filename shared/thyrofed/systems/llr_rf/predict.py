"""Scoring the rows of a spreadsheet."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from thyrofed.errors import InputError
from thyrofed.model import Model
from thyrofed.readers import Unreadable
from thyrofed.readers.cells import yes_or_no
from thyrofed.readers.tables import SUFFIXES, read_table
from thyrofed.settings import suggest
from thyrofed.systems.llr_rf.encoding import Encoding, Table
from thyrofed.systems.llr_rf.scoring import Fitted, is_abnormal, scores_by_fit
from thyrofed.systems.llr_rf.tiers import TIERS, advice, tier_of


def predict(model: Model, target: str, given: str) -> Iterator[dict[str, Any]]:
    path = Path(given)
    if path.is_dir():
        tables = sorted(p for p in path.rglob("*") if p.suffix.lower() in SUFFIXES and p.name[0] not in ".~")
        yield from (row for table in tables for row in predict(model, target, str(table)))
        if not tables:
            yield {"input": given, "error": "The folder holds no tables."}
    elif path.suffix.lower() not in SUFFIXES:
        yield {"input": given, "error": "This model reads tables of characteristics, such as .csv or .xlsx."}
    else:
        try:
            yield from _rows(model, target, given)
        except Unreadable as error:
            yield {"input": given, "error": f"{error.cause} {error.remedy}"}


def _rows(model: Model, target: str, given: str) -> list[dict[str, Any]]:
    encoding = Fitted.of(model).encoding
    sheet = read_table(Path(given), expect=encoding.names)
    for name in encoding.names:
        sheet.require(name, f"The model reads: {', '.join(encoding.names)}.")
    if not sheet.rows:
        return [{"input": given, "error": "The table has no rows."}]
    results, readable = [], []
    for row in sheet.rows:
        values = sheet.values(row)
        result: dict[str, Any] = {"input": f"{given}, row {row.number}"}
        results.append(result)
        if "patient" in sheet.columns:
            result["patient"] = values.get("patient", "")
        try:
            if row.problem:
                raise InputError(row.problem)
            readable.append((result, values, _notes(encoding, values)))
        except InputError as error:
            result["error"] = str(error)
    if not readable:
        return results
    table = Table.read(encoding, [values for _, values, _ in readable])
    scores = scores_by_fit(model, table).mean(axis=0)
    outcomes = [yes_or_no(values.get(target, ""), target) for _, values, _ in readable]
    abnormal = is_abnormal(model, table, np.array([bool(outcome) for outcome in outcomes]))
    for index, ((result, _, notes), tier) in enumerate(zip(readable, tier_of(scores, model), strict=True)):
        score, name = float(scores[index]), TIERS[tier]
        result.update(probability=score, prediction=int(score >= model.threshold))
        result.update(score=score, tier=name, advice=advice(tier, target), notes=notes)
        if target in sheet.columns:
            result["abnormal"] = None if outcomes[index] is None else int(abnormal[index])
    return results


def _notes(encoding: Encoding, values: Mapping[str, str]) -> str:
    """What had to be assumed about a row. Raises InputError if that would be too much."""
    missing, notes = [], []
    for characteristic in encoding.characteristics:
        name, feature = characteristic.name, characteristic.feature
        cell = feature.read(values.get(name, ""))
        known = [word for level in characteristic.levels for word in level]
        if cell is None:
            missing.append(name)
        elif characteristic.levels and cell not in known:
            if characteristic.unlisted is None:
                raise InputError(
                    f"column '{name}' has '{values[name]}', a category that the model does not know. "
                    + suggest(values[name], known)
                )
            notes.append(f"{name} '{values[name]}' counted as a rare category")
    if len(missing) == len(encoding.names):
        raise InputError("The row has none of the characteristics that the model reads.")
    return "; ".join([f"filled in: {', '.join(missing)}"] * bool(missing) + notes)
