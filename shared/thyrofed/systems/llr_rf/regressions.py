"""The models that are fitted from sums of gradients and cross-products."""

import numpy as np
from numpy.typing import ArrayLike

from thyrofed.blobs import Blob
from thyrofed.federation import Weights
from thyrofed.systems.llr_rf.bases import fourier
from thyrofed.systems.llr_rf.derivatives import Regression
from thyrofed.systems.llr_rf.lasso import Selection
from thyrofed.systems.llr_rf.newton import derive, minimise, whole_repeats
from thyrofed.systems.llr_rf.repeats import WHOLE
from thyrofed.systems.llr_rf.steps import Floats, Indices, Steps

# The paper's settings.
SVM_SIGMA, SVM_COST = 0.071, 0.25
NETWORK_DECAY = 0.1
ELM_UNITS = 50
LAPLACE = 2

SVM_FREQUENCIES, SVM_DIRECTIONS = 512, 128
SLIGHT_RIDGE = 1e-3  # keeps a fit finite where the classes can be told apart perfectly


def _subsets(regression: Regression) -> Indices:
    return whole_repeats(np.arange(1, regression.repeats.count + 1))


def _width(regression: Regression) -> int:
    return len(regression.encoding.centres) + 1


def _on_slopes(ridge: float, terms: int) -> Floats:
    return ridge * (np.arange(terms) > 0).astype(np.float64)


def _weights(coefficients: ArrayLike, regression: Regression) -> Weights:
    return {"coefficients": Blob(coefficients), **regression.tensors}


def _ridge(regression: Regression, subsets: Indices) -> Steps[Weights]:
    start = np.zeros((len(subsets), _width(regression)))
    fits = yield from minimise(regression, start, subsets, ridge=_on_slopes(1.0, start.shape[1]))
    return _weights(fits.coefficients, regression)


def logistic(regression: Regression) -> Steps[Weights]:
    """One fit on all training patients, with scikit-learn's default penalty."""
    return _ridge(regression, whole_repeats(WHOLE))


def ridge_logistic(regression: Regression) -> Steps[Weights]:
    return _ridge(regression, _subsets(regression))


def lasso_logistic(regression: Regression, selection: Selection) -> Steps[Weights]:
    start, penalty = selection.coefficients[None], np.array([selection.penalty])
    fits = yield from minimise(regression, start, whole_repeats(WHOLE), lasso=penalty, tolerance=1e-6)
    return _weights(fits.coefficients, regression)


def stepwise_logistic(regression: Regression) -> Steps[Weights]:
    """Backward elimination by AIC. Wald's statistic proposes what to drop, and a refit must confirm it."""
    subsets = _subsets(regression)
    owners = np.concatenate([[-1], regression.encoding.owners])
    trial = np.zeros((len(subsets), len(owners)))
    best, lowest, free = trial.copy(), np.full(len(subsets), np.inf), np.ones(trial.shape, bool)
    changed = np.arange(len(subsets))
    while len(changed):
        fits = yield from minimise(
            regression,
            trial[changed],
            subsets[changed],
            ridge=SLIGHT_RIDGE,
            free=free[changed],
            tolerance=1e-3,
        )
        aic = 2 * (fits.tallies[:, 0] + free[changed].sum(axis=1))
        fell, before = aic < lowest[changed], free.copy()
        better = changed[fell]
        best[better], trial[better], lowest[better] = (
            fits.coefficients[fell],
            fits.coefficients[fell],
            aic[fell],
        )
        for fit, curvature in zip(better, fits.curvatures[fell], strict=True):
            _eliminate(trial[fit], free[fit], curvature + SLIGHT_RIDGE * np.eye(len(owners)), owners)
        changed = np.flatnonzero((free != before).any(axis=1))
    return _weights(best, regression)


def _eliminate(coefficients: Floats, free: np.ndarray, curvature: Floats, owners: Indices) -> None:
    """Drop, in place, all that lowers the AIC of the quadratic model."""
    while free[1:].any():
        covariance = np.zeros_like(curvature)
        covariance[np.ix_(free, free)] = np.linalg.inv(curvature[np.ix_(free, free)])
        groups = [owners == owner for owner in np.unique(owners[1:][free[1:]])]
        pulls = [np.linalg.solve(covariance[np.ix_(group, group)], coefficients[group]) for group in groups]
        rises = [
            pull @ coefficients[group] - 2 * len(pull) for pull, group in zip(pulls, groups, strict=True)
        ]
        weakest = int(np.argmin(rises))
        if rises[weakest] >= 0:
            return
        coefficients -= covariance[:, groups[weakest]] @ pulls[weakest]
        coefficients[groups[weakest]], free[groups[weakest]] = 0, False


def _class_sums(regression: Regression, terms: int) -> Steps[tuple[Floats, Floats]]:
    """The (2, repeats, terms) sums of the terms by class, and their cross-products over both classes.

    They are the gradient and the curvature of the squared loss at zero.
    """
    subsets = _subsets(regression)
    squared = regression.model_copy(update={"loss": "squared"})
    _, gradient, products = yield from derive(squared, np.zeros((len(subsets), terms)), subsets, len(subsets))
    sums = np.stack([products[:, 0] + gradient, products[:, 0] - gradient]) / 2
    sums[..., 0] = sums[..., 0].clip(min=1e-3)  # a small repeat can lack a class
    return sums, products


