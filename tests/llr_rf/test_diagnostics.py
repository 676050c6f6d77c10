import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import fisher_exact, mannwhitneyu

from thyrofed.systems.llr_rf.diagnostics import fisher_p, mann_whitney_p


@given(st.tuples(*[st.integers(0, 40) | st.integers(0, 2000)] * 4))
def test_fishers_test_equals_scipys(cells):
    assert fisher_p(*cells) == pytest.approx(fisher_exact(np.reshape(cells, (2, 2))).pvalue, rel=1e-6)


@given(st.lists(st.tuples(st.integers(1, 30), st.integers(1, 30)), min_size=2, max_size=8))
def test_the_mann_whitney_test_equals_scipys(bins):
    counts = np.array(bins, dtype=float).T
    samples = [np.repeat(np.arange(len(bins)), own.astype(int)) for own in counts]
    assert mann_whitney_p(counts) == pytest.approx(mannwhitneyu(*samples, method="asymptotic").pvalue)
