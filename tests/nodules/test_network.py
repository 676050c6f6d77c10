import torch
from torch import nn

from thyrofed.systems.nodules.network import Network


def half_frozen(_):
    return nn.Sequential(nn.BatchNorm1d(2).requires_grad_(False), nn.Linear(2, 2), nn.BatchNorm1d(2))


def test_statistics_move_only_where_they_are_sent():
    for statistics in (True, False):
        network = Network("n", half_frozen, 0, statistics=statistics)
        module = network.load(network.start)
        network.unlock()
        module(torch.rand(4, 2))
        assert (network.flats["n.frozen"].read() == network.start["n.frozen"].array).all()
        assert ("2.running_mean" in network.layout["n.trained"]) == statistics
        assert module[2].running_mean.any() == statistics


def test_loading_undoes_training_and_the_start_follows_the_seed():
    network = Network("n", half_frozen, 0)
    module = network.load(network.start)
    network.unlock()
    nn.init.zeros_(module[1].weight)
    assert network.load(network.start)[1].weight.any()
    digests = [Network("n", half_frozen, seed).start["n.trained"].digest for seed in (0, 1)]
    assert digests[0] == network.start["n.trained"].digest != digests[1]
