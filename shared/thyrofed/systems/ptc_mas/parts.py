"""The networks of one study, built once for all of its sites and arms in a process."""

from functools import lru_cache

from thyrofed.systems.nodules.member import Backbone, Crops
from thyrofed.systems.nodules.settings import Training
from thyrofed.systems.ptc_mas.crops import CutBy
from thyrofed.systems.ptc_mas.finder import NoduleDetector
from thyrofed.systems.ptc_mas.settings import Options
from thyrofed.systems.ptc_mas.voter import Voter


@lru_cache(maxsize=1)
def parts_for(
    options: Options, detector: Training, training: Training, target: str, seed: int
) -> tuple[NoduleDetector, dict[str, Voter]]:
    in_mm, voters = options.scale == "mm", {}
    for place, network in enumerate(options.networks):
        backbone = Backbone(network, options.pooling == "nodule", options.pretrained)
        for method in options.methods:
            cut = CutBy(method, options.margin, options.field_mm if in_mm else options.field_px, in_mm)
            name = options.voters(method)[place]
            voters[name] = Voter(name, backbone, Crops(options.size, cut), training, target=target, seed=seed)
        for fold in range(options.folds):
            name = options.voters(options.crop, fold)[place]
            voters[name] = voters[options.voters(options.crop)[place]].without(fold, options.folds, name)
    return NoduleDetector(options.detector, detector, pretrained=options.pretrained, seed=seed), voters
