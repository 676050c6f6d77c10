"""The classifier as one network, to be exported."""

import torch
from torch import Tensor, nn

from thyrofed.export import Graph, Port
from thyrofed.networks.regions import RegionNetwork
from thyrofed.networks.scan_network import ScanNetwork
from thyrofed.systems.classifier.settings import Options


class _BothSides(nn.Module):
    def __init__(self, network: ScanNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor, radii: Tensor | None = None) -> Tensor:
        """`radii` are read only where the network pools over the nodule."""
        logits: Tensor = self.network(images, radii) + self.network(images.flip(-1), radii)
        return logits / 2


def graph_of(network: ScanNetwork | RegionNetwork, options: Options) -> Graph:
    picture = "the scan area, stretched"
    if options.input == "nodule":
        picture = (
            f"a square about the centre of the largest nodule's box, {1 + options.margin:g} times that box's "
            "longer side, black beyond the scan area"
        )
    size = options.size
    inputs = {
        "images": Port(f"(n, 1, {size}, {size}), grey from 0 to 1: {picture}; resized as Pillow's bilinear")
    }
    example = [torch.zeros(2, 1, size, size)]
    if options.pooling == "nodule":
        inputs["radii"] = Port("(n, 2): the width and height of the nodule's box, as shares of the square's")
        example.append(torch.ones(2, 2))
    return Graph(
        "classifier",
        _BothSides(network) if isinstance(network, ScanNetwork) else network,
        tuple(example),
        inputs,
        {"logit": Port("(n,). A case's probability is the sigmoid of the mean over its scans")},
    )
