import numpy as np
import pytest
from scipy.stats import norm

from thyrofed.query import Mechanism
from thyrofed_client.accounting import Charge, calibrate, charge_for, epsilon_of


def epsilon_by_convolution(charges, delta, step=2e-3, reach=40):
    """An independent accountant: the privacy loss of each step on a grid, convolved (Koskela et al. 2020)."""
    size = round(2 * reach / step)
    spectrum = np.ones(size // 2 + 1, complex)
    for sigma, rate, steps in charges:
        x = np.linspace(-12 * sigma, 12 * sigma + 1, 400_001)
        without = norm.pdf(x, 0, sigma)
        with_patient = (1 - rate) * without + rate * norm.pdf(x, 1, sigma)
        places = np.rint(np.log(with_patient / without) / step).astype(int) % size
        spectrum *= np.fft.rfft(np.bincount(places, with_patient / with_patient.sum(), size)) ** steps
    mass, loss = np.fft.irfft(spectrum)[: size // 2], np.arange(size // 2) * step
    return next(e for e in np.arange(0, reach, 0.01) if mass @ np.maximum(0, 1 - np.exp(e - loss)) <= delta)


@pytest.mark.parametrize(
    "charges",
    [
        [Charge(1.1, 0.05, 200)],
        [Charge(6, 1, 100)],
        [Charge(2, 0.25, 40), Charge(5, 1, 3), Charge(2, 0.25, 9)],
    ],
)
def test_epsilon_agrees_with_an_independent_accountant(charges):
    assert epsilon_of(charges, 1e-5) == pytest.approx(epsilon_by_convolution(charges, 1e-5), rel=0.01)


@pytest.mark.parametrize("epsilon", [0.05, 8, 100])
def test_calibration_spends_the_budget_and_no_more(epsilon):
    plan = [(Mechanism(steps=2, sample_rate=0.5), 5), (Mechanism(relative_noise=3), 1)]
    noise = calibrate(plan, epsilon, 1e-6)
    singly = [charge_for(mechanism, noise) for mechanism, times in plan for _ in range(times)]
    assert 0.99 * epsilon < epsilon_of(singly, 1e-6) <= epsilon


def test_an_empty_ledger_has_spent_nothing():
    assert epsilon_of([], 1e-5) == 0
