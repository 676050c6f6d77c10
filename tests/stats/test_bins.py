import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from thyrofed.stats.bins import merge_bins, merged_numbers, patients_in_bins, regroup, settle_bins


@given(st.lists(st.integers(0, 7), min_size=2, max_size=40), st.integers(1, 9), st.data())
def test_merged_bins_hold_the_minimum(totals, minimum, data):
    totals, spare = np.array(totals), data.draw(st.integers(0, len(totals) - 2))
    kept = merge_bins(totals, minimum, spare)
    assert regroup(totals, kept).sum() == totals.sum()
    assert regroup(totals, kept).min() >= min(minimum, totals.sum())
    assert (spare in kept) == (min(totals[: spare + 1].sum(), totals[spare + 1 :].sum()) >= minimum)


def test_no_more_is_merged_than_needed_and_gaps_are_cut_in_the_middle():
    assert merge_bins(np.array([2, 3, 0, 0, 0, 0, 5, 4, 1, 2]), 5).tolist() == [3, 6]


@given(st.integers(0, 10**6), st.integers(1, 30))
def test_settled_bins_hold_distinct_patients_not_images(seed, images):
    rng = np.random.default_rng(seed)
    patients = np.repeat(np.arange(25), rng.integers(1, images + 1, 25))
    values = patients / 25 + rng.normal(0, 0.05, len(patients))
    asked = []

    def count(edges):
        asked.append(edges)
        return [patients_in_bins(values, patients, each) for each in edges]

    fine = [np.linspace(0, 1, 500)]
    (edges,) = settle_bins(fine, count(fine), count, 5, patients=25)
    bounds = [-np.inf, *edges, np.inf]
    assert len(edges) >= 2
    for index in range(len(edges) + 1):
        assert len(set(patients[(values >= bounds[index]) & (values < bounds[index + 1])])) >= 5
    assert images > 1 or len(asked) == 1


def test_many_histograms_merge_at_once_as_each_would_alone():
    totals = np.random.default_rng(0).integers(0, 4, (3, 20, 12))
    numbers = merged_numbers(totals - 1e-7, 5)
    assert merged_numbers(np.array([2, 3, 0, 5, 4, 1, 2]), 5).tolist() == [0, 0, 1, 1, 2, 2, 2]
    assert numbers.tolist() == [[merged_numbers(row, 5).tolist() for row in plane] for plane in totals]
