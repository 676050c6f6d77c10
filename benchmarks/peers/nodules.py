"""One site of the nodule study in plain PyTorch, for FLARE and Flower: our network, crops and recipe."""

import csv
import math
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import timm
import torch
from job import JOB, note
from PIL import Image
from torch.nn import functional

SIZE, BATCH = JOB["size"], 16


@cache
def backbone():
    return timm.create_model(
        JOB["network"], pretrained=True, img_size=SIZE, features_only=True, out_indices=JOB["layers"]
    ).eval()


def crop(row):
    """A square around the largest nodule, and the nodule's width and height as shares of it."""
    boxes = [
        [float(box.findtext(end)) for end in ("xmin", "ymin", "xmax", "ymax")]
        for box in ElementTree.parse(row["annotation"]).iter("bndbox")
    ]
    x0, y0, x1, y1 = max(boxes, key=lambda box: (box[2] - box[0]) * (box[3] - box[1]))
    side = max(x1 - x0, y1 - y0) * (1 + JOB["margin"])
    left, top = (x0 + x1 - side) / 2, (y0 + y1 - side) / 2
    square = Image.open(row["image"]).crop((left, top, left + side, top + side)).convert("L")
    pixels = np.asarray(square.resize((SIZE, SIZE), Image.Resampling.BILINEAR), np.float32) / 255
    return pixels, ((x1 - x0) / side, (y1 - y0) / side)


@torch.no_grad()
def features_of(rows):
    """(rows, 2, features): as they are and mirrored, averaged over the nodule's core."""
    pixels, radii = (
        torch.tensor(np.array(part), dtype=torch.float32) for part in zip(*map(crop, rows), strict=True)
    )
    images, radii = torch.cat([pixels, pixels.flip(-1)])[:, None], JOB["core"] * radii.repeat(2, 1)
    mean, std = (torch.tensor(backbone().pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    maps = torch.cat(backbone()((images - mean) / std), 1)
    places = (torch.arange(8 * maps.shape[-1]) + 0.5) / (4 * maps.shape[-1]) - 1
    inside = (places / radii[:, 0, None, None]) ** 2 + (places[:, None] / radii[:, 1, None, None]) ** 2 < 1
    shares = functional.avg_pool2d(inside[:, None].float(), 8) + 1e-9
    pooled = (maps * shares).sum((2, 3)) / shares.sum((2, 3))
    standard = (pooled - torch.tensor(JOB["feature_mean"])) / torch.tensor(JOB["feature_std"])
    features = functional.pad(functional.normalize(standard), (0, 1), value=JOB["bias_feature"])
    return torch.stack(features.chunk(2), 1)


def prepare(site):
    """Computed once for each site, as ours are."""
    with Path(JOB["tables"][site]).open() as file:
        rows = list(csv.DictReader(file))
    data = {}
    for split in ("train", "validation", "test"):
        own = [row for row in rows if row["split"] == split]
        data[split] = torch.cat([features_of(own[at : at + BATCH]) for at in range(0, len(own), BATCH)])
        data[f"{split} labels"] = torch.tensor([float(row["malignant"]) for row in own])
    return data


def loss_of(head, features, labels):
    return functional.binary_cross_entropy_with_logits(features @ head, labels[:, None].expand(-1, 2))


def train(weights, data, number):
    head, features, labels = torch.tensor(weights, requires_grad=True), data["train"], data["train labels"]
    optimiser = torch.optim.AdamW([head], weight_decay=0, fused=True)
    count = math.ceil(len(labels) / JOB["batch_size"])
    batches = [
        part for _ in range(int(JOB["epochs"])) for part in torch.randperm(len(labels)).tensor_split(count)
    ]
    for step, batch in enumerate(batches):
        fall = (1 + math.cos(math.pi * (number + step / len(batches)) / JOB["rounds"])) / 2
        optimiser.param_groups[0]["lr"] = JOB["head_rate"] * fall * min(1, (step + 1) / 4)
        optimiser.zero_grad()
        (loss_of(head, features[batch], labels[batch]) + JOB["penalty"] * head.square().sum()).backward()
        optimiser.step()
    return head.detach().numpy()


def validate(weights, data):
    return float(loss_of(torch.tensor(weights), data["validation"], data["validation labels"]))


def test(weights, data):
    note(scores=(data["test"] @ torch.tensor(weights)).mean(1).tolist(), labels=data["test labels"].tolist())
