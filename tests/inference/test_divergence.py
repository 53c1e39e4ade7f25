"""Divergences between Gaussians, whose true values are known."""

import numpy as np
import pytest
from cases import BASE_KL, base, wave, wave_ratio
from scipy.integrate import quad
from scipy.stats import norm

import lpdr_fast as lp

pytestmark = pytest.mark.filterwarnings("error::lpdr_fast.OverlapWarning", "error::RuntimeWarning")

GENERATORS = {
    "kl": lambda r: r * np.log(r),
    "hellinger": lambda r: (np.sqrt(r) - 1) ** 2,
    "chi2": lambda r: (r - 1) ** 2,
    "jensen_shannon": lambda r: (r * np.log(2 * r / (1 + r)) + np.log(2 / (1 + r))) / 2,
}


def assert_honest(results, truth):
    """Coverage and bias, each allowed three Monte Carlo standard errors."""
    count, values = len(results), np.array([result.value for result in results])
    low, high = np.transpose([result.confidence_interval() for result in results])
    assert np.mean((low <= truth) & (truth <= high)) >= 0.92 - 3 * np.sqrt(0.92 * 0.08 / count)
    claimed = np.mean([result.standard_error for result in results])
    assert abs(values.mean() - truth) < claimed * (0.5 + 3 / np.sqrt(count))
    assert claimed < 2 * values.std() or truth == 0


@pytest.mark.parametrize("kind", GENERATORS)
def test_each_kind_on_a_shift(kind):
    truth, _ = quad(lambda z: GENERATORS[kind](np.exp(z / 2 - 0.125)) * norm.pdf(z), -12, 12)
    results = [lp.f_divergence(*base(1500, axes=1, seed=seed), kind) for seed in range(40)]
    assert_honest(results, truth)


@pytest.mark.parametrize("options", [{}, {"degree": 2, "bandwidth": 0.3}], ids=str)
@pytest.mark.parametrize("axes", [1, 2])
def test_kl_where_only_the_local_fit_sees_the_difference(axes, options):
    grid = (np.indices((200,) * axes).reshape(axes, -1).T + 0.5) / 200
    results = [lp.kl_divergence(*wave(2000, axes=axes, seed=s), **options) for s in range(30)]
    assert_honest(results, GENERATORS["kl"](wave_ratio(grid)).mean())


@pytest.mark.parametrize("options", [{}, {"degree": 1, "bandwidth": 0.4}], ids=str)
def test_kl_between_equal_distributions(options):
    pairs = np.random.default_rng(0).random((60, 2, 600, 2))
    results = [lp.kl_divergence(x, y, **options) for x, y in pairs]
    assert_honest(results, 0)
    assert 0 < min(result.standard_error for result in results) < 0.02


def test_kl_is_nearly_efficient():
    values = np.array([lp.kl_divergence(*base(1000, seed=seed)).value for seed in range(60)])
    bound = np.sqrt((0.25 + np.expm1(0.25)) / 1000)
    assert np.sqrt(np.mean((values - BASE_KL) ** 2)) < 1.2 * bound * (1 + 3 / np.sqrt(2 * 60))


def test_kl_goes_from_the_numerator_to_the_denominator():
    rng = np.random.default_rng(1)
    result = lp.kl_divergence(rng.normal(0, 0.5, 40_000), rng.normal(0, 1, 30_000))
    assert result.standard_error < 0.01
    assert abs(result.value - (np.log(2) - 3 / 8)) < 4 * result.standard_error


@pytest.mark.parametrize(
    ("kind", "truth"),
    [("kl", np.log(2)), ("hellinger", 2 - 2**0.5), ("jensen_shannon", 0.75 * np.log(4 / 3))],
)
def test_a_numerator_that_fills_half_of_the_denominator(kind, truth):
    rng = np.random.default_rng(3)
    results = [lp.f_divergence(rng.random(2000), 2 * rng.random(2000), kind) for _ in range(8)]
    # The ratio jumps, so some bias remains, but not several standard errors of it.
    assert abs(np.mean([(r.value - truth) / r.standard_error for r in results])) < 3


def test_kl_with_many_idle_columns():
    assert_honest([lp.kl_divergence(*base(1000, axes=15, seed=s)) for s in range(20)], BASE_KL)


def test_kl_follows_row_weights():
    x, y = np.random.default_rng(2).normal(size=(2, 10_000))
    result = lp.kl_divergence(x, y, numerator_weights=np.exp(x / 2))
    assert abs(result.value - BASE_KL) < 4 * result.standard_error < 0.05


def test_a_sample_against_itself_has_no_divergence():
    x, _ = base()
    assert lp.kl_divergence(x, x).value < 1e-3


def test_an_unknown_kind_is_refused_with_the_known_ones():
    with pytest.raises(ValueError, match="hellinger"):
        lp.f_divergence(*base(50), "total_variation")


def test_the_upper_end_allows_for_a_variance_that_grows_with_the_divergence():
    """It lies 1.96 of its own standard errors from the value."""
    low, high = lp.Divergence("kl", 0.05, 0.01).confidence_interval()
    assert low == pytest.approx(0.05 - 0.0196, abs=1e-6)
    assert (high - 0.05) / (0.01 * (high / 0.05) ** 0.5) == pytest.approx(1.96, abs=1e-4)
