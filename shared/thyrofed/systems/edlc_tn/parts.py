"""The networks of one study, built once for all of its sites and arms in a process."""

from functools import lru_cache

from torch import nn

from thyrofed.systems.edlc_tn.members import DenseMember, MaskMember, Square
from thyrofed.systems.edlc_tn.segmenter import NoduleSegmenter
from thyrofed.systems.edlc_tn.settings import DENSENETS, IN_MASK, MASKED_DENSENET, Settings
from thyrofed.systems.nodules.member import Backbone, CropMember, Crops
from thyrofed.systems.nodules.part import Member


@lru_cache(maxsize=1)
def parts_for(
    settings: Settings, target: str, seed: int
) -> tuple[NoduleSegmenter, dict[str, Member[nn.Module]]]:
    options, training = settings.options, settings.members
    segmenter = NoduleSegmenter(
        options.segmenter, settings.segmenter, pretrained=options.pretrained, seed=seed
    )

    def member(name: str, kind: str) -> Member[nn.Module]:
        if kind == IN_MASK:
            return MaskMember(
                name, segmenter.network.module.feature_count, training, target=target, seed=seed
            )
        if kind in DENSENETS:
            masked, margin = kind == MASKED_DENSENET, options.margin
            return DenseMember(
                name, options.densenet, training, masked=masked, margin=margin, target=target, seed=seed
            )
        backbone = Backbone(kind, over_nodule=not training.fine_tune, pretrained=options.pretrained)
        return CropMember(
            name, backbone, Crops(options.size, Square(options.margin)), training, target=target, seed=seed
        )

    def rival(name: str, network: str) -> Member[nn.Module]:
        backbone = Backbone(network, over_nodule=False, pretrained=options.pretrained)
        crops = Crops(options.comparison_size, Square(options.margin))
        return CropMember(name, backbone, crops, settings.comparisons, target=target, seed=seed)

    members = {name: member(name, kind) for name, kind in options.named_members.items()}
    return segmenter, members | {name: rival(name, kind) for name, kind in options.named_comparisons.items()}
