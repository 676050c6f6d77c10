"""DVT's two networks, to be exported."""

import torch
from torch import Tensor, nn

from thyrofed.export import Graph, Port
from thyrofed.readers.ct.neck import SIDE_PX, SKIN_ROW, WINDOW_HU
from thyrofed.systems.dvt.learner import Network
from thyrofed.systems.dvt.settings import Options
from thyrofed.systems.dvt.views import AIR_IN_FRONT_MM


class _OnePatient(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, pairs: Tensor) -> Tensor:
        logit: Tensor = self.network(pairs)
        return logit.sigmoid()


def graphs_of(finder: Network, risk: Network, options: Options) -> list[Graph]:
    (height, width), deep_mm = options.size, options.field_mm
    front_mm = SKIN_ROW - min(SKIN_ROW - AIR_IN_FRONT_MM, (SIDE_PX - deep_mm) / 2)

    def cut(wide_mm: float) -> str:
        return (
            f"{WINDOW_HU[0]} to {WINDOW_HU[1]} HU as 0 to 1, in a field {wide_mm:g} mm wide about the "
            f"midline and {deep_mm:g} mm deep, which begins {front_mm:g} mm in front of the skin"
        )

    example, shape = (torch.zeros(3, 1, height, width),), f"(n, 1, {height}, {width})"
    slices = Port(f"{shape}: axial slices, {cut(min(2 * deep_mm, SIDE_PX))}")
    shown = Port("(n,). The thyroid is the unbroken run of slices with the greatest sum of logit x thickness")
    pairs = Port(
        f"{shape}: up to {options.max_pairs} pairs of adjacent thyroid slices of one patient, from the "
        f"lowest, side by side with the lower on the left; each {cut(deep_mm)}"
    )
    return [
        Graph("finder", finder, example, {"slices": slices}, {"logit": shown}),
        Graph("risk", _OnePatient(risk), example, {"pairs": pairs}, {"probability": Port("(1,)", ())}),
    ]
