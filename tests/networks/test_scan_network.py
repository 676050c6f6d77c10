import pytest
import torch

from thyrofed.errors import InputError
from thyrofed.networks.scan_network import CORE, ScanNetwork, pool_core


def network(name="test_resnet", size=32, **keys):
    keys = {"over_nodule": True, "fine_tune": 1, "fixed_statistics": False, "pretrained": False} | keys
    return ScanNetwork(name, size, **keys)


def test_the_core_is_the_mean_over_an_ellipse():
    maps, radii = torch.rand(2, 3, 6, 6), torch.tensor([[0.7, 0.3], [0.5, 0.7]])
    place = (torch.arange(600) + 0.5) / 300 - 1
    for own, (width, height), pooled in zip(maps, radii * CORE, pool_core(maps, radii), strict=True):
        inside = (place[None] / width) ** 2 + (place[:, None] / height) ** 2 < 1
        fine = own.repeat_interleave(100, 1).repeat_interleave(100, 2)
        torch.testing.assert_close(pooled, fine[:, inside].mean(1), atol=0.02, rtol=0)
    assert pool_core(maps, torch.zeros(2, 2)).isfinite().all()


@pytest.mark.parametrize("over_nodule", [True, False])
@pytest.mark.parametrize(
    "name", ["test_resnet", "test_vit", "test_convnext", "test_efficientnet", "test_mambaout"]
)
def test_every_family_scores_each_picture_on_its_own(name, over_nodule):
    torch.manual_seed(0)
    net, images, radii = (
        network(name, 60, over_nodule=over_nodule),
        torch.rand(3, 1, 60, 60),
        torch.ones(3, 2),
    )
    net.eval().standardise_on([(images, radii)])
    net.head.data.normal_()
    logits = net(images, radii)
    torch.testing.assert_close(logits[1:2], net(images[1:2], radii[1:2]), atol=1e-2, rtol=0)
    assert logits.std() > 0.1


@pytest.mark.parametrize("fine_tune", [0, 0.5, 1])
def test_training_changes_only_what_is_averaged(fine_tune):
    net = network(fine_tune=fine_tune).train()
    flats = net.flats()
    before = flats["frozen"].read()
    net.head.data.normal_()
    net(torch.rand(4, 1, 32, 32), torch.ones(4, 2)).sum().backward()
    torch.optim.SGD(net.parameters(), 1).step()
    assert (flats["frozen"].read() == before).all()
    assert any("running_var" in name for name in flats["trained"].shapes) == (fine_tune > 0)
    assert any("running_var" in name for name in flats["frozen"].shapes) == (fine_tune < 1)
    assert not any("num_batches" in name for flat in flats.values() for name in flat.shapes)


def test_a_size_that_a_network_cannot_take_is_named():
    with pytest.raises(InputError, match="inception_v3 does not work at size 32"):
        network("inception_v3", over_nodule=False)
