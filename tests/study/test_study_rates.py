"""Tests the fitted rates of convergence and their standard errors."""

from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

from lpdr_fast import study

SIZES = np.array([100, 300, 1000, 3000, 10000])


def test_exact_power_laws():
    rate = study.fit_rate(SIZES, 3 * SIZES**-0.8)
    assert (rate.exponent, rate.constant) == pytest.approx((0.8, 3))
    risks = (np.log(SIZES) / SIZES) ** 0.6
    rate = study.fit_rate(SIZES, risks, log_factor=True)
    assert rate.exponent == pytest.approx(0.6)
    assert rate.predict(SIZES) == pytest.approx(risks)


def test_without_errors_the_fit_is_ordinary_regression():
    risks = np.array([1, 0.5, 0.1, 0.07, 0.01])
    rate, line = study.fit_rate(SIZES, risks), stats.linregress(np.log(SIZES), np.log(risks))
    assert (rate.exponent, rate.standard_error) == pytest.approx((-line.slope, line.stderr))


def test_the_interval_covers_the_exponent():
    rng = np.random.default_rng(0)
    covered = []
    for losses in rng.chisquare(1, (1000, 200, len(SIZES))) * SIZES**-0.8:
        errors = losses.std(axis=0, ddof=1) / np.sqrt(len(losses))
        low, high = study.fit_rate(SIZES, losses.mean(axis=0), errors=errors).confidence_interval(
            0.8
        )
        covered.append(low < 0.8 < high)
    # Allowing for a misfit widens the interval a little.
    assert 0.8 - 3 * stats.sem(covered) < np.mean(covered) < 0.9


@pytest.mark.parametrize(
    ("sizes", "risks", "message"),
    [
        ([1, 2], [1, 1], "3 distinct sizes"),
        ([1, 2, 3], [1, np.inf, 1], "finite risks"),
        ([1, 2, 3], [1, 1], "equally long"),
    ],
)
def test_bad_input(sizes, risks, message):
    with pytest.raises(ValueError, match=message):
        study.fit_rate(sizes, risks)


@pytest.fixture(scope="module")
def result():
    def estimator(x, y):
        return SimpleNamespace(value=y.mean(), standard_error=len(y) ** -0.5)

    sizes = [(4, 10), (8, 40), (16, 160)]
    return study.run(estimator, "null1", truth=0.0, sizes=sizes, replicates=200)


def test_rate_against_either_sample(result):
    for against, exact in [("m", 1), ("n", 2), ("smaller", 2)]:
        rate = result.rate(against=against)
        assert abs(rate.exponent - exact) < 4 * rate.standard_error


def test_rate_plot(result):
    ax = study.plot_rate({"mean": result}, theory=0.5, against="m", ax=Figure().add_subplot())
    lines = {line.get_label().split(":")[0]: np.log(line.get_xydata()).T for line in ax.lines}
    assert ax.get_xscale() == ax.get_yscale() == "log"
    assert -np.polyfit(*lines["mean"], 1)[0] == pytest.approx(result.rate(against="m").exponent)
    assert -np.polyfit(*lines["theory"], 1)[0] == pytest.approx(0.5)


@pytest.mark.parametrize("studentize", [True, False])
def test_qq_plot_of_normal_errors_follows_the_diagonal(result, studentize):
    ax = study.plot_qq(result, studentize=studentize, ax=Figure().add_subplot())
    slope, intercept = np.polyfit(*ax.lines[0].get_xydata().T, 1)
    assert abs(slope - 1) < 4 / np.sqrt(2 * 200) and abs(intercept) < 4 / np.sqrt(200)


def test_tail_plot_of_normal_errors_follows_the_normal_curve(result):
    t, chance = study.plot_tail(result, ax=Figure().add_subplot()).lines[0].get_xydata().T
    assert np.abs(chance - 2 * stats.norm.sf(t)).max() < stats.kstwo.isf(1e-3, 200)
