"""How much privacy a history of Gaussian releases costs, and how much noise a budget needs.

Opacus is imported when first needed, because it brings torch.
"""

import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from thyrofed.query import Mechanism


class Charge(NamedTuple):
    """In the order of an Opacus accountant's history."""

    noise_multiplier: float
    sample_rate: float
    steps: int


def charge_for(mechanism: Mechanism, noise_multiplier: float, times: int = 1) -> Charge:
    return Charge(noise_multiplier * mechanism.relative_noise, mechanism.sample_rate, mechanism.steps * times)


def epsilon_of(charges: Iterable[Charge], delta: float) -> float:
    """An upper bound on the epsilon of all the charges together."""
    steps: Counter[tuple[float, float]] = Counter()
    for charge in charges:
        steps[charge[:2]] += charge.steps
    history = tuple(Charge(*kind, count) for kind, count in sorted(steps.items()) if count)
    return _composed(history, delta) if history else 0.0


@lru_cache(maxsize=256)
def _composed(history: tuple[Charge, ...], delta: float) -> float:
    from opacus.accountants import PRVAccountant, RDPAccountant

    loose, tight = RDPAccountant(), PRVAccountant()
    loose.history = tight.history = list(history)
    # Both warn about their own search ranges, and about log(0) where every patient is sampled.
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        bound: float = loose.get_epsilon(delta)
        if bound > 200:  # the numerical accountant's grid would fill the memory
            return float(bound)
        return float(min(bound, tight.get_epsilon(delta, eps_error=bound / 800)))


def calibrate(mechanisms: Sequence[tuple[Mechanism, int]], epsilon: float, delta: float) -> float:
    """A noise multiplier at which the mechanisms, each used so often, cost 99.5% to 100% of `epsilon`."""
    too_little, enough, noise = 0.0, np.inf, 4.0
    for _ in range(60):
        cost = epsilon_of([charge_for(mechanism, noise, times) for mechanism, times in mechanisms], delta)
        if cost == 0 or 0.995 * epsilon <= cost <= epsilon:
            return noise
        too_little, enough = (noise, enough) if cost > epsilon else (too_little, noise)
        # Epsilon falls about as the noise to the power 1.3. Where that guess leaves the bracket, bisect.
        noise *= (cost / (0.998 * epsilon)) ** 0.75
        if not too_little < noise < enough:
            noise = (too_little + enough) / 2
    return enough
