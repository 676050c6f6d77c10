import torch
from torch.nn import functional

from thyrofed.networks.regions import MEMBERS, RegionHead, RegionNetwork
from thyrofed.training.loop import seeded


def test_the_head_is_a_soft_maximum_over_pooled_regions_for_each_member():
    with seeded(0):
        head, maps = RegionHead(6).eval(), torch.randn(3, 5, 5, 6)
    line, expected = torch.linspace(-1, 1, 5), []
    centred = -3 * (line[:, None] ** 2 + line**2)
    for member, hidden in enumerate(head.hidden(maps).relu().chunk(MEMBERS, dim=3)):
        cells = (hidden @ head.scores[member]).permute(0, 3, 1, 2)
        regions = 2 * functional.avg_pool2d(cells, 3, 1, 1, count_include_pad=False) + centred
        totals = regions.exp().sum((2, 3))
        expected.append((totals[:, 0] / totals[:, 1]).log())
    torch.testing.assert_close(head(maps), torch.stack(expected, 1))


def test_whitened_maps_are_uncorrelated_and_only_the_head_is_trained():
    with seeded(0):
        network, images = RegionNetwork("test_resnet", 64, pretrained=False), torch.rand(64, 1, 64, 64)
    network.whiten_on(images.split(16))
    strongest = network.maps(images).flatten(0, 2)[:, -16:]
    torch.testing.assert_close(strongest.T.cov(), torch.eye(16), atol=1e-3, rtol=0)
    assert sum(network.flats()["trained"].lengths) == sum(x.numel() for x in network.head.parameters())
