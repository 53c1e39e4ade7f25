"""Tests that each problem's samples, ratio, derivatives and divergence agree."""

import numpy as np
import pytest
from scipy import stats

from lpdr_fast import study


def assert_mean(values, expected):
    assert abs(values.mean() - expected) <= 4 * stats.sem(values) + 1e-12


@pytest.mark.parametrize("name", study.PROBLEMS)
def test_samples_agree_with_the_ratio_and_its_divergence(name):
    problem = study.get_problem(name)
    x, y = problem.sample(15_000, 20_000, rng=1)
    assert (x.shape, y.shape) == ((15_000, problem.d), (20_000, problem.d))
    log_ratio, ratio = np.log(problem.ratio(x)), problem.ratio(y)
    assert_mean(ratio, 1)
    assert_mean(log_ratio, problem.kl)
    for f_side, g_side in zip(np.sin(5 * x).T, np.sin(5 * y).T * ratio, strict=True):
        assert abs(stats.ttest_ind(f_side, g_side, equal_var=False).statistic) < 4
    # A huge second sample isolates each term of the bound.
    assert_mean((log_ratio - problem.kl) ** 2, problem.kl_bound(1, 10**15) ** 2)
    assert_mean((ratio - 1) ** 2, problem.kl_bound(10**15, 1) ** 2)


@pytest.mark.parametrize(
    "design", [study.Uniform(2), study.Steps(2), study.Disc(2), study.Ring(2), study.Gaussian(2)]
)
def test_designs_sample_their_density(design):
    def inside(x):
        return (x[:, 0] < 0.37) & (x[:, 1] < 0.6)

    mass = study.integrated_absolute_error(
        inside, lambda x: 0, ([-8, -8], [1, 1]), weight=design.density
    )
    assert_mean(inside(design.sample(50_000, rng=2)), mass)
    total = study.integrated_absolute_error(design.density, lambda x: 0, design.support)
    assert total == pytest.approx(1, rel=1e-4)


@pytest.mark.parametrize(
    "problem",
    [study.gaussian_shift(d=2), study.hot_spot(), study.wave(d=2), study.cusp(2.5, d=2)],
    ids=lambda problem: problem.name,
)
@pytest.mark.parametrize("index", [(0, 0), (1, 0), (0, 1), (1, 1), (2, 0)])
def test_each_derivative_is_the_slope_of_the_one_before(problem, index):
    points = problem.design.sample(20, rng=3)
    lower = problem.derivative(index)
    for step in np.eye(2, dtype=int):
        slope = (lower(points + 1e-6 * step) - lower(points - 1e-6 * step)) / 2e-6
        assert problem.derivative(index + step)(points) == pytest.approx(slope, rel=1e-5, abs=1e-6)


def test_derivatives_at_the_cusp():
    problem = study.cusp(1.5)
    slope = (problem.ratio(0.6) - problem.ratio(0.4)) / 0.2
    assert problem.derivative((1,))(0.5) == pytest.approx(slope)
    assert np.isnan(problem.derivative((2,))(0.5))


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("smoothness", [0.5, 1.5, 2.5])
def test_smoothness_is_exact(smoothness, d):
    steps = np.geomspace(3e-4, 1e-2, 12)

    def exponent(problem, starts):
        # A fourth difference removes every polynomial that these classes allow.
        shifts = np.multiply.outer(np.outer(steps, range(5)), np.eye(d)[0])
        points = starts[:, None, None] + shifts
        values = problem.ratio(points.reshape(-1, d)).reshape(points.shape[:-1])
        sizes = np.sqrt(np.mean(np.diff(values, 4)[..., 0] ** 2, axis=0))
        return np.polyfit(np.log(steps), np.log(sizes), 1)[0]

    for at in ("interior", "boundary"):
        cusp = study.cusp(smoothness, d=d, at=at)
        assert exponent(cusp, np.array([cusp.point])) == pytest.approx(smoothness, abs=1e-3)
    assert cusp.rate() == pytest.approx(2 * smoothness / (2 * smoothness + d))
    rough = study.rough(smoothness)
    if d == 1:
        for window in (0.1, 0.7):
            starts = window + 0.1 * rough.design.sample(200, rng=4)
            assert exponent(rough, starts) == pytest.approx(smoothness, abs=0.05)


def test_densities_jump_where_the_ratio_does_not():
    problem = study.cusp(1.5, design="steps")
    sides = problem.point[0] + np.array([-1e-9, 1e-9])
    assert np.divide(*problem.numerator_density(sides)) == pytest.approx(4)
    assert np.divide(*problem.ratio(sides)) == pytest.approx(1)


@pytest.mark.parametrize("design", ["uniform", "steps", "disc", "ring"])
def test_a_boundary_cusp_is_on_the_boundary(design):
    problem = study.cusp(0.5, d=2, design=design, at="boundary")
    outside, inside = problem.denominator_density(problem.point + np.array([[-1e-9, 0], [1e-9, 0]]))
    assert outside == 0 < inside


def test_regression():
    problem = study.wave().regression(noise=0.3)
    x, y = problem.sample(5000, rng=5)
    assert stats.kstest((y - problem.truth(x)) / 0.3, "norm").pvalue > 1e-3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: study.get_problem("wave"), "one of shift1"),
        (lambda: study.cusp(2), "polynomial"),
        (lambda: study.cusp(-1), "smoothness must be positive"),
        (lambda: study.cusp(1, d=2, design="ring", at=(0.5, 0.5)), "support"),
        (lambda: study.rough(1), "not be an integer"),
        (lambda: study.rough(0.5).derivative((1,))(0.5), "no derivative of order 1"),
        (lambda: study.wave(design="ring"), "needs d = 2"),
        (lambda: study.wave(d=2).ratio([[1, 2, 3]]), r"shape \(rows, 2\)"),
        (lambda: study.wave().sample(10.5), "n must be a whole number"),
        (lambda: study.wave().regression().sample(10, 20), "one sample size"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
