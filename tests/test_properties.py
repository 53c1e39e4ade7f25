"""Tests invariants that hold for any input, however small or odd."""

import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lpdr_fast as lp

pytestmark = pytest.mark.filterwarnings("ignore::lpdr_fast.OverlapWarning", "error::RuntimeWarning")

SHAPES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "uniform": lambda rng, size: rng.random(size),
    "heavy": lambda rng, size: rng.standard_cauchy(size).clip(-1e4, 1e4),
    "skewed": lambda rng, size: rng.lognormal(0, 2, size).clip(max=3e4),
    "binary": lambda rng, size: rng.integers(0, 2, size),
    "counts": lambda rng, size: rng.poisson(2, size),
    "mostly zero": lambda rng, size: rng.normal(size=size) * (rng.random(size) < 0.1),
    "constant": lambda rng, size: np.full(size, 0.1),
}
LAYOUTS = {
    "c": np.ascontiguousarray,
    "fortran": np.asfortranarray,
    "reversed": lambda rows: rows[::-1, ::-1],
    "read-only": lambda rows: np.broadcast_to(rows, rows.shape),
}
SIZES = st.sampled_from([2, 3, 4, 5, 8, 9, 17, 33, 64, 150, 400])
SEEDS = st.integers(0, 999)
KERNELS = st.sampled_from(list(oracle.KERNELS))


@st.composite
def sample_pairs(draw, shapes=tuple(SHAPES), most_axes=5):
    columns = draw(st.lists(st.sampled_from(shapes), min_size=1, max_size=most_axes))
    dtype = draw(st.sampled_from([np.float64, np.float64, np.float32, np.int16]))
    layout, rng = LAYOUTS[draw(st.sampled_from(list(LAYOUTS)))], np.random.default_rng(draw(SEEDS))
    shifts = draw(st.sampled_from([0, 0, 0.5, 5])), 0
    return [
        layout((np.column_stack([SHAPES[c](rng, rows) for c in columns]) + shift).astype(dtype))
        for rows, shift in zip((draw(SIZES), draw(SIZES)), shifts, strict=True)
    ]


@st.composite
def problems(draw):
    """Draws two samples, and options for `fit`."""
    x, y = draw(sample_pairs())
    optional = {
        "degree": st.integers(0, 3),
        "bandwidth": st.sampled_from([0.05, 0.7, 3, 1e4]),
        "kernel": KERNELS,
        "trim": st.sampled_from([1e-6, 0.1]),
        "start": st.sampled_from([None, "linear", "quadratic", lambda z: 1.5 + np.sin(z[:, 0])]),
        "method": st.sampled_from(["exact", "blended"]),
    }
    options = draw(st.fixed_dictionaries({}, optional=optional))
    for name, rows in ("numerator_weights", len(x)), ("denominator_weights", len(y)):
        choices = [None, None, np.resize([1, 3, 0], rows), np.geomspace(1e-3, 10, rows)[::-1]]
        options[name] = draw(st.sampled_from(choices))
    return x, y, options


@settings(max_examples=3 * settings().max_examples)
@given(problems())
def test_every_answer_is_well_formed(problem):
    x, y, options = problem
    model, points = lp.fit(x, y, **options), np.vstack([x[:5], y[:5], x[:1] + 0.25])
    weights = model.weights()
    assert weights.shape == (len(y),)
    assert (np.isfinite(weights) & (weights >= 0)).all()
    assert model.summary().effective_sample_size <= len(y) * (1 + 1e-9)

    estimate = model.estimate(points)
    known = estimate.status != "no_data"
    assert_array_equal(estimate.value, model.predict(points))
    assert np.isfinite(estimate.raw).all()
    for field in estimate.value, estimate.standard_error:
        assert_array_equal(np.isfinite(field), known)
        assert (field[known] >= 0).all()
    for kind in {}, {"method": "conventional"}, {"simultaneous": True}:
        low, high = np.array(estimate.confidence_interval(**kind))[:, known]
        assert ((low >= 0) & (low < high) & (high < np.inf)).all()


