"""Checks the fit at a given degree and bandwidth against the dense oracle."""

import numpy as np
import oracle
import pytest
from cases import base, base_ratio, wave
from numpy.testing import assert_allclose, assert_array_equal

import lpdr_fast as lp

VALUE_TOLERANCE, ERROR_TOLERANCE = 1e-8, 1e-6


def assert_matches_oracle(x, y, points, *, order=None, checked=12, least_ok=0.75, **options):
    """Asks for all the points at once, and checks a few that are spread among them."""
    model = lp.fit(x, y, **options)
    order = options["degree"] if order is None else order
    estimate, joint = model.estimate(points), model.derivatives(points, order)
    assert_array_equal(model.predict(points), estimate.value)
    some = np.unique(np.linspace(0, len(points) - 1, checked).astype(int))
    truth = oracle.estimate(x, y, points[some], **options)
    assert_array_equal(estimate.n_numerator[some], truth.n_numerator)
    assert_array_equal(estimate.n_denominator[some], truth.n_denominator)

    terms = len(joint.multi_indices)
    assert list(joint.multi_indices) == truth.multi_indices[:terms]
    value, error = truth.value[:, :terms], truth.standard_error[:, :terms]
    # A value that happens to lie near zero is judged against its standard error.
    size = np.maximum(np.abs(value), error)
    assert (np.abs(estimate.raw[some] - value[:, 0]) / size[:, 0]).max() < VALUE_TOLERANCE

    ok = estimate.status[some] == "ok"
    assert ok.mean() >= least_ok
    some, value, error, size = some[ok], value[ok], error[ok], size[ok]
    assert_allclose(estimate.value[some], value[:, 0], rtol=VALUE_TOLERANCE)
    assert_allclose(estimate.standard_error[some], error[:, 0], rtol=ERROR_TOLERANCE)
    assert (np.abs(joint.value[some] - value) / size).max() < VALUE_TOLERANCE
    gap = joint.covariance[some] - truth.covariance[ok, :terms, :terms]
    assert np.abs(gap / error[:, None] / error[:, :, None]).max() < 2 * ERROR_TOLERANCE


def inner_points(count, axes, margin=0.2):
    return np.random.default_rng(1).uniform(margin, 1 - margin, (count, axes))


@pytest.mark.parametrize("rows", [600, 6000])
@pytest.mark.parametrize("kernel", oracle.KERNELS)
@pytest.mark.parametrize(("axes", "degree"), [(1, 0), (1, 3), (2, 1), (2, 2), (3, 1)])
def test_every_kernel(axes, degree, kernel, rows):
    x, y = wave(rows, rows + 131, axes=axes)
    assert_matches_oracle(x, y, y[:500], degree=degree, bandwidth=0.4, kernel=kernel)


@pytest.mark.parametrize(
    ("axes", "degree", "bandwidth", "rows"),
    [(1, 7, 0.2, 20_000), (2, 5, 0.3, 20_000), (3, 3, 0.5, 8000), (5, 4, 0.9, 5000),
     (12, 2, 1.6, 3000)],
)  # fmt: skip
def test_high_degrees(axes, degree, bandwidth, rows):
    x, y = wave(rows, axes=axes)
    points = inner_points(200 if axes < 3 else 4, axes, 0.3)
    assert_matches_oracle(x, y, points, checked=4, degree=degree, bandwidth=bandwidth)


@pytest.mark.parametrize(("axes", "degree"), [(1, 1), (1, 3), (1, 5), (1, 7), (2, 2), (2, 4)])
def test_edges_and_corners(axes, degree):
    x, y = wave(30_000, axes=axes)
    points = np.array([[0, 0], [1, 1], [0, 0.5], [0.01, 1], [0.97, 0.02]])[:, :axes]
    # A one-sided S of degree 7 is so ill-conditioned that slopes keep only seven digits.
    order = 0 if degree == 7 else 1
    assert_matches_oracle(x, y, points, order=order, least_ok=0.6, degree=degree, bandwidth=0.35)


@pytest.mark.parametrize("queries", [1, 7, 33, 20_000])
@pytest.mark.parametrize(("axes", "bandwidth"), [(1, 0.1), (2, 0.15)])
def test_sparse_and_dense_queries(axes, bandwidth, queries):
    x, y = wave(30_000, 20_000, axes=axes)
    assert_matches_oracle(x, y, y[:queries], order=1, degree=2, bandwidth=bandwidth)


