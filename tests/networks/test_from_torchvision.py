import pytest
import torch
from torchvision import models

from thyrofed.errors import InputError
from thyrofed.networks.backbone import WEIGHTS_FOLDER
from thyrofed.networks.slice_encoders import Cnn


def googlenet():
    network = models.GoogLeNet(transform_input=True, init_weights=False)
    network.fc = torch.nn.Identity()
    return network, lambda pictures: network(pictures)[:, None]


def alexnet():
    network = models.AlexNet()
    network.classifier = torch.nn.Sequential(torch.nn.Linear(2, 2))
    return network, lambda pictures: network.features(pictures).flatten(2).mT


@pytest.mark.parametrize("build", [alexnet, googlenet])
def test_a_file_in_the_folder_gives_torchvisions_own_features(tmp_path, monkeypatch, build):
    name = build.__name__
    monkeypatch.setenv(WEIGHTS_FOLDER, str(tmp_path))
    with pytest.raises(InputError, match=f"as {name}.pth"):
        Cnn(name, pretrained=True)

    torch.manual_seed(0)
    network, reference = build()
    for weights in network.parameters():
        if weights.ndim == 4:  # by default, so deep a network forgets its input
            torch.nn.init.kaiming_normal_(weights)
    network.eval()
    torch.save(network.state_dict(), tmp_path / f"{name}.pth")
    pictures = torch.rand(2, 1, 96, 96)
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).view(2, 3, 1, 1)

    encoder = Cnn(name, pretrained=True).eval()
    tokens = encoder(pictures)

    assert tokens.shape[-1] == encoder.width
    torch.testing.assert_close(tokens, reference((pictures - mean) / std), rtol=1e-3, atol=1e-3)
