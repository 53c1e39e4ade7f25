"""Tests the row weights that go in, the ratio weights that come out, and their summary."""

import numpy as np
import pytest
from cases import base, base_ratio, rms, wave
from numpy.testing import assert_allclose, assert_array_equal

import lpdr_fast as lp

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

GIVEN = {"degree": 1, "bandwidth": 1.5}
both_modes = pytest.mark.parametrize("options", [{}, GIVEN], ids=["automatic", "given"])


@both_modes
@pytest.mark.parametrize(("n", "m"), [(500, 2000), (2000, 500)])
def test_weights_are_r_at_the_denominator(n, m, options):
    x, y = base(n, m)
    model = lp.fit(x, y, **options)
    assert_array_equal(model.weights(), model.predict(y))
    if options is GIVEN:  # An automatic fit is rescaled to have a mean near 1.
        assert model.weights().mean() == pytest.approx(1, abs=0.05)
    assert_allclose(model.weights(normalize=True), model.weights() / model.weights().mean())


@pytest.mark.parametrize("options", [{}, {"start": None}, GIVEN], ids=str)
def test_chunks_equal_one_call(options):
    x, y = base(500, 2000)
    model = lp.fit(x, y, **options)
    chunks = [model.predict(chunk) for chunk in np.array_split(y, 7)]
    assert_allclose(np.concatenate(chunks), model.predict(y), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("degree", [0, 2])
@pytest.mark.parametrize("counts", [(0, 1, 2, 5), (2, 3), (2, 4), (3,)], ids=str)
def test_counts_equal_repeated_rows(counts, degree):
    x, y = base(300)
    u, v = np.random.default_rng(1).choice(counts, (2, 300))
    options = {"degree": degree, "bandwidth": 1.5}
    weighted = lp.fit(x, y, numerator_weights=u, denominator_weights=v, counts=True, **options)
    repeated = lp.fit(x.repeat(u, 0), y.repeat(v, 0), **options)
    assert_allclose(weighted.predict(x), repeated.predict(x), rtol=1e-7, atol=1e-9)
    errors = (model.estimate(x[:50]).standard_error for model in (weighted, repeated))
    assert_allclose(*errors, rtol=1e-6, atol=1e-9)


@both_modes
@pytest.mark.parametrize("factor", [1e-200, 0.37, 1e100])
def test_the_scale_of_row_weights_does_not_matter(factor, options):
    x, y = base()
    u, v = np.random.default_rng(2).uniform(0.1, 2, (2, 500))
    plain = lp.fit(x, y, numerator_weights=u, denominator_weights=v, **options).estimate(y)
    scaled = lp.fit(x, y, numerator_weights=u * factor, denominator_weights=v * factor, **options)
    assert_allclose(scaled.predict(y), plain.value, rtol=1e-6)
    assert_allclose(scaled.estimate(y).standard_error, plain.standard_error, rtol=1e-6)


@both_modes
def test_rows_of_weight_zero_are_absent_but_keep_their_place(options):
    x, y = base()
    padded, weights = np.vstack([[[50, 50]], y]), np.r_[0, np.ones(500)]
    found = lp.fit(x, padded, denominator_weights=weights, **options).weights()
    assert np.isfinite(found[0])
    assert_allclose(found[1:], lp.fit(x, y, **options).weights(), rtol=1e-7)


def test_tuning_follows_the_row_weights():
    x, y = np.random.default_rng(3).normal(size=(2, 4000, 2))
    model = lp.fit(x, y, numerator_weights=base_ratio(x))
    assert rms(model.weights() - base_ratio(y)) < 0.12


@pytest.mark.parametrize("name", ["numerator_weights", "denominator_weights"])
@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        (np.r_[-50, np.ones(49)], "positive total"),
        (np.r_[np.nan, np.ones(49)], "1 missing"),
        (np.r_[np.inf, np.ones(49)], "1 infinite"),
        (np.ones(49), "49 values for 50 rows"),
        (np.ones((50, 2)), "2 columns"),
        (np.zeros(50), "positive weight"),
    ],
)
def test_bad_row_weights_are_refused(name, weights, cause):
    with pytest.raises(ValueError, match=f"{name.split('_')[0]}.*{cause}"):
        lp.fit(*base(50), **{name: weights})


def test_capping_comes_before_normalising():
    model = lp.fit(*base())
    capped = np.minimum(model.weights(), 1.5)
    assert model.weights().max() > 1.5
    assert_array_equal(model.weights(cap=1.5), capped)
    assert_allclose(model.weights(cap=1.5, normalize=True), capped / capped.mean())


@pytest.mark.parametrize("cap", [0, -1, np.nan, "2"])
def test_a_bad_cap_is_refused(cap):
    with pytest.raises(ValueError, match="cap"):
        lp.fit(*base(50)).weights(cap=cap)


@both_modes
@pytest.mark.parametrize("cap", [None, 1.5])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_summary_agrees_with_the_weights(weighted, cap, options):
    x, y = base(500, 700)
    given = np.linspace(0.5, 3, 700) if weighted else np.ones(700)
    model = lp.fit(x, y, denominator_weights=given if weighted else None, **options)
    summary, weights = model.summary(cap=cap), model.weights(cap=cap)
    both = weights * given
    assert (summary.n_numerator, summary.n_denominator) == (500, 700)
    assert (summary.degree, summary.start) == (model.degree, model.start)
    assert summary.largest_weight == weights.max()
    assert summary.mean_weight == pytest.approx(np.average(weights, weights=given))
    assert summary.effective_sample_size == pytest.approx(both.sum() ** 2 / (both**2).sum())
    spread = np.sqrt((x.var(0) + np.cov(y.T, aweights=given, bias=True).diagonal()) / 2)
    for balance, by in (summary.balance_before, given), (summary.balance_after, both):
        assert_allclose(balance, (x.mean(0) - np.average(y, 0, by)) / spread, atol=1e-9)


def test_a_cap_trades_balance_for_effective_size():
    model = lp.fit(*base(2000))
    free, capped = model.summary(), model.summary(cap=1.2)
    assert abs(free.balance_after[0]) < 0.05 < capped.balance_after[0] < free.balance_before[0]
    assert capped.effective_sample_size > free.effective_sample_size
    assert "capped" in str(capped)
    assert "capped" not in str(free)


def test_results_print_readably():
    x, y = ({"height": rows[:, 0], "flat": np.full(500, 0.1)} for rows in wave(500))
    model = lp.fit(x, y)
    for word in "height", "overlap", "effective sample size", "largest weight", "bandwidth":
        assert word in repr(model.summary())
    assert "nan" not in repr(model.summary())
    assert f"degree={model.degree}" in repr(model)
    assert len(repr(model.estimate(y))) < 300