def lda(regression: Regression) -> Steps[Weights]:
    sums, products = yield from _class_sums(regression, _width(regression))
    rows, means = sums[..., 0], sums[..., 1:] / sums[..., :1]
    within = products[:, 1:, 1:] - np.einsum("cr,cri,crj->rij", rows, means, means)
    covariance = within / rows.sum(axis=0)[:, None, None] + 1e-6 * np.eye(means.shape[-1])
    slopes = np.linalg.solve(covariance, (means[1] - means[0])[..., None])[..., 0]
    intercepts = np.log(rows[1] / rows[0]) - (slopes * means.mean(axis=0)).sum(axis=1)
    return _weights(np.column_stack([intercepts, slopes]), regression)


def naive_bayes(regression: Regression) -> Steps[Weights]:
    """Normal densities for numbers and smoothed frequencies for levels, as one logit in x and x²."""
    encoding, width = regression.encoding, _width(regression)
    sums, _ = yield from _class_sums(regression.model_copy(update={"basis": "squares"}), 2 * width - 1)
    rows = sums[..., :1]
    means, squares = sums[..., 1:width] / rows, sums[..., width:] / rows
    constant, linear, quadratic = np.log(rows[..., 0]), np.zeros_like(means), np.zeros_like(means)
    for index, characteristic in enumerate(encoding.characteristics):
        own = encoding.owners == index
        if characteristic.is_continuous:
            variance = (squares[..., own] - means[..., own] ** 2).clip(min=1e-3)
            linear[..., own], quadratic[..., own] = means[..., own] / variance, -0.5 / variance
            constant -= (means[..., own] ** 2 / variance + np.log(variance)).sum(axis=-1) / 2
            continue
        centres, scales = np.array(encoding.centres)[own], np.array(encoding.scales)[own]
        counts = (means[..., own] * scales + centres) * rows
        reference = rows - counts.sum(axis=-1, keepdims=True) + LAPLACE
        ratios = np.log((counts + LAPLACE) / reference)
        linear[..., own] = ratios * scales
        constant += np.log(reference / (rows + LAPLACE * characteristic.bins))[..., 0] + ratios @ centres
    logs = np.concatenate([constant[..., None], linear, quadratic], axis=-1)
    return _weights(logs[1] - logs[0], regression)


def elm(regression: Regression, rng: np.random.Generator) -> Steps[Weights]:
    """Least squares on the outputs of a random, fixed layer of sigmoid units."""
    projection = Blob(rng.uniform(-1, 1, (_width(regression), ELM_UNITS)))
    regression = regression.model_copy(update={"basis": "sigmoids", "tensors": {"projection": projection}})
    sums, products = yield from _class_sums(regression, ELM_UNITS + 1)
    products += np.diag(_on_slopes(0.1, ELM_UNITS + 1))
    coefficients = np.linalg.solve(products, (sums[1] - sums[0])[..., None])[..., 0]
    # The fit estimates 2p - 1, which near p = 0.5 is half the logit.
    return _weights(2 * coefficients, regression)


def svm(regression: Regression, rng: np.random.Generator) -> Steps[Weights]:
    """The radial kernel by random Fourier features (Rahimi and Recht 2007).

    It takes many of them to come near the kernel, and the curvature that a site sends grows with their
    square. So only their main directions are kept, as found on generated, standard normal rows.
    """
    columns = _width(regression) - 1
    frequencies = rng.normal(0, np.sqrt(2 * SVM_SIGMA), (columns, SVM_FREQUENCIES))
    generated = fourier(rng.normal(size=(3 * SVM_DIRECTIONS, columns)) @ frequencies)
    sketch = np.linalg.eigh(generated @ generated.T)[1][:, -SVM_DIRECTIONS:]
    directions = np.linalg.qr(generated.T @ sketch)[0].astype(np.float32)
    tensors = {"projection": Blob(np.insert(frequencies, 0, 0, axis=0)), "directions": Blob(directions)}
    regression = regression.model_copy(update={"basis": "cosines", "loss": "huber-hinge", "tensors": tensors})
    subsets = _subsets(regression)
    start = np.zeros((len(subsets), SVM_DIRECTIONS + 1))
    ridge = _on_slopes(1 / SVM_COST, start.shape[1])
    fits = yield from minimise(regression, start, subsets, ridge=ridge, tolerance=5e-3, iterations=12)
    return _weights(2 * fits.coefficients, regression)


def neural_network(regression: Regression) -> Steps[Weights]:
    """One hidden unit, by Gauss-Newton steps from the network that is nearest to the ridge logistic model."""
    slopes = (yield from ridge_logistic(regression))["coefficients"].array
    start = np.column_stack([np.full((len(slopes), 2), (-4.0, 8.0)), slopes / 2])
    fits = yield from minimise(
        regression.model_copy(update={"loss": "network"}),
        start,
        _subsets(regression),
        ridge=2 * NETWORK_DECAY,
        tolerance=5e-3,
        iterations=15,
    )
    return _weights(fits.coefficients, regression)
