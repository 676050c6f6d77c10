import pytest
import torch

from thyrofed.training.hardware import Hardware
from thyrofed.training.loop import cosine, optimise, seeded


@pytest.mark.parametrize("precision", [None, torch.bfloat16, torch.float16])
def test_it_fits_a_line_in_every_number_format(precision):
    with seeded(0):
        line, x = torch.nn.Linear(2, 1), torch.randn(64, 2)
    y = x @ torch.tensor([[1.0], [-2.0]]) + 0.5
    for number in range(3):
        loss = optimise(
            [(list(line.parameters()), 0.1)],
            range(40),
            lambda _: torch.nn.functional.mse_loss(line(x), y),
            schedule=cosine(number, 3),
            hardware=Hardware(torch.device("cpu"), precision),
        )
    assert loss < 0.01
    assert line.weight.flatten().tolist() == pytest.approx([1, -2], abs=0.05)


def test_rounds_join_into_one_fall():
    assert (cosine(0, 4)(0), cosine(3, 4)(1), cosine(99, 4)(0)) == (1, 0, 0)
    assert cosine(1, 4)(1) == cosine(2, 4)(0) == pytest.approx(0.5)
