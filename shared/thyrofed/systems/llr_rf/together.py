"""Asking many questions in one masked sum."""

import math
from typing import Annotated, Any

import numpy as np
from pydantic import PlainSerializer, PlainValidator, SerializationInfo, ValidationInfo

from thyrofed.federation import Federation
from thyrofed.query import Query, SiteView
from thyrofed.systems.llr_rf import steps
from thyrofed.systems.llr_rf.boosting import StumpCounts
from thyrofed.systems.llr_rf.derivatives import Derivatives
from thyrofed.systems.llr_rf.gaps import MissingCounts
from thyrofed.systems.llr_rf.nodes import NodeClasses, NodePatients
from thyrofed.systems.llr_rf.numbers import NumberCounts
from thyrofed.systems.llr_rf.ranking import ScoreClasses, ScorePatients
from thyrofed.systems.llr_rf.repeats import FoldSizes
from thyrofed.systems.llr_rf.steps import Floats, Part, Result, Steps
from thyrofed.systems.llr_rf.survey import BinCounts, Moments
from thyrofed.systems.llr_rf.tiers import BenignScores, TierCounts
from thyrofed.systems.llr_rf.words import Spellings, WordCounts

DESCRIBING: tuple[type[Part], ...] = (
    *(MissingCounts, NumberCounts, WordCounts, Spellings, BinCounts, Moments),
    *(ScorePatients, ScoreClasses, BenignScores, TierCounts),
)
FITTING: tuple[type[Part], ...] = (FoldSizes, Derivatives, NodePatients, NodeClasses, StumpCounts)

_BY_NAME = {part.name: part for part in (*DESCRIBING, *FITTING)}


def _load(given: Any, info: ValidationInfo) -> Part:
    if isinstance(given, Part):
        return given
    name, fields = given
    return _BY_NAME[name].model_validate(fields, context=info.context)


def _dump(part: Part, info: SerializationInfo) -> Any:
    return part.name, part.model_dump(mode="json", context=info.context)


class Together(Query):
    name = "llr_rf_together"
    leaves = "several of this study's other sums, one after another"

    parts: tuple[Annotated[Part, PlainValidator(_load), PlainSerializer(_dump)], ...]

    def answer(self, site: SiteView) -> Floats:
        if any(type(part) not in site.system.queries or part.group != self.group for part in self.parts):
            raise ValueError("a part is not among the study's queries, or is for other patients")
        return np.concatenate([np.ravel(part.answer(site)) for part in self.parts])


def complete(fed: Federation, fit: Steps[Result]) -> Result:
    """Run a fit to its end, with one sum a step unless the answer would be too large for one."""
    totals: Any = None
    while True:
        try:
            parts = fit.send(totals)
        except StopIteration as stop:
            result: Result = stop.value
            return result
        totals = [total for batch in _batches(parts) for total in _sum(fed, batch)]


def _batches(parts: list[Part]) -> list[list[Part]]:
    batches: list[list[Part]] = []
    room = 0
    for part in parts:
        size = math.prod(part.shape)
        if not batches or size > room or part.group != batches[-1][0].group:
            batches.append([])
            room = steps.MAX_NUMBERS
        batches[-1].append(part)
        room -= size
    return batches


def _sum(fed: Federation, parts: list[Part]) -> list[Floats]:
    query = parts[0] if len(parts) == 1 else Together(group=parts[0].group, parts=tuple(parts))
    shapes = [part.shape for part in parts]
    pieces = np.split(fed.sum(query).values.ravel(), np.cumsum([math.prod(shape) for shape in shapes])[:-1])
    return [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)]
