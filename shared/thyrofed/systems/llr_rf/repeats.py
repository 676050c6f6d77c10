"""The repeated 60/20/20 splits of the training patients, their folds, and bootstrap weights.

Every draw is a hash of the seed, the patient's id and the patient's characteristics, so nothing has to be
sent or stored. The characteristics are in it because ids can often be guessed: a coordinator who could work
out everyone's weights could solve a thousand bootstrap sums for the labels.
"""

import hashlib
import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from thyrofed.design import POOLED
from thyrofed.federation import TooFewPatients
from thyrofed.query import SiteView
from thyrofed.settings import Strict
from thyrofed.systems.llr_rf.encoding import read_column
from thyrofed.systems.llr_rf.options import options_of
from thyrofed.systems.llr_rf.steps import Floats, Part, Steps, ask

WHOLE = 0  # repeat 0 fits on every training patient; the paper's repeats are numbered from 1
VALIDATING, TESTING = -1, -2  # in place of a fold, for the patients that a repeat leaves out
NO_FOLD = -3
LEAST_FOLDS = 3

Keys = NDArray[np.uint64]

_POISSON_CDF = np.cumsum([math.exp(-1) / math.factorial(count) for count in range(8)])


def _key(*words: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(words).encode()).digest()[:8])


def _origins(site: SiteView) -> list[str]:
    """Each patient as "site/patient", which is how the pooled arm names them: so it draws the same splits."""
    prefix = "" if site.name == POOLED else f"{site.name}/"
    first_rows = np.unique(site.patients, return_index=True)[1]
    return [prefix + site.cases[row].patient for row in first_rows]


def row_keys(site: SiteView) -> Keys:
    """They depend neither on labels nor on the order of the rows."""

    def build() -> Keys:
        study, origins = site.system.study, _origins(site)
        rows = [case.values for case in site.cases]
        columns = [read_column(feature, rows) for feature in options_of(study).features]
        described = zip(site.patients, *columns, strict=True)
        return np.array(
            [_key(study.seed, origins[patient], cells) for patient, *cells in described], np.uint64
        )

    return site.keep("keys", build)


def patient_keys(site: SiteView) -> Keys:
    keys = np.zeros(site.patients.max() + 1, np.uint64)
    np.add.at(keys, site.patients, row_keys(site))
    return keys


def uniform(keys: Keys, purpose: str, draws: ArrayLike) -> Floats:
    """(draws, keys) numbers in [0, 1), by the mixing function of SplitMix64."""
    counters = np.asarray(draws, dtype=np.uint64)[:, None] + np.uint64(_key(purpose))
    mixed = keys + counters * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    return np.asarray((mixed >> np.uint64(11)).view(np.int64) * 2.0**-53, np.float64)


def bootstrap_weights(keys: Keys, purpose: str, draws: ArrayLike) -> NDArray[np.uint8]:
    """(draws, keys). Each patient is drawn a Poisson number of times, which needs no other site."""
    numbers = uniform(keys, purpose, draws)
    times = np.zeros(numbers.shape, np.uint8)
    for limit in _POISSON_CDF:
        times += numbers > limit
    return times


class Repeats(Strict):
    count: int
    folds: int

    def places(self, site: SiteView) -> NDArray[np.int8]:
        """(count + 1, rows): the fold of each row that a repeat fits on, else VALIDATING or TESTING."""
        return site.keep(self, lambda: self._deal(site))

    def fitting(self, site: SiteView, repeats: ArrayLike, folds: ArrayLike = NO_FOLD) -> NDArray[np.bool_]:
        """(fits, rows): the rows of each repeat's 60%, less one of its folds."""
        places = self.places(site)[np.asarray(repeats)]
        inside: NDArray[np.bool_] = (places >= 0) & (places != np.asarray(folds)[..., None])
        return inside

    def _deal(self, site: SiteView) -> NDArray[np.int8]:
        """Stratified by site, and by whether a patient's nodules are benign, malignant or both."""
        malignant = np.sign(np.bincount(site.patients, site.labels))
        benign = np.sign(np.bincount(site.patients, ~site.labels))
        homes = [name.partition("/")[0] for name in _origins(site)]
        strata: dict[tuple[str, int], list[int]] = {}
        for patient, stratum in enumerate(zip(homes, (malignant - benign).astype(int).tolist(), strict=True)):
            strata.setdefault(stratum, []).append(patient)
        draws = np.arange(self.count + 1)
        places = np.empty((len(draws), len(homes)), np.int8)
        keys = patient_keys(site)
        for stratum, members in strata.items():
            ranks = uniform(keys[members], "repeats", draws).argsort().argsort()
            # Each stratum rounds its own way, or small ones would all favour the same part and fold.
            own = np.array([_key(site.system.study.seed, *stratum)], np.uint64)
            position = (ranks + uniform(own, "parts", draws)) / len(members)
            position[WHOLE] = 0
            fold = (ranks + (uniform(own, "folds", draws) * self.folds).astype(int)) % self.folds
            places[:, members] = np.select([position < 0.6, position < 0.8], [fold, VALIDATING], TESTING)
        return places[:, site.patients]


class FoldSizes(Part):
    name = "llr_rf_fold_sizes"
    leaves = "how many patients fall in each fold of each repeat"

    repeats: Repeats

    @property
    def shape(self) -> tuple[int, ...]:
        return self.repeats.count + 1, self.repeats.folds

    def answer(self, site: SiteView) -> Floats:
        places = self.repeats.places(site)[:, np.unique(site.patients, return_index=True)[1]]
        return np.asarray((places[..., None] == np.arange(self.repeats.folds)).sum(axis=1), np.float64)


def plan_repeats(count: int, folds: int, minimum: int) -> Steps[Repeats]:
    """With fewer folds than were asked for, if that is what gives every fold `minimum` patients."""
    plans = [Repeats(count=count, folds=number) for number in range(folds, LEAST_FOLDS - 1, -1)]
    if (yield from ask(FoldSizes(repeats=plans[0]))).min() >= minimum:
        return plans[0]
    sizes = (yield [FoldSizes(repeats=plan) for plan in plans[1:]]) if plans[1:] else []
    for plan, size in zip(plans[1:], sizes, strict=True):
        if size.min() >= minimum:
            return plan
    raise TooFewPatients(
        f"llr-rf needs about {7 * minimum} training patients or more, so that each of {LEAST_FOLDS} folds of "
        f"a repeat holds {minimum}."
    )
