import numpy as np
import torch
from scipy.special import ndtri

from thyrofed.query import Mechanism
from thyrofed.training.private import _normal_quantile, train_privately


def test_steps_equal_clipping_by_hand_and_skip_only_the_broken_patients():
    rows = torch.randn(9, 7, generator=torch.Generator().manual_seed(0)) * torch.logspace(-2, 1, 9)[:, None]
    rows[2, 0], rows[3, 6], rows[4, 1] = np.nan, np.inf, 1e30
    matrix, vector = torch.zeros(2, 2, requires_grad=True), torch.zeros(3, requires_grad=True)

    def gradients(drawn):
        for part in np.array_split(drawn, 3):
            yield [rows[part, :4].view(-1, 2, 2), rows[part, 4:]]

    train_privately(
        [([matrix], 2.0), ([vector], 5.0)],
        gradients,
        patients=9,
        declared_patients=12,
        mechanism=Mechanism(steps=2),
        noise_multiplier=0,
        clip=0.5,
        schedule=lambda done: 1 - done,
    )
    total = sum(row * min(1, 0.5 / row.norm()) for row in rows[[0, 1, 5, 6, 7, 8]])
    step = -total / 0.5 / 12 * (1 + 0.5)
    torch.testing.assert_close(matrix.flatten(), 2 * step[:4])
    torch.testing.assert_close(vector, 5 * step[4:])


def test_the_fast_quantile_is_the_normal_one_out_to_the_farthest_tail():
    lower = (np.geomspace(1, 2**51, 2000).round() - 0.5) / 2**52
    shares = np.concatenate([lower, 1 - lower])
    np.testing.assert_allclose(_normal_quantile(shares), ndtri(shares), rtol=1e-12, atol=1e-15)
