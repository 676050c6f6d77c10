"""The device and the number format to compute in, chosen by asking the hardware."""

from dataclasses import dataclass
from functools import cache

import torch


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    low_precision: torch.dtype | None = None  # None where float32 is the fastest

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.low_precision, enabled=self.low_precision is not None)

    def scaler(self) -> torch.GradScaler:
        """Small gradients vanish in float16 unless the loss is scaled up. It starts low, because it starts
        anew in each round and every halving costs a step."""
        return torch.GradScaler(self.device.type, 2.0**10, enabled=self.low_precision == torch.float16)


@cache
def best_hardware() -> Hardware:
    if torch.cuda.is_available():
        torch.backends.cudnn.deterministic = True
        # Tensor cores came with capability 7, and bfloat16 with 8.
        major = torch.cuda.get_device_capability()[0]
        low_precision = torch.bfloat16 if major >= 8 else torch.float16 if major == 7 else None
        return Hardware(torch.device("cuda"), low_precision)
    if torch.backends.mps.is_available():
        return Hardware(torch.device("mps"))
    # Without these instructions bfloat16 is emulated, and slower than float32.
    native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return Hardware(torch.device("cpu"), torch.bfloat16 if native else None)
