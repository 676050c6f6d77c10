import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.stats import t

from thyrofed.stats.random_effects import random_effects

# Colditz et al. 1994: ill and well among the vaccinated, then among the controls, in 13 trials of BCG.
BCG = [
    *((4, 119, 11, 128), (6, 300, 29, 274), (3, 228, 11, 209), (62, 13536, 248, 12619)),
    *((33, 5036, 47, 5761), (180, 1361, 372, 1079), (8, 2537, 10, 619), (505, 87886, 499, 87892)),
    *((29, 7470, 45, 7232), (17, 1699, 65, 1600), (186, 50448, 141, 27197), (5, 2493, 3, 2338)),
    (27, 16886, 29, 17825),
]


def test_the_bcg_trials_give_what_metafor_gives():
    a, b, c, d = np.transpose(BCG)
    log_ratios, errors = np.log(a / (a + b) * (c + d) / c), np.sqrt(1 / a - 1 / (a + b) + 1 / c - 1 / (c + d))
    found = random_effects(list(zip(log_ratios, errors, strict=True)))
    assert [found.mean, found.tau**2, *found.interval] == pytest.approx(
        [-0.7145, 0.3132, -1.1084, -0.3207], abs=2e-4
    )
    assert found.i_squared == pytest.approx(1 - 12 / 152.233, abs=1e-4)
    half = t.ppf(0.975, 11) * np.sqrt(0.3132 + 0.1808**2)
    assert found.prediction == pytest.approx((-0.7145 - half, -0.7145 + half), abs=1e-3)


@pytest.mark.parametrize("seed", range(8))
def test_tau_maximises_the_restricted_likelihood(seed):
    rng = np.random.default_rng(seed)
    errors = rng.uniform(0.1, 0.5, 3 + seed)
    values = rng.normal(1, np.hypot(errors, 0.4))
    contrasts = np.diff(np.eye(len(values)), axis=0)

    def deviance(tau):
        covariance = contrasts @ np.diag(errors**2 + tau**2) @ contrasts.T
        return np.linalg.slogdet(covariance)[1] + np.diff(values) @ np.linalg.solve(
            covariance, np.diff(values)
        )

    reference = minimize_scalar(deviance, bounds=(0, 5), options={"xatol": 1e-8}).x
    assert random_effects(list(zip(values, errors, strict=True))).tau == pytest.approx(reference, abs=1e-4)


def test_two_centers_give_no_prediction_and_equal_values_no_narrow_interval():
    found = random_effects([(1, 0.2), (1, 0.2), (5, 0)])
    assert (found.centers, found.prediction, found.tau) == (2, None, 0)
    assert found.interval[1] == pytest.approx(1 + t.ppf(0.975, 1) * 0.2 / np.sqrt(2))
    assert random_effects([(1, 0.2)]) is None
