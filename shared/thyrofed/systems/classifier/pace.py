"""How a site goes through its cases in a round. Defaults follow the number and the sizes of the sites."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice

import numpy as np
from numpy.typing import NDArray

from thyrofed.query import SiteView
from thyrofed.systems.classifier.settings import PacedTraining
from thyrofed.training.loop import seed_of
from thyrofed.training.plain import shuffled_batches

# Averaging does not add the sites' steps up. So each takes as many in a pass as pooled training would.
STEPS_IN_A_PASS = 32
SMALLEST_BATCH = 6  # for BatchNorm
LARGEST_POOLED_BATCH = 128
# Adam divides by the gradient's noise, which grows as the batch shrinks. A higher rate makes up for that.
MOST_BOOST = 2


@dataclass(frozen=True)
class Pace:
    training: PacedTraining
    site: SiteView
    share: float  # this site's, of all the training patients

    @property
    def batch_size(self) -> int:
        even = min(len(self.site.cases) / STEPS_IN_A_PASS, LARGEST_POOLED_BATCH * self.share)
        return self.training.batch_size or max(math.ceil(even), SMALLEST_BATCH)

    def rate(self, given: float | None, pooled: float) -> float:
        return given or pooled * min(math.sqrt(1 / self.share), MOST_BOOST)

    def batches(self, cases: NDArray[np.intp], number: int, seed: int) -> list[NDArray[np.intp]]:
        """The pictures of a round's batches. `cases` has the case of each picture; `seed` is the study's."""
        epochs, shown = self.training.epochs, np.arange(len(cases))
        if epochs < 1:
            shown = np.flatnonzero(np.isin(cases, self._part(number, seed)))
        batches = shuffled_batches(
            np.unique(cases[shown], return_inverse=True)[1],
            epochs=math.ceil(epochs),
            batch_size=self.batch_size,
            seed=seed_of(seed, self.site.name, number),
        )
        return [shown[batch] for batch in batches]

    def _part(self, number: int, seed: int) -> list[int]:
        """The next cases in a series of shuffled passes, and more if those are of too few patients."""
        site, total = self.site, len(self.site.cases)
        start, end = (int(at * self.training.epochs * total) for at in (number, number + 1))

        def passes() -> Iterator[int]:
            for turn in count(start // total):
                yield from np.random.default_rng(seed_of(seed, site.name, "pass", turn)).permutation(total)

        coming = islice(passes(), start % total, None)
        part = list(islice(coming, end - start))
        patients = set(site.patients[part])
        while len(patients) < min(site.min_patients, site.patients.max() + 1):
            part.append(next(coming))
            patients.add(site.patients[part[-1]])
        return part
