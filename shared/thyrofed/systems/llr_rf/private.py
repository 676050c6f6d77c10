"""Logistic regression under differential privacy: noisy, clipped gradients, preconditioned from public data.

The encoding and the preconditioner come from the validation patients, whom the guarantee does not cover, so
that the training patients' whole budget goes to the gradients.
"""

import math
from collections.abc import Mapping

import numpy as np
from pydantic import PositiveFloat

from thyrofed.blobs import Blob
from thyrofed.errors import InputError
from thyrofed.federation import Federation
from thyrofed.model import Model
from thyrofed.query import Query, SiteView
from thyrofed.systems.base import System
from thyrofed.systems.llr_rf.bases import sigmoid, with_ones
from thyrofed.systems.llr_rf.encoding import Encoding, Table
from thyrofed.systems.llr_rf.scoring import Fitted
from thyrofed.systems.llr_rf.steps import Floats
from thyrofed.systems.llr_rf.survey import Survey

CLIP = 0.25  # times the root of the number of terms, which is a whitened row's usual length
SHRINKAGE = 0.5  # of the validation patients' correlations towards none
RATE = 6.0  # the logistic loss bends by at most a quarter, so any rate under 8 is stable


class CrossProducts(Query):
    name = "llr_rf_cross_products"
    leaves = "sums of products of the columns, whatever the labels"

    encoding: Encoding

    def answer(self, site: SiteView) -> Floats:
        terms = with_ones(Table.at(site, self.encoding).design)
        return np.append((terms.T @ terms).ravel(), site.patients.max() + 1)


class ClippedGradient(Query):
    name = "llr_rf_clipped_gradient"
    leaves = "the sum of the patients' gradients of a logistic model, each clipped, with noise added"

    encoding: Encoding
    whitening: Blob
    coefficients: Blob  # of the whitened terms
    clip: PositiveFloat

    def sensitivity(self, system: System) -> float:
        return self.clip

    def answer(self, site: SiteView) -> Floats:
        if not site.cases:
            return np.zeros(self.coefficients.array.shape)
        terms = site.keep(("private", self.encoding.model_dump_json()), lambda: self._terms(site))
        terms = terms @ self.whitening.array
        residuals = sigmoid(terms @ self.coefficients.array) - site.labels
        gradients = np.zeros((site.patients.max() + 1, terms.shape[1]))
        np.add.at(gradients, site.patients, terms * residuals[:, None])
        gradients[~np.isfinite(gradients).all(axis=1)] = 0
        total: Floats = self.clip / np.maximum(np.linalg.norm(gradients, axis=1), self.clip) @ gradients
        return total

    def _terms(self, site: SiteView) -> Floats:
        return with_ones(
            Table.read(self.encoding, [self._readable(case.values) for case in site.cases]).design
        )

    def _readable(self, row: Mapping[str, str]) -> dict[str, str]:
        """A cell that cannot be read counts as missing: a refusal would tell of one protected patient."""
        cells = {}
        for characteristic in self.encoding.characteristics:
            try:
                characteristic.feature.read(text := row.get(characteristic.name, ""))
            except InputError:
                continue
            cells[characteristic.name] = text
        return cells


def private_logistic(fed: Federation, survey: Survey, steps: int) -> Model:
    encoding, width = survey.encoding, len(survey.encoding.centres) + 1
    sums = fed.sum(CrossProducts(group="validation", encoding=encoding)).values
    moments = (1 - SHRINKAGE) * sums[:-1].reshape(width, width) / survey.rows + SHRINKAGE * np.eye(width)
    values, vectors = np.linalg.eigh(moments)
    whitening = Blob(vectors / np.sqrt(values) @ vectors.T)
    rows_a_patient = survey.rows / sums[-1]
    clip = CLIP * math.sqrt(width * rows_a_patient)
    coefficients = np.zeros(width)
    coefficients[0] = math.log(survey.prevalence / (1 - survey.prevalence))
    path = []
    for step in range(steps):
        fed.progress("private logistic regression", step, steps)
        query = ClippedGradient(
            group="train", encoding=encoding, whitening=whitening, coefficients=Blob(coefficients), clip=clip
        )
        total = fed.sum(query)
        rows = rows_a_patient * sum(fed.sites[name] for name in total.sites)
        coefficients = coefficients - RATE * total.values / rows
        path.append(coefficients)
    fed.progress("private logistic regression", steps, steps)
    # The mean of the later steps has less noise in it than the last one.
    final = Blob((whitening.array @ np.mean(path[steps // 2 :], axis=0))[None])
    return Fitted(kind="logistic", encoding=encoding).model({"coefficients": final, "plain": final})
