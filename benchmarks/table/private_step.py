"""`private-step`: a DP-SGD step of the default head on frozen features, and one of a whole ResNet-18."""

import warnings
from functools import partial

import numpy as np
import torch
from opacus import PrivacyEngine
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.utils.data import DataLoader, TensorDataset
from torchvision.models.resnet import BasicBlock, ResNet

from benchmarks.table.bench import seconds_of
from thyrofed.query import Mechanism
from thyrofed.training.patient_losses import PatientLosses
from thyrofed.training.pictures import Pictures
from thyrofed.training.private import by_backward, train_privately

MODES = ("ghost", "hooks", "functorch", "ew")
FEATURES = 769


class Loss(nn.Module):
    """For each image, the mean over its views. Ghost clipping sets `reduction`."""

    reduction = "mean"

    def forward(self, logits, labels):
        logits = logits.flatten(1)
        each = binary_cross_entropy_with_logits(
            logits, labels[:, None].expand_as(logits), reduction="none"
        ).mean(1)
        return each.mean() if self.reduction == "mean" else each


class Block(BasicBlock):
    def forward(self, maps):
        inner = self.bn2(self.conv2(self.bn1(self.conv1(maps)).relu()))
        return (inner + (self.downsample(maps) if self.downsample else maps)).relu()


def resnet():
    """As Opacus needs it: with GroupNorm, and with nothing done in place."""
    model = ResNet(Block, [2, 2, 2, 2], num_classes=1, norm_layer=partial(nn.GroupNorm, 32))
    model.relu.inplace = False
    return model


def measure(bench):
    warnings.simplefilter(
        "ignore"
    )  # of the secure mode that is off, and of hooks on inputs without gradients
    head = partial(nn.Linear, FEATURES, 1, bias=False)
    compare(bench, "head", head, our_head, torch.randn(1024, 2, FEATURES), repeats=10)
    images = torch.randn(4 if bench.quick else 32, 3, 96, 96)
    compare(bench, "ResNet-18", resnet, our_network, images, repeats=1 if bench.quick else 2)


def compare(bench, title, build, gradients_of, inputs, repeats):
    labels = torch.arange(len(inputs)) % 2.0

    def fastest(step):
        step()
        return min(seconds_of(step) for _ in range(repeats))

    ours, theirs = {}, {}
    for each in (1, 4):
        parameters, gradients = gradients_of(inputs, labels, each)
        with bench.watching(f"{repeats + 1} steps of the {title}, {each} a patient"):
            ours[each] = fastest(our_step(parameters, gradients, len(inputs) // each))
    if bench.profile:
        return
    for mode in MODES:
        with bench.trying(f"Opacus in the mode {mode}"):
            theirs[mode] = fastest(opacus_step(build(), inputs, labels, mode))
            print(f"Opacus, {mode}: {theirs[mode]:.3g} s")
    mode = min(theirs, key=theirs.get)
    for each, seconds in ours.items():
        unit = f"seconds, {title}, {len(inputs)} images, {each} a patient"
        bench.report("private-step", seconds, theirs[mode], f"Opacus, {mode}", unit)


def our_head(features, labels, each):
    head, cases = torch.zeros(FEATURES, requires_grad=True), np.arange(len(features))
    pictures = Pictures(
        np.empty((len(cases), 0, 0), np.uint8), np.ones((len(cases), 2), np.float32), cases, 0
    )
    return [head], PatientLosses(pictures, labels.bool().numpy(), cases // each).of_head(head, features)


def our_network(images, labels, each):
    model = resnet().to(memory_format=torch.channels_last)
    parameters, images, labels = list(model.parameters()), images.split(each), labels.split(each)
    return parameters, by_backward(parameters, lambda at: [Loss()(model(images[at]), labels[at])])


def our_step(parameters, gradients, patients):
    return partial(
        train_privately,
        [(parameters, 0.01)],
        gradients,
        patients=patients,
        declared_patients=patients,
        mechanism=Mechanism(steps=1, sample_rate=1),
        noise_multiplier=1.0,
        clip=1.0,
        schedule=lambda _: 1.0,
    )


def opacus_step(model, images, labels, mode):
    """Opacus has no patients, and clips each image."""
    criterion = Loss()
    model, optimiser, *rest = PrivacyEngine().make_private(
        module=model,
        optimizer=torch.optim.SGD(model.parameters(), 0.01),
        criterion=criterion,
        data_loader=DataLoader(TensorDataset(images, labels), len(images)),
        noise_multiplier=1.0,
        max_grad_norm=1.0,
        poisson_sampling=False,
        grad_sample_mode=mode,
    )
    criterion = rest[0] if mode == "ghost" else criterion

    def step():
        optimiser.zero_grad(set_to_none=True)
        criterion(model(images), labels).backward()
        optimiser.step()

    return step
