"""The two networks of DVT (Han et al.): one finds the thyroid's slices, the other gives a patient's risk."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn

from thyrofed.networks.slice_encoders import Encoder

FEATURES = 512

Fusion = Literal["transformer", "lstm", "none"]


def _dense(*widths: int) -> nn.Sequential:
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.GELU())]
    return nn.Sequential(*layers[:-1])


class SliceFinder(nn.Module):
    """From slices to the logit that each shows the thyroid."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder, self.head = encoder, _dense(2 * encoder.width, FEATURES, FEATURES, 1)

    def forward(self, slices: Tensor) -> Tensor:
        tokens = self.encoder(slices)
        return torch.flatten(self.head(torch.cat([tokens.mean(1), tokens.amax(1)], dim=1)))


class RiskNetwork(nn.Module):
    """From each patient's joined pairs of slices to a logit. No patient's logit depends on the padding.

    A lesion fills one or two of a patient's hundreds of tokens. So each token gets a score, which weighs it
    in its pair's features, and the scores' soft maximum is added to the logit. That short path lets a few
    hundred steps find the lesion.
    """

    def __init__(self, encoder: Encoder, fusion: Fusion) -> None:
        super().__init__()
        self.encoder, self.score, self.pair = encoder, nn.Linear(FEATURES, 1), nn.Linear(FEATURES, FEATURES)
        self.token = nn.Sequential(
            nn.BatchNorm1d(encoder.width, affine=False), nn.Linear(encoder.width, FEATURES), nn.GELU()
        )
        self.fusion: nn.Module | None = None
        if fusion == "transformer":
            self.fusion = nn.TransformerEncoderLayer(
                FEATURES, 8, FEATURES, dropout=0, batch_first=True, norm_first=True
            )
        elif fusion == "lstm":
            self.fusion = nn.LSTM(FEATURES, FEATURES, batch_first=True)
        self.head = _dense(FEATURES, FEATURES, FEATURES, 1)

    def forward(self, pairs: Tensor, counts: Sequence[int] | None = None) -> Tensor:
        """`pairs` holds `counts[0]` pictures of the first patient, then those of the second, and so on.
        Without `counts`, all are one patient's."""
        tokens = self.encoder(pairs)
        tokens = self.token(tokens.flatten(0, 1)).unflatten(0, tokens.shape[:2])
        scores = self.score(tokens).float()
        features = self.pair((scores.softmax(1) * tokens).sum(1))
        if counts is None:
            return self._fused(features[None], None) + _soft_maximum(scores)
        sequences = nn.utils.rnn.pad_sequence(features.split(list(counts)), batch_first=True)
        padding = (torch.arange(max(counts)) >= torch.tensor(counts)[:, None]).to(pairs.device)
        return self._fused(sequences, padding) + torch.stack(
            list(map(_soft_maximum, scores.split(list(counts))))
        )

    def _fused(self, sequences: Tensor, padding: Tensor | None) -> Tensor:
        if isinstance(self.fusion, nn.LSTM):
            sequences = self.fusion(sequences)[0]  # the padding comes last, so nothing real has seen it
        elif self.fusion:
            sequences = self.fusion(sequences, src_key_padding_mask=padding)
        if padding is not None:
            sequences = sequences.masked_fill(padding[..., None], -torch.inf)
        return torch.flatten(self.head(sequences.amax(1)))


def _soft_maximum(scores: Tensor) -> Tensor:
    """The logarithm of the mean of the exponentials."""
    highest = scores.detach().max()
    return highest + (scores - highest).exp().mean().log()
