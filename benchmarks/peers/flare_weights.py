"""A network's tensors, for FLARE's coordinator to send out."""

import torch
from job import JOB


class Weights(torch.nn.ParameterList):
    def __init__(self):
        super().__init__(torch.randn(shape).to(getattr(torch, JOB["dtype"])) for shape in JOB["shapes"])
