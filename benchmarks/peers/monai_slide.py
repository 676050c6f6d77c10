"""A slide to a heatmap with MONAI's `PatchInferer`, on windows as large as ours, and skipping glass too."""

import time

import numpy as np
import torch
from job import FOLDER, JOB, note
from monai.inferers import AvgMerger, PatchInferer, WSISlidingWindowSplitter
from torch.nn import functional

from thyrofed.networks.unet import UNet

network = UNet(*JOB["network"]).eval().to(memory_format=torch.channels_last)
network.flat().write(np.load(JOB["weights"]))


def has_tissue(patch, location):
    return bool((patch[..., 1, ::16, ::16] < 200).float().mean() > 0.005)


def heat(patch):
    logits = network(patch.to(torch.float32, memory_format=torch.contiguous_format).div_(-255).add_(1))
    return functional.avg_pool2d(logits.sigmoid(), JOB["cell_px"] // network.stem)


for _ in range(JOB["repeats"]):
    began = time.perf_counter()
    splitter = WSISlidingWindowSplitter(
        JOB["core_px"] + 2 * JOB["halo_px"],
        overlap=2 * JOB["halo_px"],
        filter_fn=has_tissue,
        reader="openslide",
        level=0,
    )
    with torch.inference_mode():
        heatmap = PatchInferer(splitter, AvgMerger)(JOB["slide"], heat).nan_to_num()
    note(seconds=time.perf_counter() - began)
np.save(FOLDER / "heat.npy", heatmap[0, 0].numpy())
