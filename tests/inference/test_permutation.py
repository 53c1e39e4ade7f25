"""Relabellings, and the p-values that they give."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from lpdr_fast.inference.permutation import combine, relabel_counts, tail_share


@given(st.lists(st.integers(1, 10**9), min_size=1, max_size=9), st.floats(0, 1))
def test_a_relabelling_keeps_the_total_and_fits_its_cells(sizes, share):
    chosen = int(share * sum(sizes))
    counts = relabel_counts(np.array(sizes), chosen, 3, np.random.default_rng(0))
    assert (counts.sum(1) == chosen).all()
    assert ((counts >= 0) & (counts <= sizes)).all()


@pytest.mark.parametrize("chosen", [5, 30])
def test_a_cell_s_count_is_hypergeometric(chosen):
    counts = relabel_counts(np.array([40, 3, 27]), chosen, 4000, np.random.default_rng(0))
    expected = 4000 * stats.hypergeom.pmf(range(4), 70, 3, chosen)
    assert stats.chisquare(np.bincount(counts[:, 1], minlength=4), expected).pvalue > 1e-3


def test_ties_and_the_observed_labels_count_against_a_claim():
    shares = tail_share(np.array([9, 2 + 1e-9, 0]), np.array([1.0, 2, 3]))
    np.testing.assert_allclose(shares, [1 / 4, 3 / 4, 1])


@given(st.integers(0, 1000), st.integers(2, 30))
def test_combining_treats_all_labellings_alike(seed, count):
    rng = np.random.default_rng(seed)
    statistics, order = rng.poisson(3, (4, count)) * 1.0, rng.permutation(count)
    shares = rng.uniform(0.1, 1, 4)
    expected = combine(statistics, shares)[order]
    np.testing.assert_allclose(combine(statistics[:, order], shares), expected)
