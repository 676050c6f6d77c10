"""What a site computes to evaluate models. Every query takes all the models at once.

The pooled figures are three sums, of which the coordinator sees only the totals. A site's own figures are
computed exactly, at the site.
"""

from collections.abc import Sequence
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from thyrofed.blobs import Blob
from thyrofed.errors import ThyrofedError
from thyrofed.evaluation.figures import CURVE_BINS, UNDEFINED, Figures, bin_sums, coarsen
from thyrofed.evaluation.grid import LOGIT_LIMIT, logit, score_bins
from thyrofed.model import Model
from thyrofed.query import Query, SiteView
from thyrofed.stats.auc import Floats, exact_areas, placement_products, youden_edge
from thyrofed.stats.bins import Counts, Edges, bin_of, patients_in_bins
from thyrofed.stats.calibration import intercept_and_slope
from thyrofed.stats.proportions import Confusion, confusion_sums

# Training patients are never evaluated: the figures would flatter, and no noise protects these answers.
Evaluated = Literal["validation", "test", "all"]


class OnScores(Query):
    group: Evaluated
    models: tuple[Model, ...] = Field(min_length=1)

    def scores(self, site: SiteView) -> Floats:
        """Shape (models, cases). Kept as one entry, since a site keeps fewer than a study may compare."""
        key = ("scores", *(model.digest for model in self.models))
        scores = site.keep(key, lambda: np.array([site.scores(model) for model in self.models], np.float64))
        if not ((scores >= 0) & (scores <= 1)).all():
            raise ThyrofedError(
                "A model gave a score that is no probability. Its training may have diverged."
            )
        return scores

    def own_bins(self, site: SiteView) -> list[Edges]:
        def histograms(edges: list[Edges]) -> tuple[Sequence[Counts], int]:
            return _histograms(self.scores(site), site, edges), _patients(site)

        return score_bins(histograms, [model.threshold for model in self.models], site.min_patients)


def _patients(site: SiteView) -> int:
    return int(site.patients.max()) + 1


def _histograms(scores: Floats, site: SiteView, edges: Sequence[Edges]) -> list[Counts]:
    return [patients_in_bins(row, site.patients, cuts) for row, cuts in zip(scores, edges, strict=True)]


def _errors(scores: Floats, site: SiteView, model: Model) -> tuple[Floats, float]:
    sums = confusion_sums(scores >= model.threshold, site.labels, site.patients)
    return sums, float(np.square(scores - site.labels).sum())


class ScoreHistogram(OnScores):
    """Each model's histogram in turn, then the number of patients."""

    name: ClassVar[str] = "score-histogram"
    leaves: ClassVar[str] = "how many patients have a score in each narrow range, whatever their labels"

    edges: tuple[Blob, ...]

    def answer(self, site: SiteView) -> Floats:
        counts = _histograms(self.scores(site), site, [edges.array for edges in self.edges])
        return np.concatenate([*counts, [_patients(site)]], dtype=np.float64)


class ClassCounts(OnScores):
    """Each model's `bin_sums`, side by side."""

    name: ClassVar[str] = "class-counts"
    leaves: ClassVar[str] = (
        "the positive and negative cases, and their summed scores, in ranges of scores that are wide enough "
        "to hold the minimum number of patients over all sites"
    )

    edges: tuple[Blob, ...]

    def answer(self, site: SiteView) -> Floats:
        pairs = zip(self.scores(site), self.edges, strict=True)
        return np.hstack([bin_sums(row, site.labels, edges.array) for row, edges in pairs])


class ErrorSums(OnScores):
    """For each model its `confusion_sums` and squared error, then the `placement_products` of all."""

    name: ClassVar[str] = "error-sums"
    leaves: ClassVar[str] = (
        "the numbers of right and wrong predictions, and the sums of squares behind the confidence intervals"
    )

    edges: tuple[Blob, ...]
    counts: tuple[Blob, ...]  # the pooled class counts in those bins

    def answer(self, site: SiteView) -> Floats:
        scores = self.scores(site)
        errors = [
            np.append(*_errors(row, site, model)) for row, model in zip(scores, self.models, strict=True)
        ]
        bins = [bin_of(row, edges.array) for row, edges in zip(scores, self.edges, strict=True)]
        products = placement_products(bins, [blob.array for blob in self.counts], site.labels, site.patients)
        return np.concatenate([*errors, products.ravel()])


class SiteFigures(OnScores):
    """A row of `Figures` for each model. Only the first has its calibration fitted."""

    name: ClassVar[str] = "site-figures"
    leaves: ClassVar[str] = (
        "this site's own results: numbers of patients, cases and right and wrong predictions, AUC, Brier "
        "score, calibration slope and intercept, and ROC and calibration curves whose steps each hold the "
        "minimum number of patients"
    )
    alone: ClassVar[bool] = True

    def answer(self, site: SiteView) -> Floats:
        scores = self.scores(site)
        rows: list[Figures] = []
        areas = exact_areas(scores, site.labels, site.patients)
        for row, model, area, edges in zip(scores, self.models, areas, self.own_bins(site), strict=True):
            sums, squared_error = _errors(row, site, model)
            bins = coarsen(bin_sums(row, site.labels, edges), CURVE_BINS)
            # With the other sums, two more equations could be solved for the scores of a handful.
            fitted = not rows and _patients(site) >= 2 * site.min_patients
            fits = intercept_and_slope(row, site.labels, site.patients) if fitted else (None, None)
            rows.append(Figures(_patients(site), area, Confusion.from_sums(sums), squared_error, bins, *fits))
        return np.array([figures.to_array() for figures in rows])


class SiteValidation(OnScores):
    """The first model's AUC, and the logit of its best threshold counted up from -LOGIT_LIMIT."""

    name: ClassVar[str] = "site-validation"
    leaves: ClassVar[str] = "for a model that this site trains alone, its validation AUC and best threshold"
    alone: ClassVar[bool] = True

    def answer(self, site: SiteView) -> Floats:
        scores, edges = self.scores(site), self.own_bins(site)[0]
        auc = exact_areas(scores, site.labels, site.patients)[0].auc
        best = youden_edge(bin_sums(scores[0], site.labels, edges)[:2])
        threshold = UNDEFINED if best is None else logit(edges[best]) + LOGIT_LIMIT
        return np.array([UNDEFINED if auc is None else auc, threshold])
