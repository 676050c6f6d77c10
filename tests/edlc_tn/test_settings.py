from pathlib import Path

import numpy as np
import pytest
import torch

from tests.edlc_tn.bench import edlc_tn
from tests.ptc_mas.bench import cases, view
from thyrofed.errors import InputError
from thyrofed.networks.backbone import create_backbone
from thyrofed.networks.segmenters import create_segmenter
from thyrofed.networks.weak_densenet import DenseBlock, WeakDenseNet
from thyrofed.study import Study, load_study
from thyrofed.systems import system_for
from thyrofed.systems.classifier.settings import DINOV2
from thyrofed.systems.nodules.queries import FinderRound, MemberRound

STUDIES = Path(__file__).parents[2] / "simulations" / "studies"


def output_shapes(network, modules, images):
    shapes = []
    for module in modules:
        module.register_forward_hook(lambda _, __, output: shapes.append(tuple(output.shape[1:])))
    network(images)
    return shapes


def test_the_densenet_has_the_widths_of_supplementary_table_3():
    with torch.device("meta"):
        network = WeakDenseNet(2)
        blocks = [module for module in network.modules() if isinstance(module, DenseBlock)]
        shapes = output_shapes(network, [network.body[0], *blocks, network], torch.zeros(2, 2, 64, 64))
    sides = (64, 64, 32, 16, 8, 4)
    assert shapes == [*zip((16, 220, 424, 628, 832, 1036), sides, sides, strict=True), (1036,)]


def test_the_fcn_has_the_sizes_of_supplementary_table_2():
    with torch.device("meta"):
        network = create_segmenter("vgg19.tv_in1k", 224, width=8, fine_tune=1, pretrained=False)
        layers = [x for x in network.modules() if isinstance(x, torch.nn.Conv2d | torch.nn.ConvTranspose2d)]
        sides = [shape[-1] for shape in output_shapes(network, layers, torch.zeros(2, 1, 224, 224))]
    assert sides == [224] * 2 + [112] * 2 + [56] * 4 + [28] * 4 + [14] * 4 + [7] * 3 + [14, 28, 224]


@pytest.mark.parametrize(
    ("name", "size", "side"), [(DINOV2, 224, 64), (DINOV2, 98, 28), ("resnet18", 160, 80)]
)
def test_the_unet_takes_transformers_and_convolutional_encoders(name, size, side):
    with torch.device("meta"):
        network = create_segmenter(name, size, width=16, fine_tune=0, pretrained=False)
        probabilities, features = network(torch.zeros(2, 1, size, size))
    assert (probabilities.shape, features.shape) == ((2, 1, side, side), (2, network.feature_count))


def test_the_paper_preset_builds_its_networks_and_takes_a_step():
    options = {"pretrained": False, "segmenter": {"size": 64}, "densenet": {"size": 32}}
    system = system_for(Study(name="t", system="edlc-tn", target="lnm", preset="paper", options=options))
    assert list(system.members) == ["densenet", "densenet-masked", "densenet-2"]
    weights, site = system.finder.network.start, view(system, cases(2))
    first, second = (system.members[name].network.start for name in ("densenet", "densenet-2"))
    assert first["densenet.trained"].digest != second["densenet-2.trained"].digest
    for query, least in (
        (FinderRound(part="segmenter", weights=weights, number=0), 1e8),
        (MemberRound(part="densenet", weights=weights | first, number=0), 6e6),
    ):
        update = query.answer(site)
        assert np.isfinite(update.loss)
        assert np.count_nonzero(update.change) > least


def test_the_comparison_study_names_the_papers_four_networks():
    options = system_for(load_study(STUDIES / "edlc-tn-comparison.yaml")).options
    assert list(options.named_comparisons) == [
        "resnext50_32x4d",
        "inception_v4",
        "senet154",
        "legacy_xception",
    ]
    with torch.device("meta"):
        for name in options.comparisons:
            create_backbone(name, options.comparison_size, layers=None, pretrained=False)


@pytest.mark.parametrize("given", [{}, {"preset": "paper"}, {"privacy": {"epsilon": 3}}])
def test_a_completed_study_is_complete(given):
    study = system_for(Study(name="t", system="edlc-tn", **given)).study
    assert system_for(study).study.digest == study.digest


@pytest.mark.parametrize(
    ("options", "study", "message"),
    [
        ({}, {"privacy": {"epsilon": 8}}, "options.members: a DenseNet"),
        (
            {"members": "in-mask", "comparisons": "resnet18"},
            {"privacy": {"epsilon": 8}},
            "options.comparisons",
        ),
        ({"members": []}, {}, "members"),
        ({"members": "vote"}, {}, "'vote' is not a network"),
        ({"segmenter": "vgg19"}, {}, "options.segmenter takes keys"),
        ({"densenet": {"size": 16, "blocks": 5}}, {}, "size of 32"),
        ({}, {"training": {"segmenter": {"round": 2}}}, "rounds"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(options, study, message):
    with pytest.raises(InputError, match=message):
        edlc_tn(options, **study)
