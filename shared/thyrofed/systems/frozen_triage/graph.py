"""The U-Net and the forest, to be exported."""

import torch

from thyrofed.export import Graph, Port
from thyrofed.model import Model
from thyrofed.systems.frozen_triage.findings import Fitted
from thyrofed.systems.frozen_triage.heatmap import ALIGNED_PX, CELL_PX
from thyrofed.systems.frozen_triage.segmenter import Segmenter
from thyrofed.systems.frozen_triage.settings import Options
from thyrofed.systems.llr_rf import graph, scoring


def graphs_of(model: Model, options: Options) -> list[Graph]:
    fitted = Fitted.model_validate(model.settings)
    pixels = Port(
        f"(n, height, width, 3) bytes of RGB at {options.mpp:g} micrometres a pixel, with sides that are "
        f"multiples of {ALIGNED_PX}. Windows should overlap, as the network errs near their edges",
        ("n", "height", "width"),
    )
    heat = Port(f"(n, height / {CELL_PX}, width / {CELL_PX}): the probability of a lesion")
    example = (torch.zeros(2, 4 * ALIGNED_PX, 6 * ALIGNED_PX, 3, dtype=torch.uint8),)
    network = Segmenter(options, model.tensors["unet"]).heat_network(CELL_PX)
    graphs = [Graph("unet", network, example, {"pixels": pixels}, {"heat": heat})]
    if fitted.encoding:
        trees = len(model.tensors["roots"].array)
        votes = Port(f"(n,): a slide's probability is ({trees} x this + its feature `peak`) / {trees + 1}")
        forest = graph.graph_of(scoring.Fitted(kind="forest", encoding=fitted.encoding).model(model.tensors))
        facts = {"characteristics": forest.facts["characteristics"], "triage": fitted.triage.model_dump()}
        graphs.append(Graph("forest", forest.module, forest.example, forest.inputs, {"votes": votes}, facts))
    return graphs
