import pytest
import torch

from thyrofed.networks.detector import DetectionHead
from thyrofed.systems.ptc_mas.boxes import assign, detection_loss, merged

ANCHORS = torch.tensor([[0.1, 0.1], [0.2, 0.3], [0.5, 0.4]])


def proposals():
    return DetectionHead([4], 8)([torch.zeros(1, 4, 8, 8)], ANCHORS)


def test_every_box_gets_a_proposal_however_odd():
    corners = torch.rand(200, 2, 2, generator=torch.Generator().manual_seed(0)).sort(1).values.view(-1, 4)
    grid = proposals()
    for box in (*corners, torch.tensor([0, 0, 1.0, 1]), torch.tensor([0.999, 0.999, 1, 1])):
        assert (assign(grid, box[None]) == 0).any()


def test_the_smaller_of_two_boxes_wins_a_proposal():
    owners = assign(proposals(), torch.tensor([[0.3, 0.3, 0.6, 0.6], [0.35, 0.35, 0.55, 0.55]]))
    alone = assign(proposals(), torch.tensor([[0.35, 0.35, 0.55, 0.55]]))
    assert torch.equal(owners == 1, alone == 0)


def test_the_loss_vanishes_for_right_and_sure_boxes_alone():
    grid, truth = proposals(), torch.tensor([[0.3, 0.3, 0.6, 0.7]])
    logits = torch.where(assign(grid, truth) == 0, 20.0, -20.0)[None]
    right = grid._replace(boxes=truth.expand_as(grid.boxes), logits=logits)
    assert detection_loss(right, [truth]) == pytest.approx(0, abs=1e-4)
    assert detection_loss(right._replace(boxes=right.boxes + 0.1), [truth]) > 0.5
    assert detection_loss(right, [truth[:0]]) > 1


def test_boxes_that_agree_are_merged_and_faint_ones_dropped():
    boxes = torch.tensor(
        [[0.6, 0.6, 0.9, 0.9], [0.1, 0.1, 0.4, 0.4], [0.1, 0.1, 0.4, 0.5], [0, 0.8, 0.1, 0.9]]
    )
    found, confidences = merged(boxes, torch.tensor([0.3, 0.8, 0.4, 0.005]).logit())
    assert confidences.tolist() == pytest.approx([0.8, 0.3])
    assert found.ravel().tolist() == pytest.approx([0.1, 0.1, 0.4, 0.42, 0.6, 0.6, 0.9, 0.9])
    assert len(merged(torch.zeros(3, 4), torch.zeros(3))[0]) == 3  # boxes without an area end the loop too
