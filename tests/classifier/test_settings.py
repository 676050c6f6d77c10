import subprocess
import sys

import pytest

from thyrofed.errors import InputError
from thyrofed.study import Study
from thyrofed.systems import system_for

REGIONS = {"input": "image", "pooling": "regions"}


@pytest.mark.parametrize("privacy", [None, {"epsilon": 3}])
@pytest.mark.parametrize("preset", ["fast", "paper"])
@pytest.mark.parametrize("options", [{}, {"input": "image"}, {"pretrained": "no"}, {"pooling": "global"}])
def test_a_resolved_study_resolves_to_itself(options, preset, privacy):
    study = system_for(Study(name="a", options=options, preset=preset, privacy=privacy)).study
    assert system_for(Study.model_validate_json(study.model_dump_json())).study.digest == study.digest


def test_a_network_without_pretrained_weights_is_trained_throughout():
    assert system_for(Study(name="a", options={"pretrained": "false"})).training.fine_tune == 1


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"options": {"network": "hf-hub:someone/model"}}, "no hub or path"),
        ({"options": {"network": "../model"}}, "no hub or path"),
        ({"options": {"input": "image", "pooling": "nodule"}}, "needs 'input: nodule'"),
        ({"options": {"pooling": "regions"}}, "needs 'input: image'"),
        ({"options": REGIONS, "privacy": {"epsilon": 1}}, "does not work with `privacy`"),
        ({"options": REGIONS, "training": {"fine_tune": 0.5}}, "does not work with training.fine_tune"),
        ({"training": {"epochs": 1.5}}, "give a whole number, or a part of one pass"),
        ({"options": {"netwrok": "x"}}, "Did you mean 'network'"),
        ({"training": {"rounds": 0}}, "rounds"),
        ({"training": {"clip": 1}}, "'clip' is for studies with privacy"),
        ({"training": {"epochs": 1}, "privacy": {"epsilon": 1}}, "'epochs' is for studies without privacy"),
    ],
)
def test_wrong_settings_are_named(keys, message):
    with pytest.raises(InputError, match=message):
        system_for(Study(name="a", **keys))


def test_reading_a_study_does_not_load_torch():
    code = "from thyrofed.systems import *; system_for(Study(name='a'))"
    code += "; import sys; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("keys", "pooling", "strategy"),
    [
        ({}, "regions", "fedsgd"),
        ({"training": {"rounds": "400"}}, "regions", "fedsgd"),
        ({"training": {"rounds": "10"}}, "regions", "fedavg"),  # ten single steps would train nothing
        ({"training": {"epochs": "2"}}, "regions", "fedavg"),
        ({"strategy": "scaffold"}, "regions", "scaffold"),
        ({"training": {"fine_tune": "1"}}, "global", "fedavg"),
        ({"options": {"input": "image", "network": "resnet18"}}, "global", "fedavg"),
        ({"privacy": {"epsilon": 8}}, "global", "fedavg"),
    ],
)
def test_whole_images_get_the_recipe_that_fits_the_other_keys(keys, pooling, strategy):
    study = system_for(Study(name="a", **{"options": {"input": "image"}} | keys)).study
    assert (study.options["pooling"], study.strategy["name"]) == (pooling, strategy)
    assert (study.training.get("epochs", 1) < 1) == (strategy == "fedsgd")


def test_every_strategy_gives_a_site_alone_the_same_training():
    studies = [Study(name="a", options={"input": "image"}, strategy=name) for name in ("fedsgd", "fedavg")]
    assert system_for(studies[0]).training.alone() == system_for(studies[1]).training


def test_only_dinov2_is_frozen_by_default():
    assert system_for(Study(name="a")).training.fine_tune == 0
    assert system_for(Study(name="a", options={"network": "resnet18.a1_in1k"})).training.fine_tune == 1