@pytest.mark.parametrize("offset", [0, 1e6])
@pytest.mark.parametrize(("degree", "kernel"), [(2, "epanechnikov"), (4, "triweight")])
def test_a_tiny_window_far_from_the_origin(degree, kernel, offset):
    x, y = (rows + offset for rows in wave(150_000))
    assert_matches_oracle(x, y, y[:5000], degree=degree, bandwidth=0.002, kernel=kernel)


def test_an_offset_in_two_dimensions():
    x, y = (rows + np.array([1e6, -1e6]) for rows in wave(10_000, axes=2))
    assert_matches_oracle(x, y, y[:3000], degree=2, bandwidth=0.2)


@pytest.mark.parametrize("bandwidth", [3.0, 100.0])
def test_a_window_far_wider_than_the_data(bandwidth):
    x, y = wave(4000, axes=2)
    assert_matches_oracle(x, y, y[:300], degree=3, bandwidth=bandwidth)


@pytest.mark.parametrize("kernel", ["epanechnikov", "triangular"])
def test_a_bandwidth_for_each_axis(kernel):
    units = np.array([1e-4, 1, 1e5])
    x, y = (rows * units for rows in wave(5000, axes=3))
    bandwidth = units * [0.25, 0.5, 2]
    assert_matches_oracle(x, y, y[:800], degree=2, bandwidth=bandwidth, kernel=kernel)


def test_an_infinite_bandwidth_ignores_its_axis():
    x, y = wave(2000, axes=2)
    estimate = lp.fit(x, y, degree=2, bandwidth=[np.inf, 0.3]).estimate(y[:9])
    truth = oracle.estimate(x[:, 1], y[:, 1], y[:9, 1], degree=2, bandwidth=0.3)
    assert_allclose(estimate.value, truth.value[:, 0], rtol=VALUE_TOLERANCE)
    assert_allclose(estimate.standard_error, truth.standard_error[:, 0], rtol=ERROR_TOLERANCE)


@pytest.mark.parametrize("rows", [700, 7000])
@pytest.mark.parametrize("kernel", ["biweight", "triangular"])
@pytest.mark.parametrize("sides", ["numerator", "denominator", "numerator denominator"])
def test_row_weights(sides, kernel, rows):
    x, y = wave(rows, axes=2)
    rng = np.random.default_rng(2)
    weights = {
        f"{side}_weights": 40 * rng.exponential(size=rows) * (rng.random(rows) > 0.1)
        for side in sides.split()
    }
    points = inner_points(400, 2)
    assert_matches_oracle(x, y, points, degree=2, bandwidth=0.4, kernel=kernel, **weights)


@pytest.mark.parametrize("degree", [1, 2, 4])
def test_thin_tails(degree):
    x, y = base(20_000, axes=1)
    points = np.linspace(-2.5, 2.5, 500)[:, None]
    assert_matches_oracle(x, y, points, degree=degree, bandwidth=1.0)


def test_clusters_of_very_unequal_density():
    rng = np.random.default_rng(3)
    x, y = (np.r_[rng.normal(0.5, 0.004, (5000, 2)), rng.random((3000, 2))] for _ in range(2))
    assert_matches_oracle(x, y, y[::10], degree=2, bandwidth=0.3)


@pytest.mark.parametrize("kernel", ["epanechnikov", "biweight", "triweight"])
def test_a_heavy_row_just_outside_leaves_no_trace(kernel):
    """Leaves at the rim are taken whole and then corrected, but not where that would cancel."""
    x, y = wave(20_000, axes=2)
    x[0], weights = (0.5, 0.82), np.r_[1e13, np.ones(len(x) - 1)]
    points = 0.5 + 0.02 * (2 * inner_points(300, 2, 0) - 1)
    points = points[np.hypot(*(points - x[0]).T) > 0.31]
    options = {"degree": 1, "bandwidth": 0.31, "kernel": kernel, "numerator_weights": weights}
    truth = oracle.estimate(x, y, points[::20], **options).value[:, 0]
    assert_allclose(lp.fit(x, y, **options).estimate(points).raw[::20], truth, VALUE_TOLERANCE)


