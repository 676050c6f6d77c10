import numpy as np
import pytest
import torch

from thyrofed.networks.scan_network import ScanNetwork
from thyrofed.systems.ptc_mas import voter
from thyrofed.systems.ptc_mas.activation import activation_map


def test_cutmix_mixes_the_labels_as_it_mixes_the_pixels():
    torch.manual_seed(0)
    truth, mixed = torch.tensor([0.0, 1, 1, 0]), 0
    for _ in range(20):
        images, labels = voter.varied(truth.view(4, 1, 1, 1).expand(4, 1, 32, 32) / 2, truth)
        assert labels.tolist() == pytest.approx((images > 0).float().mean((1, 2, 3)).tolist())
        mixed += not torch.equal(labels, truth)
    assert 4 < mixed < 16


def test_the_activation_map_weighs_the_last_maps_by_the_head():
    torch.manual_seed(0)
    network = ScanNetwork(
        "test_resnet", 96, over_nodule=False, fine_tune=0, fixed_statistics=True, pretrained=False
    ).eval()
    image = torch.rand(1, 1, 96, 96)
    with torch.no_grad():
        maps = network.backbone.forward_features((image - network.grey_mean) / network.grey_std)
        # Across the pooled features, so that scaling them to length 1 bends no slope.
        pooled, weights = maps.mean((0, 2, 3)), torch.randn(maps.shape[1])
        weights -= pooled * (weights @ pooled) / (pooled @ pooled)
        network.head[:-1] = weights
        plain = torch.nn.functional.interpolate(
            (maps * weights[:, None, None]).sum(1)[None], 96, mode="bilinear"
        )
    heat = activation_map(network, image, torch.ones(1, 2))
    assert np.corrcoef(heat.ravel(), plain.ravel())[0, 1] > 0.999


def test_the_activation_map_is_blank_where_the_pooling_does_not_look():
    torch.manual_seed(0)
    network = ScanNetwork(
        "test_vit", 160, over_nodule=True, fine_tune=0, fixed_statistics=True, pretrained=False
    ).eval()
    torch.nn.init.normal_(network.head)
    heat = activation_map(network, torch.rand(1, 1, 160, 160), torch.full((1, 2), 0.5))
    assert heat[64:96, 64:96].all()
    assert not heat[:16].any()
