"""`raw` is the plain polynomial, `value` has safeguards, and `status` says why they differ."""

import numpy as np
import oracle
import pytest
from cases import base, wave
from numpy.testing import assert_allclose, assert_array_equal

import lpdr_fast as lp

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_an_empty_window_is_nan_and_never_a_silent_one():
    model = lp.fit(*wave(300), degree=1, bandwidth=0.2)
    estimate = model.estimate([0.5, 3.0])
    assert estimate.status.tolist() == ["ok", "no_data"]
    assert (estimate.raw[1], estimate.n_denominator[1]) == (1, 0)
    intervals = [estimate.confidence_interval(method=m) for m in ("robust", "conventional")]
    slope = model.estimate([0.5, 3.0], derivative=1).value
    for field in estimate.value, estimate.standard_error, slope, *intervals[0], *intervals[1]:
        assert np.isnan(field).tolist() == [False, True]


def test_a_negative_estimate_is_clipped():
    rng = np.random.default_rng(0)
    x, y, points = rng.normal(0, 0.3, 2000), rng.normal(0, 1, 2000), np.linspace(-1.5, 1.5, 61)
    estimate = lp.fit(x, y, degree=2, bandwidth=1.0).estimate(points)
    truth = oracle.estimate(x, y, points, degree=2, bandwidth=1.0).value[:, 0]
    assert (truth < 0).sum() > 5
    assert_allclose(estimate.raw, truth, rtol=1e-8)
    assert_allclose(estimate.value, np.maximum(truth, 0), rtol=1e-8)
    assert_array_equal(estimate.status, np.where(truth < 0, "clipped", "ok"))


def test_a_singular_window_falls_back_on_a_lower_degree():
    x, y = np.repeat([0.0, 1.0], [30, 70]), np.repeat([0.0, 1.0], [60, 40])
    model = lp.fit(x, y, degree=3, bandwidth=2.0)
    estimate = model.estimate([0.0, 1.0])
    assert estimate.status.tolist() == ["reduced", "reduced"]
    assert_array_equal(estimate.raw, 1)
    assert_allclose(estimate.value, [30 / 60, 70 / 40])
    assert np.isnan(model.estimate([0.0, 1.0], derivative=2).value).all()


def test_a_nearly_singular_window_does_not_blow_up():
    x = np.linspace(-1, 1, 50)
    y = np.r_[0.5, 0.501, 0.503, np.linspace(-3, -1.01, 25), np.linspace(1.01, 3, 22)]
    estimate = lp.fit(x, y, degree=2, bandwidth=1.0).estimate([0.0])
    flat = oracle.estimate(x, y, [0.0], degree=0, bandwidth=1.0).value[0, 0]
    assert abs(oracle.estimate(x, y, [0.0], degree=2, bandwidth=1.0).value[0, 0]) > 1e6
    assert estimate.status[0] == "reduced"
    assert estimate.value[0] == pytest.approx(flat)


def test_a_row_at_the_very_rim_does_not_blow_up():
    x, y = np.linspace(-1, 1, 50), np.r_[1 - 1e-9, np.linspace(-3, -1, 25), np.linspace(1, 3, 24)]
    with pytest.warns(lp.OverlapWarning):
        estimate = lp.fit(x, y, degree=0, bandwidth=1.0).estimate([0.0])
    assert estimate.status[0] == "extrapolated"
    assert estimate.raw[0] > 1e9
    assert 0 <= estimate.value[0] < 1000


@pytest.mark.parametrize(("axes", "degree", "bandwidth"), [(1, 1, 0.5), (2, 2, [0.9, 1.4]),
                                                           (1, 2, 15.0)])  # fmt: skip
def test_trimming_is_by_the_least_eigenvalue(axes, degree, bandwidth):
    x, y = base(3000, axes=axes)
    points, options = y[:80], {"degree": degree, "bandwidth": bandwidth}
    truth = oracle.estimate(x, y, points, **options)
    trim = float(np.median(truth.least_eigenvalue))
    trimmed = truth.least_eigenvalue < trim
    estimate = lp.fit(x, y, trim=trim, **options).estimate(points)
    assert_array_equal(estimate.status == "trimmed", trimmed)
    assert_allclose(estimate.raw, np.where(trimmed, 1, truth.value[:, 0]), rtol=1e-8)
    assert_allclose(estimate.value[~trimmed], truth.value[~trimmed, 0], rtol=1e-8)
    assert (estimate.value[trimmed] != 1).all()


def test_a_trim_above_every_eigenvalue_gives_neither_a_silent_one_nor_a_silent_zero():
    estimate = lp.fit(*wave(500), degree=1, bandwidth=0.2, trim=1e6).estimate([0.25, 0.75])
    assert estimate.status.tolist() == ["trimmed", "trimmed"]
    assert_array_equal(estimate.raw, 1)
    assert not np.isin(estimate.value, [0, 1]).any()


@pytest.mark.parametrize("method", ["robust", "conventional"])
def test_a_window_with_no_numerator_rows_still_has_an_interval(method):
    rng = np.random.default_rng(1)
    model = lp.fit(rng.random(500), 2 * rng.random(500), degree=1, bandwidth=0.2)
    estimate = model.estimate([1.6])
    assert (estimate.n_numerator[0], estimate.value[0]) == (0, 0)
    low, high = estimate.confidence_interval(method=method)
    # About 100 denominator rows are there, so a Poisson bound is near 4 in 100.
    assert low[0] == 0
    assert 0.01 < high[0] < 0.3


def test_a_tuned_fit_marks_points_beyond_the_denominator():
    estimate = lp.fit(*base()).estimate([[0, 0], [9, 0], [0, -9], [1e100, 1e100]])
    assert estimate.status.tolist() == ["ok"] + 3 * ["extrapolated"]
    assert np.isfinite([estimate.value, estimate.standard_error]).all()


def test_a_hard_edge_is_not_extrapolation():
    assert lp.fit(*wave(2000)).estimate([0.0, 1.0]).status.tolist() == ["ok", "ok"]
