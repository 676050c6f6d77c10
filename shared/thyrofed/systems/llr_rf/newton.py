"""Newton's method for many penalised regressions at once, one round trip an iteration."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from thyrofed.blobs import Blob
from thyrofed.systems.llr_rf.derivatives import TALLIES, Derivatives, Regression
from thyrofed.systems.llr_rf.repeats import NO_FOLD
from thyrofed.systems.llr_rf.steps import MAX_NUMBERS, Floats, Indices, Mask, Part, Steps, slices

_CELLS = 2**20  # of the curvatures in one block of work
_ROUNDING = 1e-5  # a rise in a summed loss that fixed-point numbers can cause


@dataclass(frozen=True)
class Fits:
    coefficients: Floats  # (fits, terms)
    tallies: Floats  # as `Derivatives` gives them
    curvatures: Floats  # without the penalty


def whole_repeats(repeats: ArrayLike) -> Indices:
    """Subsets that leave no fold out."""
    return np.column_stack(np.broadcast_arrays(np.atleast_1d(repeats), NO_FOLD))


def derive(
    regression: Regression, coefficients: Floats, subsets: Indices, curved: int
) -> Steps[tuple[Floats, Floats, Floats]]:
    """The tallies and gradients of all fits, and the curvatures of the first `curved`."""
    fits, terms = coefficients.shape
    blocks = slices(curved, TALLIES + terms * (terms + 3) / 2, MAX_NUMBERS)
    blocks += [
        slice(curved + block.start, curved + block.stop)
        for block in slices(fits - curved, TALLIES + terms, MAX_NUMBERS)
    ]
    queries = [
        Derivatives(
            regression=regression,
            coefficients=Blob(coefficients[block].copy()),
            subsets=Blob(subsets[block].astype(np.int16)),
            curved=(block.stop - block.start) * (block.start < curved),
        )
        for block in blocks
    ]
    parts: list[Part] = [*queries]
    unpacked = [query.unpack(total) for query, total in zip(queries, (yield parts), strict=True)]
    tallies, gradients, curvatures = map(np.concatenate, zip(*unpacked, strict=True))
    return tallies, gradients, curvatures


def minimise(
    regression: Regression,
    start: Floats,
    subsets: Indices,
    *,
    ridge: ArrayLike = 0.0,
    lasso: Floats | None = None,
    free: Mask | None = None,
    lenders: Indices | None = None,
    tolerance: float = 1e-5,
    iterations: int = 25,
) -> Steps[Fits]:
    """Minimise, for each fit, the summed loss + ridge · b² / 2 + rows · lasso · |b|.

    `ridge` is by term. `lasso` is by fit, and spares the intercept. Terms that are not `free` stay at zero.
    A fit uses the curvature of the fit that `lenders` names for it, which saves sending its own: since its
    gradient is its own, it arrives at the same place. The lenders are the first fits, and name themselves.
    """
    fits, terms = start.shape
    lenders = np.arange(fits) if lenders is None else lenders
    ridges = np.broadcast_to(np.asarray(ridge, dtype=np.float64), terms)
    best, trial, lowest = start.copy(), start.copy(), np.full(fits, np.inf)
    tallies, curvatures = np.zeros((fits, TALLIES)), np.zeros((lenders.max() + 1, terms, terms))
    active = np.arange(fits)
    for _ in range(iterations):
        curved = int(np.count_nonzero(active < len(curvatures)))
        tally, gradient, curvature = yield from derive(regression, trial[active], subsets[active], curved)
        limits = tally[:, 1] * (0.0 if lasso is None else lasso[active])
        value = tally[:, 0] + trial[active] ** 2 @ ridges / 2 + limits * np.abs(trial[active, 1:]).sum(axis=1)
        fell = value <= lowest[active] + _ROUNDING
        moved, overshot = active[fell], active[~fell]
        trial[overshot] = (trial[overshot] + best[overshot]) / 2
        best[moved], lowest[moved], tallies[moved] = trial[moved], value[fell], tally[fell]
        curvatures[active[:curved][fell[:curved]]] = curvature[fell[:curved]]
        gradient, limits = gradient[fell] + ridges * best[moved], limits[fell]
        for block in slices(len(moved), terms**2, _CELLS):
            these = moved[block]
            scale = tallies[these, 1] / tallies[lenders[these], 1]
            hessian = curvatures[lenders[these]] * scale[:, None, None] + np.diag(ridges + 1e-6)
            if lasso is not None:
                trial[these] = _descend(hessian, gradient[block], best[these], limits[block], tolerance / 10)
                continue
            if free is not None:
                hessian = np.where(free[these, :, None] & free[these, None, :], hessian, np.eye(terms))
                gradient[block] *= free[these]
            trial[these] = best[these] - np.linalg.solve(hessian, gradient[block, :, None])[..., 0]
        settled = np.abs(trial[active] - best[active]).max(axis=1) < tolerance
        # A last step this small needs no check.
        best[active[settled & fell]] = trial[active[settled & fell]]
        active = active[~settled]
        if not len(active):
            break
    return Fits(best, tallies, curvatures)


def _descend(hessian: Floats, gradient: Floats, start: Floats, limits: Floats, tolerance: float) -> Floats:
    """The minimum of each quadratic model plus its L1 penalty, by cyclic coordinate descent."""
    hessian = np.ascontiguousarray(hessian.transpose(1, 2, 0))
    gradient, point = gradient.T.copy(), start.T.copy()
    for _ in range(1000 if len(start) == 1 else 40):
        before = point.copy()
        for term, row in enumerate(hessian):
            pull = point[term] * row[term] - gradient[term]
            new = (pull - pull.clip(-limits, limits) if term else pull) / row[term]
            gradient += row * (new - point[term])
            point[term] = new
        if np.abs(point - before).max() < tolerance:
            break
    return point.T
