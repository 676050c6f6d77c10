"""The choices that are made on validation patients: the best round, and the threshold."""

import math

from thyrofed.evaluation.figures import UNDEFINED
from thyrofed.evaluation.grid import LOGIT_LIMIT, expit
from thyrofed.evaluation.pool import Pool, pooled
from thyrofed.evaluation.queries import SiteValidation
from thyrofed.evaluation.records import Assessment, ModelRecord
from thyrofed.federation import Federation
from thyrofed.model import Model
from thyrofed.stats.auc import auc, youden_edge

FALLBACK_THRESHOLD = 0.5


def validation_auc(fed: Federation, model: Model) -> float | None:
    """The pooled AUC on validation patients. None with one class, or with too few patients."""
    return _validate(fed, model)[0]


def operating_point(fed: Federation, model: Model) -> float:
    """The threshold with the greatest Youden index on validation patients, among the edges of merged bins.

    Exactly FALLBACK_THRESHOLD if, and only if, none could be chosen: with one class, too few patients for
    two bins, or no edge that does better than chance.
    """
    threshold = _validate(fed, model)[1]
    if threshold is None:
        return FALLBACK_THRESHOLD
    return math.nextafter(threshold, 0) if threshold == FALLBACK_THRESHOLD else threshold


def record_model(fed: Federation | None, model: Model, *, arm: str, held_out: str | None) -> Assessment:
    """An arm's final model, with its AUC on the validation patients of `fed`, the sites that trained it."""
    # A threshold is an edge of the bins. Another one would give other bins, to subtract from the earlier.
    area = validation_auc(fed, model.at_threshold(FALLBACK_THRESHOLD)) if fed else None
    record = ModelRecord(
        arm=arm, held_out=held_out, digest=model.digest, threshold=model.threshold, validation_auc=area
    )
    return Assessment(models=(record,))


def _validate(fed: Federation, model: Model) -> tuple[float | None, float | None]:
    if len(fed.sites) == 1:
        # A sum would be this site's own answer, and its fine histogram all but its list of scores.
        for area, threshold in fed.each(SiteValidation(group="validation", models=(model,))).values():
            return (
                None if area == UNDEFINED else float(area),
                None if threshold == UNDEFINED else float(expit(threshold - LOGIT_LIMIT)),
            )
        return None, None
    found = pooled(Pool.bins, fed, "validation", [model])
    if found is None:
        return None, None
    (edges,), (sums,) = found
    best = youden_edge(sums[:2])
    return auc(sums[:2]), None if best is None else float(edges[best])
