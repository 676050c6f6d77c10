import numpy as np
import pytest
import torch
import torchvision

from thyrofed.cases import CtScan
from thyrofed.errors import InputError
from thyrofed.networks.dvt import RiskNetwork
from thyrofed.networks.slice_encoders import Cnn, LiteralPatches, Vit
from thyrofed.study import Study
from thyrofed.systems.dvt.learner import Learner
from thyrofed.systems.dvt.settings import CNNS, resolve

PIXELS = np.random.default_rng(0).integers(0, 256, (2, 2, 224, 224), dtype=np.uint8)
SCANS = [CtScan(pixels, np.arange(2.0), range(1)) for pixels in PIXELS]
CASES = [(SCANS[0], range(2), True), (SCANS[1], range(1), False)]


def learner(preset="fast", **options):
    options = {"pretrained": False} | options
    study = Study(name="s", system="dvt", preset=preset, options=options, training={"epochs": 1})
    return Learner(*resolve(study), seed=0)


@pytest.mark.parametrize("fusion", ["transformer", "lstm", "none"])
def test_padding_in_a_batch_changes_no_patients_score(fusion):
    torch.manual_seed(0)
    network, pairs, counts = (
        RiskNetwork(LiteralPatches((16, 16)), fusion).eval(),
        torch.rand(11, 1, 16, 16),
        [1, 7, 3],
    )
    for mode in (torch.enable_grad, torch.no_grad):  # torch's transformer has a separate path for each
        with mode():
            alone = torch.cat([network(own, [len(own)]) for own in pairs.split(counts)])
            assert torch.allclose(network(pairs, counts), alone, atol=1e-6)


def test_the_second_network_starts_from_the_first_and_the_ablation_does_not():
    model = learner()
    start = model.start("finder")
    finder = type(start)(start.array + model.train_finder(start, 0, "a", SCANS).change)

    def encoder(role, weights):
        return torch.cat([x.flatten() for x in model._load(role, weights).encoder.state_dict().values()])

    assert torch.equal(encoder("final", model.start("final", finder)), encoder("finder", finder))
    assert not torch.equal(encoder("no-transfer", model.start("no-transfer")), encoder("finder", finder))


@pytest.mark.parametrize(
    ("role", "preset", "options"),
    [
        *((name, "fast", {"size": 64}) for name in CNNS),
        ("final", "paper", {"depth": 1}),
        ("final", "fast", {"size": 32, "patching": "literal"}),
    ],
)
def test_each_network_takes_a_step(role, preset, options):
    model = learner(preset, **options)
    update = model.train_risk(role, model.start(role), 0, "a", CASES)
    assert np.isfinite(update.change).all()
    assert np.count_nonzero(update.change) > update.change.size / 10


def test_the_shapes_in_the_papers_equations():
    with torch.device("meta"):
        encoder = LiteralPatches((224, 224))
        assert encoder.layer.self_attn.embed_dim == 3136
        assert encoder(torch.empty(3, 1, 224, 224)).shape == (3, 1, 50176)


def test_what_cannot_be_built_is_refused(monkeypatch):
    def offline(*_, **__):
        raise OSError("offline")

    monkeypatch.setattr(torchvision.models.WeightsEnum, "get_state_dict", offline)
    with torch.device("meta"):
        with pytest.raises(InputError, match="weights of alexnet cannot be had"):
            Cnn("alexnet", pretrained=True)
        with pytest.raises(InputError, match="no plain ViT"):
            Vit("resnet18", (64, 64), None, pretrained=False)
        with pytest.raises(InputError, match="multiples of 16"):
            Vit("vit_tiny_patch16_224", (40, 64), None, pretrained=False)