def test_windows_that_just_miss_the_numerator_give_exactly_zero():
    rng = np.random.default_rng(7)
    x, y = rng.random((20_000, 2)) * [0.3, 1], rng.random((20_000, 2))
    values = lp.fit(x, y, degree=0, bandwidth=0.2).predict(y)
    assert (values[y[:, 0] > 0.5] == 0).all()
    assert (values[y[:, 0] < 0.48] > 0).all()


def test_a_tight_cluster_keeps_its_digits_beside_rows_at_the_rim():
    rng = np.random.default_rng(8)
    x, y = (np.r_[rng.normal(0, 0.002, 5000), rng.uniform(1, 1.1, 3000)][:, None] for _ in range(2))
    assert_matches_oracle(x, y, y[:5000], order=0, degree=2, bandwidth=1.0)


def test_rows_on_the_rim_are_outside():
    rng = np.random.default_rng(4)
    x, y = rng.integers(0, 12, (2, 4000, 2)).astype(float)
    assert_matches_oracle(x, y, y[:600], degree=1, bandwidth=4.0)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("n", "m"), [(800, 500), (3000, 9000)])
def test_a_given_start(n, m, weighted):
    x, y = base(n, m)
    weights = np.random.default_rng(5).uniform(0.2, 3, m) if weighted else None
    points = 2 * inner_points(100, 2, 0) - 1
    options = {"degree": 2, "bandwidth": 1.2, "denominator_weights": weights}
    assert_matches_oracle(x, y, points, order=0, start=base_ratio, **options)


def test_derivatives_under_a_start_follow_the_product_rule():
    x, y = base(3000)
    points, options = 2 * inner_points(6, 2, 0) - 1, {"degree": 2, "bandwidth": 1.5}
    joint = lp.fit(x, y, start=base_ratio, **options).derivatives(points, 2)
    local = oracle.estimate(x, y, points, start=base_ratio, **options)
    rule = np.eye(6)  # The terms are 1, a, b, aa, ab and bb. The start's log has slope 1/2 along a.
    rule[1, 0], rule[3, 0], rule[3, 1], rule[4, 2] = 0.5, 0.25, 1, 0.5
    assert_allclose(joint.value, local.value @ rule.T, atol=1e-5)
    assert_allclose(joint.covariance, rule @ local.covariance @ rule.T, atol=1e-7)


def test_one_derivative_at_a_time():
    x, y = wave(3000, axes=2)
    points, options = inner_points(5, 2), {"degree": 3, "bandwidth": [0.3, 0.45]}
    model, truth = lp.fit(x, y, **options), oracle.estimate(x, y, points, **options)
    for term, index in enumerate(truth.multi_indices):
        estimate = model.estimate(points, derivative=index)
        assert_allclose(estimate.value, truth.value[:, term], rtol=VALUE_TOLERANCE)
        assert_allclose(estimate.raw, truth.value[:, term], rtol=VALUE_TOLERANCE)
        error = truth.standard_error[:, term]
        assert_allclose(estimate.standard_error, error, rtol=ERROR_TOLERANCE)


@pytest.mark.parametrize(
    ("axes", "kernel", "roughness"),
    [(1, "epanechnikov", 3 / 5), (1, "biweight", 5 / 7), (1, "triweight", 350 / 429),
     (1, "triangular", 2 / 3), (2, "epanechnikov", 4 / (3 * np.pi))],
)  # fmt: skip
def test_the_variance_tends_to_its_limit(axes, kernel, roughness):
    """The limit is (r / g)(1/n + r/m) R / h^d, with r = 2 and g = 1/2."""
    n, m, h = 100_000, 150_000, 0.002 if axes == 1 else 0.03
    rng = np.random.default_rng(6)
    x, y = rng.random((n, axes)), rng.random((m, axes))
    y[:, 0] *= 2
    model = lp.fit(x, y, degree=1, bandwidth=h, kernel=kernel)
    variance = model.estimate(inner_points(1000, axes, 0.05)).standard_error ** 2
    # Each window's variance is off by about 30%, and over 200 windows are independent.
    assert variance.mean() == pytest.approx(4 * (1 / n + 2 / m) * roughness / h**axes, rel=0.08)
