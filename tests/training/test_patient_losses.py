import numpy as np
import torch

from thyrofed.networks.scan_network import ScanNetwork
from thyrofed.training.inference import features_of
from thyrofed.training.patient_losses import PatientLosses
from thyrofed.training.pictures import Pictures


def test_both_ways_give_the_gradient_of_each_patients_mean_loss():
    torch.manual_seed(0)
    network = ScanNetwork(
        "test_resnet", 32, over_nodule=True, fine_tune=0, fixed_statistics=True, pretrained=False
    )
    network.head.data.normal_()
    cases, patients, labels = (
        np.array([0, 0, 0, 1, 2, 3, 3]),
        np.array([1, 0, 1, 2]),
        np.array([1, 0, 0, 1], bool),
    )
    pixels = np.random.default_rng(0).integers(256, size=(7, 32, 32), dtype=np.uint8)
    pictures = Pictures(pixels, np.full((7, 2), 0.7, np.float32), cases, 32)
    features = features_of(network, pictures)

    def obvious(patient):
        losses = []
        for case in np.flatnonzero(patients == patient):
            probability = (features[cases == case] @ network.head).sigmoid()
            losses.append(-(probability if labels[case] else 1 - probability).log().mean())
        return torch.autograd.grad(torch.stack(losses).mean(), network.head)[0]

    losses, drawn = PatientLosses(pictures, labels, patients), np.array([1, 2])
    for gradients in (losses.through(network), losses.of_head(network.head, features)):
        rows = torch.cat([head for (head,) in gradients(drawn)])
        torch.testing.assert_close(rows, torch.stack([obvious(1), obvious(2)]))
