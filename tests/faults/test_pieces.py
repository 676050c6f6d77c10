import numpy as np
import pytest
import torch

from thyrofed.failures import in_words
from thyrofed.training.hardware import Hardware
from thyrofed.training.loop import optimise, seeded


def fit(room, fail):
    """A small network, on a machine with room for so many cases at a time."""
    with seeded(0):
        network = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Tanh(), torch.nn.Linear(4, 1))
        x, y, failures = torch.randn(33, 3), torch.randn(33, 1), []

    def loss_of(batch):
        hidden = network[:2](x[batch])
        if len(batch) > room:
            failures.append(len(batch))
            hidden.register_hook(lambda _: fail())  # by when the last layer has its gradient
        return torch.nn.functional.mse_loss(network[2](hidden), y[batch])

    batches, groups = np.array_split(np.arange(33), 3), [(list(network.parameters()), 0.1)]
    loss = optimise(groups, batches, loss_of, schedule=lambda _: 1, hardware=Hardware(torch.device("cpu")))
    return [loss, *torch.nn.utils.parameters_to_vector(network.parameters()).tolist()], failures


def on_the_cpu():
    torch.empty(2**60, dtype=torch.uint8)


def on_a_gpu():
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")


@pytest.mark.parametrize("fail", [on_the_cpu, on_a_gpu])
def test_uneven_pieces_take_the_steps_of_the_whole_batch(fail):
    (whole, _), (cut, failures) = fit(11, fail), fit(3, fail)
    assert cut == pytest.approx(whole, abs=1e-5)
    assert failures == [11, 6]  # and none in the later batches


def test_no_room_for_one_case_is_said_in_words():
    with pytest.raises(RuntimeError) as failure:
        fit(0, on_the_cpu)
    assert in_words(failure.value).startswith("Out of memory.")


def test_other_failures_are_not_tried_again():
    calls = []
    with pytest.raises(RuntimeError, match="size"):
        fit(3, lambda: calls.append(1) or torch.ones(2) + torch.ones(3))
    assert calls == [1]
