"""Intervals and bands: their form, and their coverage over seeded replicates."""

import numpy as np
import pytest
from cases import base, base_ratio, wave, wave_ratio
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

import lpdr_fast as lp


def covers(interval, truth):
    return (interval.low <= truth) & (truth <= interval.high)


def assert_mean_within(draws, least, most):
    """Allows three Monte Carlo standard errors on each side."""
    slack = 3 * np.std(draws, ddof=1) / np.sqrt(len(draws))
    assert least - slack <= np.mean(draws) <= most + slack


@pytest.mark.parametrize("level", [0.5, 0.95])
@pytest.mark.parametrize("derivative", [0, 1])
def test_the_conventional_interval_is_studentised(derivative, level):
    model = lp.fit(*wave(2000), degree=1, bandwidth=0.2)
    estimate = model.estimate([0, 0.3, 0.7], derivative=derivative)
    half = norm.ppf(0.5 + level / 2) * estimate.standard_error
    expected = estimate.value - half, estimate.value + half
    assert_allclose(estimate.confidence_interval(level, method="conventional"), expected)


def test_standard_errors_match_the_spread_over_replicates():
    joints = [
        lp.fit(*wave(1200, 600, seed=seed), degree=1, bandwidth=0.2).derivatives([0, 0.5], 1)
        for seed in range(400)
    ]
    spread = np.std([joint.value for joint in joints], axis=0)
    claimed = np.sqrt(np.mean([joint.standard_error**2 for joint in joints], axis=0))
    assert_allclose(claimed, spread, rtol=4 / np.sqrt(2 * 400))


def test_the_robust_interval_survives_a_bias_that_breaks_the_conventional_one():
    points, hits = np.array([[0.25], [0.75]]), []
    for seed in range(100):
        estimate = lp.fit(*wave(5000, seed=seed), degree=1, bandwidth=0.25).estimate(points)
        intervals = (estimate.confidence_interval(method=m) for m in ("robust", "conventional"))
        hits.append([covers(interval, wave_ratio(points)).mean() for interval in intervals])
    robust, conventional = np.transpose(hits)
    assert_mean_within(robust, 0.95, 0.95)
    assert conventional.mean() < 0.5


