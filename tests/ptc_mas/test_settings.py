from pathlib import Path

import pytest

from thyrofed.errors import InputError
from thyrofed.study import Study, load_study
from thyrofed.systems import system_for


def filled(**content):
    return system_for(Study(name="t", system="ptc-mas", **content)).study


@pytest.mark.parametrize(
    "content", [{}, {"preset": "paper"}, {"privacy": {"epsilon": 3}}, {"options": {"pretrained": False}}]
)
def test_a_site_reads_the_filled_study_as_the_coordinator_does(content):
    study = filled(**content)
    assert system_for(Study.model_validate_json(study.model_dump_json())).study.digest == study.digest


def test_the_target_is_lnm_unless_the_study_names_one():
    assert [filled().target, filled(target="malignant").target] == ["lnm", "malignant"]
    assert load_study(Path(__file__).parents[2] / "simulations/studies/ptc-mas.yaml").target == "lnm"


def test_one_key_of_the_detector_leaves_the_preset_its_others():
    detector = filled(preset="paper", options={"detector": {"size": 320}}).options["detector"]
    assert (detector["size"], detector["network"]) == (320, "cs3darknet_m.c2ns_in1k")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"privacy": {"epsilon": 3}, "options": {"folds": 5}}, "options.folds: cross-validation"),
        ({"privacy": {"epsilon": 3}, "training": {"detector": {"epochs": 2}}}, "training.detector: 'epochs'"),
        ({"options": {"folds": 1}}, "2 or more"),
        ({"options": {"networks": ["resnet18.a1_in1k", "resnet18.tv_in1k"]}}, "twice"),
        ({"options": {"networks": "hf-hub:a/b"}}, "no hub or path"),
        ({"options": {"detector": "resnet18"}}, "options.detector takes keys"),
        ({"options": {"detector": {"sise": 64}}}, "size"),
    ],
)
def test_wrong_settings_are_named(content, cause):
    with pytest.raises(InputError, match=cause):
        filled(**content)