@given(problems())
def test_joint_covariances_are_symmetric_with_no_negative_direction(problem):
    x, y, options = problem
    model = lp.fit(x, y, **options)
    joint = model.derivatives(y[:4], min(model.degree, 1))
    for covariance in joint.covariance[np.isfinite(joint.covariance).all((1, 2))]:
        slack = 1e-6 * np.abs(covariance).max() + 1e-9
        assert_allclose(covariance, covariance.T, atol=slack)
        assert np.linalg.eigvalsh(covariance).min() >= -slack


@given(problems(), st.sampled_from(["kl", "hellinger", "chi2", "jensen_shannon"]))
def test_a_divergence_is_finite_and_in_range(problem, kind):
    x, y, options = problem
    result = lp.f_divergence(x, y, kind, **options)
    assert np.isfinite([result.value, result.standard_error]).all()
    low, high = result.confidence_interval()
    assert 0 <= low <= result.value <= high
    assert low < high


@given(sample_pairs(), st.sampled_from(["auto", 0.05, 3]), st.sampled_from(["auto", 0, 2]))
def test_a_p_value_is_a_share_of_the_permutations(samples, bandwidth, degree):
    result = lp.equality_test(*samples, permutations=19, bandwidth=bandwidth, degree=degree)
    assert np.isfinite(result.statistic)
    assert round(20 * result.pvalue, 9) in range(1, 21)


@given(problems())
def test_a_saved_model_predicts_the_same(tmp_path_factory, problem):
    x, y, options = problem
    options = {name: value for name, value in options.items() if not callable(value)}
    model, path = lp.fit(x, y, **options), tmp_path_factory.mktemp("saved") / "model"
    model.save(
        path, rows=options.get("bandwidth", "auto") != "auto" or options.get("method") == "exact"
    )
    before, after = model.estimate(x[:9]), lp.load(path).estimate(x[:9])
    assert_array_equal(after.value, before.value)
    assert_array_equal(after.confidence_interval(), before.confidence_interval())


@given(sample_pairs(most_axes=3), st.integers(0, 3), st.sampled_from([0.4, 1.1, 4.3]), KERNELS)
def test_a_point_marked_ok_has_the_oracles_value(samples, degree, bandwidth, kernel):
    x, y = (np.asarray(rows, dtype=float) for rows in samples)
    x = np.vstack([x, x[:1] + 0.01])  # A constant column would be left out.
    options = {"degree": degree, "bandwidth": bandwidth, "kernel": kernel}
    estimate, truth = (
        lp.fit(x, y, **options).estimate(y[:6]),
        oracle.estimate(x, y, y[:6], **options),
    )
    assert_array_equal(estimate.n_numerator, truth.n_numerator)
    assert_array_equal(estimate.n_denominator, truth.n_denominator)
    ok = estimate.status == "ok"
    assert_allclose(estimate.value[ok], truth.value[ok, 0], rtol=1e-6, atol=1e-9)
    assert_allclose(estimate.standard_error[ok], truth.standard_error[ok, 0], rtol=1e-4, atol=1e-6)
    assert_array_equal(estimate.raw[np.isnan(truth.value[:, 0])], 1)


@given(sample_pairs(), st.integers(0, 3), st.sampled_from(["auto", 0.7, 3]), KERNELS)
def test_a_sample_against_itself_has_ratio_one(samples, degree, bandwidth, kernel):
    model = lp.fit(samples[0], samples[0], degree=degree, bandwidth=bandwidth, kernel=kernel)
    assert_allclose(model.weights(), 1, rtol=1e-4)


@given(sample_pairs(most_axes=3), st.integers(0, 2), SEEDS)
def test_the_order_of_rows_and_columns_does_not_matter(samples, degree, seed):
    rng, (x, y) = np.random.default_rng(seed), samples
    order, options = rng.permutation(x.shape[1]), {"degree": degree, "bandwidth": 1.3}
    plain = lp.fit(x, y, **options).estimate(y)
    shuffled = lp.fit(rng.permutation(x)[:, order], rng.permutation(y)[:, order], **options)
    ok = plain.status == "ok"
    assert_allclose(shuffled.predict(y[:, order])[ok], plain.value[ok], rtol=1e-6, atol=1e-9)
