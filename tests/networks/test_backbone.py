import pytest
import timm
import torch
from safetensors.torch import save_file

from thyrofed.errors import InputError
from thyrofed.networks.backbone import WEIGHTS_FOLDER, create_backbone, texture_layers

NAME = "test_resnet.r160_in1k"


@pytest.mark.parametrize("name", ["hf-hub:timm/resnet18", "local-dir:.", "resnet18.a1_in1", "resnet81"])
def test_only_names_in_timms_list_are_accepted(name):
    with pytest.raises(InputError, match="timm has no"):
        create_backbone(name, 32, layers=None, pretrained=True)


@pytest.mark.parametrize("layers", [None, (1, 2)])
def test_weights_come_from_a_folder_when_one_is_named(tmp_path, monkeypatch, layers):
    monkeypatch.setenv(WEIGHTS_FOLDER, str(tmp_path))
    file = tmp_path / f"{NAME}.safetensors"
    with pytest.raises(InputError, match="there is no"):
        create_backbone(NAME, 32, layers=layers, pretrained=True)
    save_file({"other": torch.zeros(1)}, file)
    with pytest.raises(InputError, match="does not hold"):
        create_backbone(NAME, 32, layers=layers, pretrained=True)
    published = timm.create_model(NAME)
    save_file(published.state_dict(), file)
    loaded = create_backbone(NAME, 32, layers=layers, pretrained=True)
    assert torch.equal(loaded.layer1[0].conv1.weight, published.layer1[0].conv1.weight)


def test_weights_that_cannot_be_had_are_an_error_and_never_a_random_start(monkeypatch):
    def unreachable(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.delenv(WEIGHTS_FOLDER, raising=False)
    monkeypatch.setattr("timm.models._builder.load_state_dict_from_hf", unreachable)
    with pytest.raises(InputError, match=f"no route.*{WEIGHTS_FOLDER}"):
        create_backbone(NAME, 32, layers=None, pretrained=True)


def test_texture_layers():
    assert texture_layers([14] * 12) == (3, 5)
    assert texture_layers([2, 4, 8, 16, 32]) == (2, 3)
    assert texture_layers([2, 4]) == (1,)
