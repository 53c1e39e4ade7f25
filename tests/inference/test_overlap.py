"""Samples that do not overlap are called out, and samples that do are not."""

import warnings

import numpy as np
import pytest
from cases import base
from hypothesis import given
from hypothesis import strategies as st

import lpdr_fast as lp

pytestmark = pytest.mark.filterwarnings("error::lpdr_fast.OverlapWarning", "error::RuntimeWarning")


def disjoint(kind):
    rng = np.random.default_rng(0)
    if kind == "intervals":
        return rng.uniform(2, 3, 500), rng.random(500)
    x, y = base()
    if kind == "flag":
        return np.c_[x, np.zeros(500)], np.c_[y, np.ones(500)]
    # Two thin parallel bands, whose marginals nearly coincide.
    return x @ [[1, 1], [0, 0.05]] + [-0.5, 0.3], y @ [[1, 1], [0, 0.05]]


every_kind = pytest.mark.parametrize("kind", ["intervals", "flag", "bands"])
both_modes = pytest.mark.parametrize("options", [{}, {"degree": 1, "bandwidth": 0.3}], ids=str)


@every_kind
@both_modes
def test_disjoint_samples_warn_with_the_share_not_covered(kind, options):
    with pytest.warns(lp.OverlapWarning, match=r"(9\d|100)% of the numerator") as caught:
        model = lp.fit(*disjoint(kind), **options)
    assert caught[0].filename == __file__
    assert model.summary().uncovered_share > 0.9
    assert np.isfinite(model.weights()).all()


@every_kind
@both_modes
def test_disjoint_samples_never_give_an_ordinary_divergence(kind, options):
    with pytest.warns(lp.OverlapWarning):
        model = lp.fit(*disjoint(kind), **options)
    kl = model.divergence()
    assert kl.is_lower_bound
    assert 3 < kl.value < np.inf == kl.confidence_interval().high
    assert kl.uncovered_share > 0.9
    assert model.divergence("hellinger").value == pytest.approx(2, abs=0.2)


@both_modes
def test_a_partial_overlap_is_measured(options):
    rng = np.random.default_rng(1)
    with pytest.warns(lp.OverlapWarning):
        model = lp.fit(rng.uniform(0.3, 1.3, 2000), rng.random(2000), **options)
    assert model.summary().uncovered_share == pytest.approx(0.3, abs=0.04)


def test_a_hole_in_the_denominator_is_found():
    rng = np.random.default_rng(2)
    x, y = rng.uniform(0, 3, 2000), np.r_[rng.random(1000), rng.uniform(2, 3, 1000)]
    with pytest.warns(lp.OverlapWarning):
        model = lp.fit(x, y)
    assert model.summary().uncovered_share == pytest.approx(1 / 3, abs=0.1)


@pytest.mark.parametrize(("n", "m"), [(30, 30), (200, 200), (2000, 50), (50, 2000)])
@pytest.mark.parametrize("axes", [1, 4])
def test_ordinary_samples_do_not_warn(axes, n, m):
    shares = [
        lp.fit(*base(n, m, axes=axes, seed=seed)).summary().uncovered_share for seed in range(4)
    ]
    assert np.mean(shares) < 0.05


def test_a_denominator_wider_than_the_numerator_does_not_warn():
    rng = np.random.default_rng(3)
    model = lp.fit(rng.random(2000), rng.uniform(0, 4, 2000))
    assert model.summary().uncovered_share < 0.01
    assert model.predict(np.linspace(0.05, 0.85, 17)).mean() == pytest.approx(4, abs=0.5)
    assert model.predict([3]) < 0.05


@given(
    seed=st.integers(0, 2**16),
    rows=st.tuples(st.integers(2, 400), st.integers(2, 400)),
    shift=st.sampled_from([0.0, 0.3, 1.0]),
    hole=st.sampled_from([0.0, 0.2, 0.5]),
    digits=st.sampled_from([0, 1, 9]),
    bandwidth=st.sampled_from([0.02, 0.3, 2.0]),
)
def test_the_quick_bound_hides_no_finding(seed, rows, shift, hole, digits, bandwidth):
    """Row weights of one change nothing, but keep a pair from being cleared by the bound."""
    rng = np.random.default_rng(seed)
    x, y = (rng.normal(size=(count, 1 + seed % 2)).round(digits) for count in rows)
    x, y = x + shift, y + hole * np.sign(y)
    with warnings.catch_warnings(action="ignore"):
        quick, full = (
            lp.fit(x, y, degree=0, bandwidth=bandwidth, numerator_weights=weights).fitted.overlap
            for weights in (None, np.ones(len(x)))
        )
    assert quick == full
