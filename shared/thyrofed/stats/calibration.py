"""Whether probabilities can be taken at face value, and what acting on them is worth."""

import numpy as np
from numpy.typing import NDArray

from thyrofed.stats.auc import Floats

CLIP = 1e-6  # a probability of 0 or 1 has no logit

Estimate = tuple[float, float]  # with its standard error


def intercept_and_slope(
    scores: Floats, labels: NDArray[np.bool_], patients: NDArray[np.intp]
) -> tuple[Estimate | None, Estimate | None]:
    """Cox's (1958) logistic recalibration, with errors that are clustered by patient.

    The intercept is that of a model whose slope is held at 1, known as calibration in the large. Both need
    two patients of each class, and the slope needs the classes' scores to overlap.
    """
    if min(len(np.unique(patients[side])) for side in (labels, ~labels)) < 2:
        return None, None
    inside = np.clip(scores, CLIP, 1 - CLIP)
    logits, ones = np.log(inside / (1 - inside)), np.ones((len(scores), 1))
    intercept = _last_coefficient(ones, logits, labels, patients)
    yes, no = logits[labels], logits[~labels]
    if yes.min() >= no.max() or no.min() >= yes.max():
        return intercept, None
    design = np.column_stack([ones, (logits - logits.mean()) / logits.std()])
    slope, error = _last_coefficient(design, np.zeros(len(scores)), labels, patients)
    return intercept, (slope / float(logits.std()), error / float(logits.std()))


def _last_coefficient(
    design: Floats, offset: Floats, labels: NDArray[np.bool_], patients: NDArray[np.intp]
) -> Estimate:
    """By Newton's method, with the sandwich estimate of its error."""

    def loss(at: Floats) -> float:
        return float(np.logaddexp(0, np.where(labels, -1, 1) * (design @ at + offset)).sum())

    at = np.zeros(design.shape[1])
    for _ in range(100):
        fitted = np.exp(-np.logaddexp(0, -(design @ at + offset)))
        bread = np.linalg.pinv((design.T * fitted * (1 - fitted)) @ design)
        step = bread @ design.T @ (labels - fitted)
        if np.abs(step).max() < 1e-7:
            break
        before = loss(at)
        while loss(at + step) > before + 1e-9:
            step = step / 2
        at = at + step
    influence = np.bincount(patients, (design @ bread[-1]) * (labels - fitted))
    count = len(np.unique(patients))
    return float(at[-1]), float(np.sqrt(influence @ influence * count / (count - 1)))


def net_benefit(bins: Floats, thresholds: Floats) -> Floats:
    """Vickers and Elkin's (2006), from the negatives, positives and summed scores in each bin.

    A bin's cases are treated together, if their mean probability reaches the threshold.
    """
    negatives, positives, scores = bins
    treated = scores / (negatives + positives) >= thresholds[:, None]
    harm = thresholds / (1 - thresholds)
    return np.asarray((treated @ positives - harm * (treated @ negatives)) / bins[:2].sum())
