"""`estimate(log=True)`: against the chain rule, finite differences and coverage."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lpdr_fast as lp

POINTS = np.array([[-0.5, 0.2], [0.3, -0.4], [0.8, 0.6]])


@pytest.fixture(scope="module")
def samples():
    x, y = np.random.default_rng(0).normal(size=(2, 3000, 2))
    return x @ [[0.8, 0.3], [0, 0.8]] + 0.3, y


@pytest.fixture(scope="module", params=[{}, {"bandwidth": 1.0, "degree": 2}], ids=str)
def model(request, samples):
    return lp.fit(*samples, **request.param)


def test_log_r_and_its_robust_intervals_are_the_logarithms_of_r_and_its_own(model):
    plain, found = model.estimate(POINTS), model.estimate(POINTS, log=True)
    assert_allclose(np.exp([found.value, found.raw]), [plain.value, plain.raw])
    assert_allclose(found.standard_error, plain.standard_error / plain.value)
    for band in False, True:
        ends = [own.confidence_interval(simultaneous=band) for own in (found, plain)]
        assert_allclose(np.exp(ends[0]), ends[1])
    conventional = found.confidence_interval(method="conventional")
    assert_allclose(conventional, found.value + np.outer([-1.96, 1.96], found.standard_error), 1e-3)
    assert_array_equal(found.to_frame()["value"], found.value)
    assert "log=True" in repr(found)
    assert "log r" in found._repr_html_()


def test_a_mixed_derivative_and_its_error_follow_the_chain_rule(samples):
    model = lp.fit(*samples, bandwidth=1.0, degree=2)
    joint = model.derivatives(POINTS, 2)
    at = [joint.multi_indices.index(own) for own in [(0, 0), (1, 0), (0, 1), (1, 1)]]
    r, a, b, ab = joint.value[:, at].T
    gradient = np.array([2 * a * b / r**3 - ab / r**2, -b / r**2, -a / r**2, 1 / r])
    variance = np.einsum("ip,pij,jp->p", gradient, joint.covariance[:, at][:, :, at], gradient)
    found = model.estimate(POINTS, derivative=(1, 1), log=True)
    assert_allclose(found.value, ab / r - a * b / r**2)
    assert_allclose(found.standard_error, np.sqrt(variance))


def test_an_automatic_slope_and_its_error_follow_the_chain_rule():
    rng = np.random.default_rng(1)
    model = lp.fit(rng.beta(2, 2, 4000) + rng.integers(2, size=4000), 2 * rng.random(4000))
    joint, found = (
        model.derivatives([0.3, 1.4], 1),
        model.estimate([0.3, 1.4], derivative=1, log=True),
    )
    r, slope = joint.value.T
    gradient = np.array([-slope / r**2, 1 / r])
    variance = np.einsum("ip,pij,jp->p", gradient, joint.covariance, gradient)
    assert_allclose([found.value, found.standard_error**2], [slope / r, variance])


def test_derivatives_match_finite_differences(samples):
    """Under a window that holds everything, the local polynomial is one global polynomial."""
    model = lp.fit(*samples, start="quadratic", bandwidth=1e6, degree=2)
    step = np.array([1e-3, 0])
    below, here, above = (np.log(model.predict(POINTS + k * step)) for k in (-1, 0, 1))
    first, second = (model.estimate(POINTS, derivative=(k, 0), log=True).value for k in (1, 2))
    assert_allclose(first, (above - below) / 2e-3, atol=1e-5)
    assert_allclose(second, (above - 2 * here + below) / 1e-6, atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"bandwidth": 0.8, "degree": 1}], ids=str)
def test_many_fits_agree_with_one_and_cover(options):
    x, y = np.random.default_rng(2).normal(size=(2, 200, 500, 1))
    fits, z = lp.fit_many(x + 0.5, y, **options), np.array([-0.5, 0.25, 1.0])
    for derivative, truth in (None, 0.5 * z - 0.125), (1, 0.5):
        found, one = (own.estimate(z, derivative=derivative, log=True) for own in (fits, fits[3]))
        assert_allclose(found.value[3], one.value, 1e-6)
        assert_allclose(found.standard_error[3], one.standard_error, 1e-6)
        low, high = found.confidence_interval()
        assert_allclose([low[3], high[3]], one.confidence_interval(), 1e-6)
        # The Monte Carlo error of a share of 0.95 is 0.015.
        assert ((low <= truth) & (truth <= high)).mean(0).min() > 0.9
        if options:  # The standard deviation of 200 values has a relative error of 0.05.
            assert_allclose(found.standard_error.mean(0), found.value.std(0), 0.2)


def test_a_band_of_the_slope_has_the_correlations_of_the_log_scale(samples):
    """Where log r is nearly a plane its slope is one number, so its band is its interval."""
    model = lp.fit(*samples, start="linear", bandwidth=1e6, degree=1)
    found = model.estimate(3 * np.vstack([POINTS, -POINTS]), derivative=(1, 0), log=True)
    high = found.confidence_interval(method="conventional", simultaneous=True).high
    # A quantile of 600 draws has an error of 0.08. The slopes of r itself need more than 2.3.
    assert_allclose((high - found.value) / found.standard_error, 1.96, atol=0.25)


@pytest.mark.filterwarnings("error")
def test_where_r_is_zero_or_unknown():
    rng = np.random.default_rng(3)
    model = lp.fit(rng.random(500) / 2, rng.random(500), bandwidth=0.15, degree=1)
    found, slope = (model.estimate([0.2, 0.9, 3], derivative=k, log=True) for k in (0, 1))
    assert_array_equal(
        [found.value[1:], found.standard_error[1:]], [[-np.inf, np.nan], [np.inf, np.nan]]
    )
    for method in "robust", "conventional":
        low, high = found.confidence_interval(method=method)
        assert low[1] == -np.inf < high[1] < 0
    assert np.isnan([slope.value[1:], slope.standard_error[1:]]).all()
    assert np.isfinite(slope.confidence_interval(simultaneous=True).low).tolist() == [1, 0, 0]
    assert found.status.tolist() == slope.status.tolist() == ["ok", "clipped", "no_data"]
    ax = model.estimate(np.linspace(0, 1, 30), log=True).plot()
    assert ax.get_ylabel() == "log density ratio"
    # The band continues to the end of the grid.
    assert ax.collections[0].get_paths()[0].vertices[:, 0].max() == 1
    plt.close(ax.figure)
