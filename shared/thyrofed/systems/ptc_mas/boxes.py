"""The detector's loss, and its boxes once the duplicates are merged. Boxes are shares of the picture."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_iou, generalized_box_iou_loss

from thyrofed.networks.detector import REACH_CELLS, SIZE_RANGE, Proposals

BOX_WEIGHT = 2.0
SAME_NODULE_IOU = 0.35
VOTING_IOU = 0.5
LEAST_CONFIDENCE = 0.01
MOST_FINDINGS = 5


def assign(proposals: Proposals, truth: Tensor) -> Tensor:
    """For each proposal, the place in `truth` (boxes, 4) of the box that it should give, or -1.

    A box belongs to the anchors that can stretch to it, in the cells around its centre. Where two boxes claim
    a proposal the smaller wins, as it has fewer to choose from.
    """
    centres, sizes = (truth[:, None, :2] + truth[:, None, 2:]) / 2, truth[:, None, 2:] - truth[:, None, :2]
    stretch = (sizes / proposals.anchors).log().abs().amax(2).exp()
    fits = (stretch < SIZE_RANGE * 0.75) | (stretch <= stretch.amin(1, keepdim=True))
    reach = torch.clamp(sizes / 3, 0.51 * proposals.cells, 0.75 * REACH_CELLS * proposals.cells)
    claims = fits & ((centres - proposals.centres).abs() <= reach).all(2)
    smallest = sizes.prod(2).where(claims, torch.inf).argmin(0)
    return smallest.where(claims.any(0), -1)


def detection_loss(proposals: Proposals, truths: Sequence[Tensor]) -> Tensor:
    """The mean over pictures. Confidence learns the IoU of its own box, so that it ranks the boxes too."""
    targets, weights, fit = torch.zeros_like(proposals.logits), [], proposals.logits.new_zeros(())
    for picture, truth in enumerate(truths):
        if not len(truth):
            weights.append(1 / 8)
            continue
        owners = assign(proposals, truth)
        chosen = (owners >= 0).nonzero()[:, 0]
        given, wanted = proposals.boxes[picture, chosen], truth[owners[chosen]]
        fit = fit + generalized_box_iou_loss(given, wanted, reduction="mean")
        targets[picture, chosen] = box_iou(given.detach(), wanted).diagonal()
        weights.append(1 / max(len(chosen), 4))
    # Quality focal loss (Li et al. 2020): the many easy cells of background count for little.
    errors = functional.binary_cross_entropy_with_logits(proposals.logits, targets, reduction="none")
    focal = (errors * (proposals.logits.sigmoid() - targets).square()).sum(1)
    return (BOX_WEIGHT * fit + focal @ focal.new_tensor(weights)) / len(truths)


def merged(boxes: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
    """One picture's findings and their confidences, the surest first.

    Each is the mean of the proposals that agree with it, weighted by confidence.
    """
    confidences = logits.sigmoid()
    boxes, confidences = (x[confidences >= LEAST_CONFIDENCE] for x in (boxes.clamp(0, 1), confidences))
    found, sure = boxes.new_zeros(0, 4), boxes.new_zeros(0)
    while len(boxes) and len(found) < MOST_FINDINGS:
        best = confidences.argmax()
        overlaps = box_iou(boxes[best][None], boxes)[0].nan_to_num().index_fill(0, best, 1)
        votes = confidences.square() * (overlaps >= VOTING_IOU)
        found = torch.cat([found, (votes @ boxes / votes.sum())[None]])
        sure = torch.cat([sure, confidences[best][None]])
        boxes, confidences = (x[overlaps < SAME_NODULE_IOU] for x in (boxes, confidences))
    return found, sure
