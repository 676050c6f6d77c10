import pytest
import torch

from thyrofed.training.hardware import best_hardware


@pytest.mark.parametrize(
    ("cuda", "mps", "bf16", "device", "precision"),
    [
        (9, False, False, "cuda", torch.bfloat16),
        (7, False, False, "cuda", torch.float16),
        (6, False, True, "cuda", None),
        (None, True, False, "mps", None),
        (None, False, True, "cpu", torch.bfloat16),
        (None, False, False, "cpu", None),
    ],
)
def test_low_precision_only_where_it_is_native(monkeypatch, cuda, mps, bf16, device, precision):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda is not None)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (cuda, 0))
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: bf16)
    monkeypatch.setattr(torch.cpu, "_is_amx_tile_supported", lambda: False)
    hardware = best_hardware.__wrapped__()
    assert (hardware.device.type, hardware.low_precision) == (device, precision)
