"""The loss, gradient and curvature of many regressions at once."""

from typing import Literal

import numpy as np

from thyrofed.blobs import Blob
from thyrofed.query import SiteView
from thyrofed.settings import Strict
from thyrofed.systems.llr_rf.bases import Basis, expand, network, sigmoid
from thyrofed.systems.llr_rf.encoding import Encoding, Table
from thyrofed.systems.llr_rf.repeats import Repeats
from thyrofed.systems.llr_rf.steps import Floats, Part, slices

TALLIES = (
    4  # the loss and the rows that a fit is made on; the loss and the rows of the fold that it leaves out
)
_CELLS = 2**18  # of one block of work, which then stays in the processor's cache


class Regression(Strict):
    encoding: Encoding
    repeats: Repeats
    loss: Literal["logistic", "squared", "huber-hinge", "network"] = "logistic"
    basis: Basis = "columns"
    tensors: dict[str, Blob] = {}  # the basis's own


class Derivatives(Part):
    name = "llr_rf_derivatives"
    leaves = "sums of losses, gradients and curvatures of regression models, over repeats and folds"

    regression: Regression
    coefficients: Blob  # (fits, terms)
    subsets: Blob  # (fits, 2): the repeat, and the fold that is left out
    curved: int  # the first so many fits give their curvature too

    @property
    def shape(self) -> tuple[int, ...]:
        fits, terms = self.coefficients.array.shape
        return (fits * (TALLIES + terms) + self.curved * terms * (terms + 1) // 2,)

    def unpack(self, total: Floats) -> tuple[Floats, Floats, Floats]:
        """The (fits, TALLIES) tallies, (fits, terms) gradients and (curved, terms, terms) curvatures."""
        fits, terms = self.coefficients.array.shape
        first, triangles = np.split(total, [fits * (TALLIES + terms)])
        first = first.reshape(fits, -1)
        rows, columns = np.triu_indices(terms)
        curvatures = np.empty((self.curved, terms, terms))
        curvatures[:, rows, columns] = curvatures[:, columns, rows] = triangles.reshape(-1, len(rows))
        return first[:, :TALLIES], first[:, TALLIES:], curvatures

    def answer(self, site: SiteView) -> Floats:
        regression, coefficients = self.regression, self.coefficients.array
        terms = expand(Table.at(site, regression.encoding).design, regression.basis, regression.tensors)
        fits, width = coefficients.shape
        first = np.empty((fits, TALLIES + width))
        triangles = np.empty((self.curved, width * (width + 1) // 2))
        upper = np.triu_indices(width)
        for block in slices(fits, len(terms), _CELLS):
            repeats, folds = self.subsets.array[block].T
            inside = regression.repeats.fitting(site, repeats, folds)
            outside = regression.repeats.places(site)[repeats] == folds[:, None]
            if regression.loss == "network":
                outputs, hidden = network(terms, coefficients[block])
            else:
                outputs = coefficients[block] @ terms.T
            losses, slopes, bends = _losses(regression.loss, outputs, site.labels)
            for column, rows in ((0, inside), (2, outside)):
                first[block, column] = np.einsum("fr,fr->f", losses, rows)
                first[block, column + 1] = np.count_nonzero(rows, axis=1)
            slopes *= inside
            if regression.loss != "network":
                first[block, TALLIES:] = slopes @ terms
            for at, fit in enumerate(range(block.start, min(block.stop, self.curved))):
                jacobian = terms
                if regression.loss == "network":
                    inner = coefficients[fit, 1] * hidden[at] * (1 - hidden[at])
                    jacobian = np.column_stack([terms[:, 0], hidden[at], terms * inner[:, None]])
                    first[fit, TALLIES:] = slopes[at] @ jacobian
                triangles[fit] = ((jacobian.T * (bends[at] * inside[at])) @ jacobian)[upper]
        return np.concatenate([first.ravel(), triangles.ravel()])


def _losses(loss: str, outputs: Floats, labels: np.ndarray) -> tuple[Floats, Floats, Floats]:
    """Each row's loss, with its first and second derivatives by the output."""
    signs = 2.0 * labels - 1
    if loss == "squared":
        return (outputs - signs) ** 2 / 2, outputs - signs, np.ones_like(outputs)
    if loss == "huber-hinge":
        # The hinge, with its corner rounded between margins of 0.5 and 1.5 so that Newton's method applies.
        short = 1.5 - outputs * signs
        slope = short.clip(0, 1)
        return slope * (short - slope / 2), -signs * slope, ((short > 0) & (short < 1)) + 0.01
    risks = sigmoid(outputs)
    # log(1 + exp(-margin)), by way of the larger of the two probabilities, which cannot round to zero.
    losses = np.maximum(-outputs * signs, 0) - np.log(0.5 + np.abs(risks - 0.5))
    return losses, risks - labels, risks * (1 - risks)
