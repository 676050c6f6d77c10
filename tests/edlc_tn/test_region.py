from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from thyrofed.cases import Nodule, Scan
from thyrofed.systems.edlc_tn.overlap import overlap
from thyrofed.systems.edlc_tn.region import box_of, drawn, longest_run, region_of

NO_FEATURES = np.zeros(1, np.float32)


@given(st.lists(st.integers(0, 3), min_size=1, max_size=30))
def test_the_longest_run_is_that_of_a_plain_search(counts):
    groups = groupby(range(len(counts)), lambda at: counts[at] > 1)
    best = max((list(run) for above, run in groups if above), key=len, default=None)
    assert longest_run(np.array(counts), 1) == ((best[0], best[-1] + 1) if best else (0, 0))


def test_a_run_does_not_carry_over_a_gap_as_in_the_printed_algorithm():
    assert longest_run(np.array([9, 9, 9, 0, 9, 0, 9]), 0) == (0, 3)


def test_rows_and_columns_belong_to_one_nodule():
    mask = np.zeros((100, 100), bool)
    mask[5:45, 5:15] = mask[70:80, 40:90] = True  # one is taller, and the other wider
    assert box_of(mask) == (5, 5, 15, 45)
    assert box_of(mask & False) is None


def square_map(peak):
    probabilities = np.zeros((224, 224), np.float32)
    probabilities[56:112, 112:168] = peak
    return probabilities


@pytest.mark.parametrize("peak", [0.1, 0.9])
def test_the_region_is_in_the_scans_pixels_however_faint(peak):
    region = region_of(square_map(peak), NO_FEATURES, (400, 800), 0.05)
    assert region.box == pytest.approx((400, 100, 600, 200))
    assert [*region.outline.min(0), *region.outline.max(0)] == pytest.approx(region.box)
    assert region.confidence == pytest.approx(peak)


@pytest.mark.parametrize("peak", [0.04, np.nan])
def test_nothing_is_found_below_the_confidence(peak):
    assert region_of(square_map(peak), NO_FEATURES, (400, 800), 0.05) is None


def test_an_ellipse_stands_in_for_a_box():
    mask = drawn([Nodule((10, 20, 110, 80))], (100, 200))
    assert mask.sum() == pytest.approx(np.pi * 50 * 30, rel=0.02)
    assert (mask[50, 10], mask[50, 109], mask[50, 110], mask[21, 11]) == (True, True, False, False)
    assert drawn([Nodule((5, 5, 5.4, 5.4))], (9, 9)).sum() <= 1


def test_dice_and_iou_of_a_mask_that_is_off_by_half():
    corners = np.array([(140, 56), (195, 56), (195, 111), (140, 111)], np.float32)
    scan = Scan(np.zeros((224, 224), np.uint8), nodules=(Nodule((140, 56, 196, 112), corners),))
    region = region_of(square_map(1), NO_FEATURES, (224, 224), 0.05)
    assert overlap(scan, [region]) == pytest.approx([1, 1 / 2, 1 / 3, 0])
    assert overlap(scan, []) == [1, 0, 0, 0]
