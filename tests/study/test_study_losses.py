"""Tests the losses against exact integrals, both finite and divergent."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.integrate import IntegrationWarning

from lpdr_fast import study

ise = study.integrated_squared_error
iae = study.integrated_absolute_error
hellinger = study.squared_hellinger
sup = study.supremum_error
narrow, wide = stats.uniform(0, 1).pdf, stats.uniform(0, 2).pdf


def zero(x):
    return 0


def cube(d):
    return np.zeros(d), np.ones(d)


def distance(x, centre):
    return np.linalg.norm(x - centre, axis=1)


@pytest.mark.parametrize("domain", [(0, 2), (-0.7, np.pi), (-np.inf, 3), (-np.inf, np.inf)])
def test_two_uniforms(domain):
    found = [loss(narrow, wide, domain) for loss in (ise, iae, hellinger, sup)]
    assert found == pytest.approx([1 / 2, 1, 2 - np.sqrt(2), 1 / 2], rel=1e-6)


def test_pointwise():
    found = study.pointwise_squared_error(narrow, wide, [0.5, 1.5, 2.5])
    assert found == pytest.approx([0.25, 0.25, 0])
    assert study.pointwise_squared_error(lambda x: x.sum(axis=1), zero, [[1, 2]]) == [9]


def test_inverse_root_density():
    def spike(x):
        return 1 / (2 * np.sqrt(x))

    assert ise(spike, narrow, (0, 1)) == sup(spike, narrow, (0, 1)) == np.inf
    assert iae(spike, narrow, (0, 1)) == pytest.approx(1 / 2, rel=1e-5)
    assert hellinger(spike, narrow, (0, 1)) == pytest.approx(2 - 4 * np.sqrt(2) / 3, rel=1e-5)


@st.composite
def histograms(draw):
    widths = draw(st.lists(st.floats(0.05, 1), min_size=1, max_size=4))
    edges = draw(st.floats(0, 1)) + np.cumsum([0, *widths])
    masses = [draw(st.floats(0.01, 1)) for _ in widths]
    return stats.rv_histogram((masses, edges), density=False).pdf, edges


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(histograms(), histograms())
def test_hellinger_brackets_absolute_error(first, second):
    (f, f_edges), (g, g_edges) = first, second
    squared, absolute = hellinger(f, g, (0, 5)), iae(f, g, (0, 5))
    assert squared - 1e-4 <= absolute <= 2 * np.sqrt(squared) + 1e-4
    edges = np.union1d(f_edges, g_edges)
    middles = (edges[1:] + edges[:-1]) / 2
    assert absolute == pytest.approx(np.diff(edges) @ np.abs(f(middles) - g(middles)), abs=1e-4)


@pytest.mark.parametrize("d", [1, 2, 4])
def test_gaussians_under_lebesgue_measure_and_under_the_design(d):
    problem = study.gaussian_shift(d=d, shift=0.5)
    exact = 2 - 2 * np.exp(-(0.5**2) / 8)
    f, g = problem.numerator_density, problem.denominator_density
    assert hellinger(f, g, problem.design.support) == pytest.approx(exact, rel=5e-3)
    assert hellinger(problem.ratio, lambda x: 1, problem.design) == pytest.approx(exact, rel=5e-3)


def test_weight_function_and_curved_region():
    ring = study.Annulus(inner=1, outer=2)
    assert ise(lambda x: distance(x, 0), zero, ring) == pytest.approx(15 * np.pi / 2)

    def only_defined_inside(x):
        return np.where(x <= 1, x, np.nan)

    assert ise(only_defined_inside, zero, (0, 2), weight=narrow) == pytest.approx(1 / 3)
    assert sup(only_defined_inside, zero, (0, 2), weight=narrow) == pytest.approx(1)
    assert np.isnan(ise(only_defined_inside, zero, (0, 2)))
    assert np.isnan(sup(only_defined_inside, zero, (0, 2)))


# Each family is integrable exactly when its power is below 1.
@pytest.mark.parametrize(
    ("family", "domain", "at_one_half"),
    [
        (lambda x, a: abs(x - 0.3) ** -a, (0, 1), 2 * (0.3**0.5 + 0.7**0.5)),
        (lambda x, a: (1 - x) ** -a, (0, 1), 2),
        (lambda x, a: (x - 1000) ** -a, (1000, 1001), 2),
        (lambda x, a: x ** (a - 2), (1, np.inf), 2),
        (lambda x, a: 5 + np.sin(2 * np.pi * x) + 1e-5 * x**-a, (0, 1), 5 + 2e-5),
        (lambda x, a: distance(x, 0) ** (-2 * a), cube(2), 2 * np.arcsinh(1)),
        (lambda x, a: abs(x[:, 0] - x[:, 1]) ** -a, cube(2), 8 / 3),
        (lambda x, a: x[:, 2] ** -a, cube(3), 2),
    ],
    ids=["interior", "end", "far", "tail", "faint", "point", "diagonal", "face"],
)
def test_divergence_is_found_wherever_it_lies(family, domain, at_one_half):
    assert iae(lambda x: family(x, 1.0), zero, domain) == np.inf
    assert iae(lambda x: family(x, 0.5), zero, domain) == pytest.approx(at_one_half, rel=0.02)


def test_a_tall_bounded_peak_does_not_diverge():
    found = iae(lambda x: 1 / (x + 1e-9), zero, (0, 1), rtol=1e-15, max_evaluations=4096)
    assert found == pytest.approx(np.log(1e9))


def test_infinite_values_on_an_interval_diverge():
    assert iae(lambda x: np.where(x < 0.1, np.inf, 1), zero, (0, 1)) == np.inf


def test_a_barely_finite_loss_warns():
    with pytest.warns(IntegrationWarning, match="too singular"):
        assert iae(lambda x: x**-0.9, zero, (0, 1)) == pytest.approx(10, rel=0.1)


@pytest.mark.parametrize(
    ("function", "domain", "exact"),
    [
        (lambda x: 1 - abs(x - 0.3) ** 0.5, (0, 1), 1),
        (lambda x: x.sum(axis=1), cube(4), 4),
        (np.tanh, study.Gaussian(1), 1),
        (lambda x: x, study.Gaussian(1), np.inf),
        (lambda x: np.log(distance(x, 0.3)), cube(2), np.inf),
        (zero, (0, 1), 0),
    ],
)
def test_supremum(function, domain, exact):
    assert sup(function, zero, domain) == pytest.approx(exact, rel=1e-5)


def test_result_objects_and_negative_estimates():
    assert hellinger(lambda x: SimpleNamespace(value=-x), narrow, (0, 1)) == pytest.approx(1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ise(narrow, wide, (1, 0)), "low < high"),
        (lambda: ise(narrow, wide, [(0, 1), (2, 3)]), "tuple of corners"),
        (lambda: ise(lambda x: x, zero, cube(2)), "estimate must give one value"),
        (lambda: ise(narrow, np.ones(3), (0, 1)), "truth must be a function"),
        (lambda: ise(narrow, wide, (0, 1), weight=np.negative), "weight must be non-negative"),
        (lambda: hellinger(narrow, np.negative, (0, 1)), "non-negative truth"),
        (lambda: ise(narrow, wide, (0, 1), rtol=0), "rtol"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
