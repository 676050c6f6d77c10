"""What a regression is linear in: the columns, their squares too, or random functions of them."""

import math
from collections.abc import Mapping
from typing import Literal

import numpy as np

from thyrofed.blobs import Blob
from thyrofed.systems.llr_rf.steps import Floats

Basis = Literal["columns", "squares", "sigmoids", "cosines"]


def sigmoid(logits: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(0.5 * logits)


def with_ones(columns: Floats) -> Floats:
    return np.concatenate([np.ones((*columns.shape[:-1], 1)), columns], axis=-1)


def expand(design: Floats, basis: Basis, tensors: Mapping[str, Blob]) -> Floats:
    """(rows, terms), of which the first is 1. The random bases are described by `tensors`."""
    if basis == "columns":
        return with_ones(design)
    if basis == "squares":
        return with_ones(np.hstack([design, design**2]))
    projected = with_ones(design) @ tensors["projection"].array
    if basis == "sigmoids":
        return with_ones(sigmoid(projected))
    return with_ones(fourier(projected) @ tensors["directions"].array)


def fourier(angles: Floats) -> Floats:
    """Rows whose dot products approach the radial kernel. Single precision is far faster, and enough."""
    narrow = angles.astype(np.float32)
    return np.hstack([np.cos(narrow), np.sin(narrow)]).astype(np.float64) / math.sqrt(angles.shape[1])


def network(terms: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The (fits, rows) logits of networks with one hidden unit, and that unit's outputs.

    `weights` holds the output's bias and weight, then the hidden unit's.
    """
    hidden = sigmoid(weights[:, 2:] @ terms.T)
    return weights[:, :1] + weights[:, 1:2] * hidden, hidden
