import subprocess
import sys

import pytest

from thyrofed.errors import InputError
from thyrofed.study import Study
from thyrofed.systems import system_for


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


def test_only_dinov2_is_frozen_by_default():
    assert system_for(Study(name="a")).training.fine_tune == 0
    assert system_for(Study(name="a", options={"network": "resnet18.a1_in1k"})).training.fine_tune == 1
