"""The blend stays near the exact fit, is continuous, and treats each point by itself."""

import numpy as np
import pytest
from cases import base, rms, wave
from numpy.testing import assert_allclose, assert_array_equal

import lpdr_fast as lp

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

CASES = {
    "wave": (lambda: wave(60_000), {}),
    "saddle": (lambda: wave(30_000, axes=2), {}),
    "small": (lambda: wave(1000, axes=2), {}),
    "tails": (lambda: base(30_000), {"start": None}),
    "given": (lambda: wave(20_000, axes=3), {"degree": 1, "bandwidth": 0.3}),
    "flat": (lambda: wave(20_000), {"degree": 0, "bandwidth": 0.05, "kernel": "triangular"}),
    "start": (lambda: base(20_000), {"degree": 2, "bandwidth": 1.5, "start": "linear"}),
}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    make, options = CASES[request.param]
    x, y = make()
    return y, *(lp.fit(x, y, method=method, **options) for method in ("blended", "exact"))


def test_the_gap_to_the_exact_fit_is_under_a_quarter_of_a_standard_error(case):
    y, blended, exact = case
    near, truth = blended.estimate(y[:600]), exact.estimate(y[:600])
    usable = truth.standard_error > 0
    assert usable.mean() > 0.99
    assert rms(((near.value - truth.value) / truth.standard_error)[usable]) < 0.25
    assert blended.summary().blend_gap < 0.25
    assert rms(np.log(near.standard_error / truth.standard_error)[usable]) < 0.2


def test_slopes_stay_near_the_exact_ones(case):
    y, blended, exact = case
    order = min(exact.degree, 1)
    near, truth = blended.derivatives(y[:300], order), exact.derivatives(y[:300], order)
    usable = truth.standard_error > 0
    assert rms((near.value - truth.value)[usable] / truth.standard_error[usable]) < 0.75


@pytest.mark.parametrize(("axes", "degree"), [(1, 6), (2, 3), (3, 2)])
def test_the_value_has_one_error_with_derivatives_or_without(axes, degree):
    """Without derivatives, the variance is blended as one polynomial, not as a matrix."""
    x, y = wave(3000, axes=axes)
    model = lp.fit(x, y, degree=degree, bandwidth=0.5, method="blended")
    together = model.derivatives(y[:300], 1).standard_error[:, 0]
    assert_allclose(model.estimate(y[:300]).standard_error, together, rtol=1e-6)


def test_a_wild_point_leaves_its_neighbours_alone(case):
    y, blended, _ = case
    assert_array_equal(
        blended.predict(np.vstack([y[:5], y[:1] + 1e149]))[:5], blended.predict(y[:5])
    )
    assert blended.predict(y[:0]).shape == (0,)


def test_predictions_are_continuous(case):
    """Halving the steepest step again and again leaves a jump standing, and nothing else."""
    y, blended, _ = case
    start, end = np.quantile(y, [0.01, 0.99], axis=0)
    for _ in range(4):
        line = np.linspace(start, end, 2001)
        values = blended.predict(line)
        steepest = np.abs(np.diff(values, 2)).argmax()
        start, end = line[steepest], line[steepest + 2]
    assert np.ptp(values) < 1e-6


def test_batching_changes_no_bit(case):
    y, blended, _ = case
    whole, order = blended.estimate(y[:1000]), np.random.default_rng(0).permutation(1000)
    assert_array_equal(blended.weights()[:1000], whole.value)
    for chunk in np.split(order, [1, 2, 9, 400]):
        part = blended.estimate(y[chunk])
        assert_array_equal(part.value, whole.value[chunk])
        assert_allclose(part.standard_error, whole.standard_error[chunk], rtol=1e-12)


def test_a_far_point_is_marked_and_not_wild(case):
    y, blended, _ = case
    estimate = blended.estimate(y.max(0, keepdims=True) + 50)
    assert estimate.status[0] in ("extrapolated", "no_data")
    assert not estimate.value[0] > 10 * blended.weights().max()


def test_large_samples_are_blended_and_small_ones_are_not():
    assert lp.fit(*wave(100_000)).method == "blended"
    assert lp.fit(*wave(500)).method == "exact"


@pytest.mark.filterwarnings("ignore::lpdr_fast.OverlapWarning")
def test_a_place_with_only_numerator_rows_has_no_data():
    x, y = np.linspace(0, 2, 400), np.linspace(0, 1, 400)
    estimate = lp.fit(x, y, degree=1, bandwidth=0.2, method="blended").estimate([0.5, 1.6])
    assert estimate.status.tolist() == ["ok", "no_data"]
    assert_allclose(estimate.value, [0.5, np.nan], rtol=0.02)
