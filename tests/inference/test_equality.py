"""The permutation test of f = g."""

import numpy as np
import pytest
from cases import base, wave
from scipy.stats import binom

import lpdr_fast as lp

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

NULLS = {
    "normal": lambda rng, rows: rng.normal(size=(rows, 2)),
    "tied": lambda rng, rows: rng.integers(0, 4, (rows, 2)),
    "heavy": lambda rng, rows: rng.standard_cauchy(rows),
    "wide": lambda rng, rows: rng.normal(size=(rows, 8)),
}


@pytest.mark.parametrize("name", NULLS)
def test_p_values_are_uniform_under_the_null(name):
    rng, draw, count = np.random.default_rng(0), NULLS[name], 150
    pvalues = np.array(
        [
            lp.equality_test(draw(rng, 30), draw(rng, 70), permutations=39, rng=seed).pvalue
            for seed in range(count)
        ]
    )
    for level in 0.05, 0.5:
        least, most = binom.interval(0.999, count, level)
        assert least <= (pvalues <= level).sum() <= most


@pytest.mark.parametrize(
    "samples",
    [
        base(300),
        base(500, axes=12),
        wave(1500, axes=2),
        base(30_000, 100),
        np.random.default_rng(0).normal(size=(2, 300)) * [[1], [1.5]],
        ({"kind": ["a"] * 70 + ["b"] * 30}, {"kind": ["a"] * 30 + ["b"] * 70}),
    ],
    ids=["shift", "wide", "saddle", "uneven", "spread", "categories"],
)
def test_clear_differences_are_found(samples):
    assert lp.equality_test(*samples, permutations=199).pvalue <= 0.02


@pytest.mark.parametrize(
    "options", [{}, {"bandwidth": 0.5}, {"degree": 2}, {"kernel": "triangular"}], ids=str
)
def test_disjoint_samples_get_the_least_p_value(options):
    x, y = base(100)
    assert lp.equality_test(x + 20, y, permutations=99, **options).pvalue == 0.01


@pytest.mark.parametrize(("rows", "columns"), [(200, 6), (5000, 6), (400, 300)])
def test_a_correlation_is_seen_at_any_size(rows, columns):
    x, y = np.random.default_rng(0).normal(size=(2, rows, columns))
    x[:, 1] = 0.9 * x[:, 0] + 0.436 * x[:, 1]
    assert lp.equality_test(x, y, permutations=199).pvalue < 0.01


def test_a_change_between_two_nearly_equal_columns_is_seen():
    rng = np.random.default_rng(0)
    start, wait = rng.uniform(0, 1000, (2, 300)), rng.exponential([[2], [1]], (2, 300))
    assert lp.equality_test(*np.dstack([start, start + wait]), permutations=199).pvalue < 0.01


def test_two_changed_columns_of_twenty_are_found():
    found = 0
    for rng in map(np.random.default_rng, range(10)):
        x, y = rng.normal(size=(400, 20)), rng.normal(size=(4000, 20))
        x[:, 3] += 0.25  # Each change is nearly five standard errors.
        x[:, 11] *= 1.2
        found += lp.equality_test(x, y, permutations=99).pvalue <= 0.05
    assert found >= 9


def test_permutations_beyond_one_batch_are_counted():
    x, y = base(20)
    assert lp.equality_test(x + 20, y, permutations=4999).pvalue == 1 / 5000


def test_identical_samples_are_not_rejected():
    x, _ = base(100)
    assert lp.equality_test(x, x, permutations=99).pvalue > 0.5
    assert lp.equality_test(np.ones(10), np.ones(20)).pvalue == 1


def test_the_result_depends_on_the_seed_and_not_on_workers_or_units():
    x, y = np.random.default_rng(1).normal(size=(2, 200, 2))
    result = lp.equality_test(x, y, workers=1)
    assert lp.equality_test(x, y, workers=2) == result
    assert lp.equality_test(x * [1024, 1], y * [1024, 1]).pvalue == result.pvalue
    assert lp.equality_test(x, y, rng=1).statistic != result.statistic


@pytest.mark.parametrize("permutations", [0, -1, 9.5])
def test_a_bad_number_of_permutations_is_refused(permutations):
    with pytest.raises(ValueError, match="permutations"):
        lp.equality_test(*base(50), permutations=permutations)
