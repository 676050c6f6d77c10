"""Choosing characteristics by the LASSO, with cross-validation and the one-standard-error rule."""

import math
from dataclasses import dataclass

import numpy as np

from thyrofed.systems.llr_rf.derivatives import Regression
from thyrofed.systems.llr_rf.newton import derive, minimise, whole_repeats
from thyrofed.systems.llr_rf.repeats import NO_FOLD, WHOLE
from thyrofed.systems.llr_rf.steps import Floats, Indices, Steps

SMALLEST_PENALTY = 0.005  # as a share of the one at which nothing is chosen
LEAST_KEPT = 2


@dataclass(frozen=True)
class Selection:
    penalty: float  # for the fit on all training patients
    coefficients: Floats  # of that fit, roughly
    shares: dict[str, float]  # of the repeats that chose each characteristic
    kept: tuple[str, ...]


def select(regression: Regression, prevalence: float, penalties: int, keep_share: float) -> Steps[Selection]:
    encoding, plan = regression.encoding, regression.repeats
    null = np.zeros((1, len(encoding.centres) + 1))
    null[0, 0] = math.log(prevalence / (1 - prevalence))
    tallies, gradient, _ = yield from derive(regression, null, whole_repeats(WHOLE), 0)
    largest = max(np.abs(gradient[0, 1:]).max() / tallies[0, 1], 1e-6)
    grid = np.geomspace(largest, largest * SMALLEST_PENALTY, penalties)

    shape = (plan.folds + 1, plan.count + 1, penalties)
    folds, repeats, steps = np.indices(shape).reshape(3, -1)
    fits = yield from minimise(
        regression,
        null.repeat(len(folds), axis=0),
        np.column_stack([repeats, np.where(folds, folds - 1, NO_FOLD)]),
        lasso=grid[steps],
        lenders=repeats * penalties + steps,
        tolerance=2e-3,
        iterations=12,
    )
    held_out = fits.tallies.reshape(*shape, -1)[1:]
    chosen = one_standard_error(held_out[..., 2], held_out[..., 3])
    paths = fits.coefficients.reshape(*shape, -1)[0]
    slopes = paths[np.arange(plan.count + 1), chosen, 1:]

    def by_characteristic(nonzero: np.ndarray) -> Floats:
        used: Floats = (nonzero @ np.eye(len(encoding.names))[encoding.owners] > 0).astype(np.float64)
        return used

    shares = by_characteristic(slopes[1:] != 0).mean(axis=0)
    # Ties go to the characteristic that enters the path first.
    ranking = np.lexsort((-by_characteristic(paths[WHOLE, :, 1:] != 0).sum(axis=0), -shares))
    count = max(np.count_nonzero(shares >= keep_share), LEAST_KEPT)
    return Selection(
        penalty=float(grid[chosen[WHOLE]]),
        coefficients=paths[WHOLE, chosen[WHOLE]],
        shares={encoding.names[index]: float(shares[index]) for index in ranking},
        kept=tuple(encoding.names[index] for index in sorted(ranking[:count])),
    )


def one_standard_error(losses: Floats, rows: Floats) -> Indices:
    """For each repeat, the first penalty whose held-out loss is within one standard error of the least.

    Both arrays are (folds, repeats, penalties), and the penalties fall. Folds weigh by their rows.
    """
    mean = losses.sum(axis=0) / rows.sum(axis=0)
    error = np.sqrt(np.average((losses / rows - mean) ** 2, axis=0, weights=rows) / (len(losses) - 1))
    limit = np.take_along_axis(mean + error, mean.argmin(axis=1)[:, None], axis=1)
    first: Indices = (mean <= limit).argmax(axis=1)
    return first
