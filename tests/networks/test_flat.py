import numpy as np
import torch

from thyrofed.networks.flat import FlatTensors


def test_the_order_is_by_name_whatever_the_memory_layout():
    kernel = torch.arange(24.0).view(2, 3, 2, 2).contiguous(memory_format=torch.channels_last)
    flat = FlatTensors({"b": kernel, "a": torch.tensor([-1.0])})
    assert flat.read().tolist() == list(range(-1, 24))
    flat.write(np.frombuffer((flat.read() * 2).tobytes(), np.float32))
    assert torch.equal(kernel, torch.arange(24.0).view(2, 3, 2, 2) * 2)


def test_a_variance_that_rounding_took_below_zero_is_loaded_as_zero():
    flat = FlatTensors({"bn.running_mean": torch.zeros(1), "bn.running_var": torch.ones(2)})
    flat.write(np.array([-1, -1e-4, 2], np.float32))
    assert flat.read().tolist() == [-1, 0, 2]