PROBLEMS = {
    "wave": (lambda seed: wave(2000, seed=seed), wave_ratio),
    "saddle": (lambda seed: wave(2000, axes=2, seed=seed), wave_ratio),
    "shift": (lambda seed: base(2000, seed=seed), base_ratio),
    "uneven": (lambda seed: base(2000, 400, axes=1, seed=seed), base_ratio),
    "equal": (lambda seed: np.random.default_rng(seed).random((2, 1000, 2)), lambda z: 1),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_default_intervals_and_bands_cover(name):
    (draw, ratio), pointwise, whole = PROBLEMS[name], [], []
    points = draw(1000)[1][:24]
    for seed in range(40):
        estimate = lp.fit(*draw(seed)).estimate(points)
        pointwise.append(covers(estimate.confidence_interval(), ratio(points)).mean())
        whole.append(covers(estimate.confidence_interval(simultaneous=True), ratio(points)).all())
    # Where the start is right, the value has less noise than the local fit behind its interval.
    assert_mean_within(pointwise, 0.92, 0.98 if name in ("wave", "saddle") else 1)
    assert np.mean(whole) >= 0.92 - 3 * np.sqrt(0.92 * 0.08 / 40)


def test_default_intervals_cover_at_the_boundary_and_for_a_slope():
    edges, slopes, inner = [], [], np.linspace(0.1, 0.9, 9)
    for seed in range(60):
        model = lp.fit(*wave(2000, seed=seed))
        edges.append(covers(model.estimate([0, 1]).confidence_interval(), 1).mean())
        interval = model.estimate(inner, derivative=1).confidence_interval()
        slopes.append(covers(interval, 1.2 * np.pi * np.cos(2 * np.pi * inner)).mean())
    assert_mean_within(edges, 0.9, 1)
    assert_mean_within(slopes, 0.9, 0.99)


def band_multiplier(estimate, **options):
    low, high = estimate.confidence_interval(method="conventional", simultaneous=True, **options)
    return (high - low) / 2 / estimate.standard_error


@pytest.mark.parametrize("method", ["exact", "blended"])
def test_a_band_is_as_wide_as_the_dependence_between_points_needs(method):
    model = lp.fit(*wave(20_000), degree=1, bandwidth=0.04, method=method)
    together = band_multiplier(model.estimate(np.full(10, 0.5)))
    apart = band_multiplier(model.estimate(np.linspace(0.05, 0.95, 10)))
    assert_allclose(together, norm.ppf(0.975), atol=0.2)
    assert_allclose(apart, norm.ppf(0.5 + 0.95**0.1 / 2), atol=0.2)


def test_a_band_matches_the_greatest_deviation_over_replicates():
    points = np.linspace(0, 1, 60)
    estimates = [
        lp.fit(*wave(4000, seed=seed), degree=1, bandwidth=0.25).estimate(points)
        for seed in range(300)
    ]
    values = np.array([estimate.value for estimate in estimates])
    greatest = np.abs((values - values.mean(0)) / values.std(0)).max(1)
    multiplier = band_multiplier(estimates[0], confidence_level=0.8)[0]
    assert_mean_within(greatest < multiplier, 0.8, 0.8)


def test_a_band_is_seeded_and_holds_the_pointwise_intervals():
    estimate = lp.fit(*wave(2000)).estimate(np.linspace(0, 1, 50))
    band, pointwise = (estimate.confidence_interval(simultaneous=s) for s in (True, False))
    assert (band.low < pointwise.low).all()
    assert (band.high > pointwise.high).all()
    assert_array_equal(estimate.confidence_interval(simultaneous=True), band)
    assert (estimate.confidence_interval(simultaneous=True, rng=1).high != band.high).any()


def test_the_default_band_is_neither_too_narrow_nor_too_wide():
    """The level is 50%, since at 95% a band that is far too wide would pass."""
    points, held = np.linspace(0.02, 0.98, 25)[:, None], []
    for seed in range(120):
        estimate = lp.fit(*wave(2000, seed=seed), degree=1, bandwidth=0.12).estimate(points)
        held.append(
            covers(estimate.confidence_interval(0.5, simultaneous=True), wave_ratio(points)).all()
        )
    assert_mean_within(held, 0.5, 0.5)


def test_the_tuned_band_is_as_wide_as_its_points_dependence_needs():
    """About a line, the rougher fit is mostly a parabola, or else a cubic.

    Scheffe's bounds for their two and three free coefficients are 2.45 and 2.80, where 200
    independent points would need 3.66.
    """
    estimate = lp.fit(*base(3000, axes=1)).estimate(np.linspace(-2, 2, 200))
    assert_allclose(band_multiplier(estimate), (2.45 + 2.8) / 2, atol=0.25)


def test_the_value_is_well_inside_its_interval():
    estimate = lp.fit(*base(5000, axes=1)).estimate(np.linspace(-2, 2, 41))
    low, high = estimate.confidence_interval()
    assert (estimate.value - low) / (high - low) == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("options", [{}, {"degree": 1, "bandwidth": 1.5}], ids=str)
def test_clusters_widen_the_errors_to_the_spread_over_replicates(options):
    values, errors, labels = [], [], np.repeat(np.arange(200), 6)
    for seed in range(60):
        rng = np.random.default_rng(seed)
        x, y = (rng.normal(mean, 0.95, 200)[labels] + rng.normal(0, 0.3, 1200) for mean in (0.8, 0))
        model = lp.fit(x, y, numerator_clusters=labels, denominator_clusters=-1 - labels, **options)
        estimate = model.estimate([-0.8])
        values.append(estimate.value[0])
        errors.append(estimate.standard_error[0])
    assert np.median(errors) / np.std(values) == pytest.approx(1, abs=4 / np.sqrt(2 * 60))
