import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import box_iou

from tests.plain_federation import PlainFederation
from tests.ptc_mas.bench import cases
from thyrofed.stats.bins import patients_in_bins
from thyrofed.systems.ptc_mas import precision
from thyrofed.systems.ptc_mas.precision import HitCounts, SiteDetection, average_precision, hits_of


@given(st.lists(st.booleans(), min_size=1, max_size=30), st.integers(1, 5))
def test_average_precision_is_the_mean_best_precision_at_each_recall(hits, missed):
    nodules = sum(hits) + missed
    precisions = [np.mean(hits[: n + 1]) for n in range(len(hits))]
    slow = sum(max(precisions[n:]) for n, hit in enumerate(hits) if hit) / nodules
    rising = np.array(hits[::-1])
    assert average_precision(np.array([~rising, rising], float), nodules) == pytest.approx(slow)


def test_overlaps_are_torchvisions():
    boxes = np.sort(np.random.default_rng(0).random((20, 2, 2), np.float32), axis=1).reshape(-1, 4)
    expected = box_iou(*[torch.from_numpy(boxes)] * 2)[0]
    assert precision.overlaps(boxes[0], boxes) == pytest.approx(expected.numpy(), abs=1e-6)


def test_a_nodule_is_hit_once_and_only_from_half_its_union():
    truth = np.array([[0, 0, 10, 10], [20, 0, 30, 10]], np.float32)
    boxes = np.array([[0, 0, 10, 4.9], [0, 0, 10, 5], [0, 0, 10, 10], [20, 0, 30, 10]], np.float32)
    assert hits_of(boxes, truth) == [False, True, False, True]


def test_the_pooled_figure_is_near_the_exact_one_and_its_bins_hold_enough_patients(trained):
    system, _, outcome = trained
    weights, a, b = system.finder.own(outcome.model.tensors), cases(40, 60, "test"), cases(40, 61, "test")
    apart, together = PlainFederation(system, {"a": a, "b": b}), PlainFederation(system, {"both": a + b})
    exact = precision.pooled_precision(together, weights, "test")
    assert [type(query) for query in together.asked] == [SiteDetection]
    assert precision.pooled_precision(apart, weights, "test") == pytest.approx(exact, abs=0.03)
    (query,) = [query for query in apart.asked if isinstance(query, HitCounts)]
    boxes = query.boxes(together._able(query)[0])
    assert patients_in_bins(boxes.confidences, boxes.patients, query.edges.array).min() >= 5


def test_without_annotated_patients_there_is_no_figure(trained):
    system, _, outcome = trained
    fed = PlainFederation(system, {name: cases(6, 1, "test", annotated=False) for name in "ab"})
    assert precision.pooled_precision(fed, outcome.model.tensors, "test") is None
