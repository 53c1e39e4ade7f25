"""Tests awkward samples: degenerate columns, heavy tails, ties, odd units and uneven sizes."""

import numpy as np
import pytest
from cases import base, base_ratio, rms, wave
from numpy.testing import assert_allclose

import lpdr_fast as lp

pytestmark = pytest.mark.filterwarnings("error::lpdr_fast.OverlapWarning", "error::RuntimeWarning")

GIVEN = {"degree": 1, "bandwidth": 1.5}
both_modes = pytest.mark.parametrize("options", [{}, GIVEN], ids=["automatic", "given"])


def central_error(model, rows, plain_rows):
    """Returns the error at the rows that lay within two deviations before any transformation."""
    central = np.linalg.norm(plain_rows, axis=1) < 2
    return rms(model.predict(rows[central]) - base_ratio(plain_rows[central]))


@both_modes
def test_a_constant_column_changes_nothing(options):
    x, y = base()
    x7, y7 = (np.c_[rows, np.full(500, 7.0)] for rows in (x, y))
    plain, padded = lp.fit(x, y, **options).estimate(y), lp.fit(x7, y7, **options).estimate(y7)
    assert_allclose(padded.value, plain.value, rtol=1e-9)
    assert_allclose(padded.standard_error, plain.standard_error, rtol=1e-7)


@both_modes
def test_nothing_is_claimed_away_from_a_constant_column(options):
    model = lp.fit(*(np.c_[rows, np.full(500, 7.0)] for rows in base()), **options)
    assert model.estimate([0, 0, 30]).status[0] in ("extrapolated", "no_data")
    low, high = model.estimate([0, 0, 7], derivative=(0, 0, 1)).confidence_interval()
    assert low[0] != high[0]


EXTRA_COLUMNS = {
    "double": lambda rows: 2 * rows[:, 0],
    "rounded sum": lambda rows: rows.sum(1).round(6),
    "binary": lambda rows: np.arange(len(rows)) % 2,
    "mostly zero": lambda rows: np.where(np.arange(len(rows)) % 5, 0, np.arange(len(rows)) / 500),
}


@pytest.mark.parametrize("options", [{}, {"start": None}, {"degree": 2, "bandwidth": 4.0}], ids=str)
@pytest.mark.parametrize("extra", EXTRA_COLUMNS)
def test_a_useless_column_costs_little(extra, options):
    plain, wider = [], []
    for seed in range(4):
        x, y = base(seed=seed)
        x3, y3 = (np.c_[rows, EXTRA_COLUMNS[extra](rows)] for rows in (x, y))
        plain.append(central_error(lp.fit(x, y, **options), y, y))
        wider.append(central_error(lp.fit(x3, y3, **options), y3, y))
    assert rms(wider) < 1.5 * rms(plain) + 0.03


@both_modes
def test_samples_that_are_one_and_the_same_constant(options):
    model = lp.fit(np.full((30, 2), 7.0), np.full((50, 2), 7.0), **options)
    assert_allclose(model.weights(), 1)


def test_thin_tails_give_values_of_the_right_size():
    rng = np.random.default_rng(0)
    x, y = rng.normal(1, 1, 2000), rng.normal(0, 1, 2000)
    estimate = lp.fit(x, y).estimate(x)
    assert np.abs(np.log(estimate.value) - (x - 0.5)).max() < np.log(10)
    beyond = x > y.max()
    assert beyond.any()
    assert (estimate.status[beyond] == "extrapolated").all()


@pytest.mark.parametrize("degree", [0, 1, 2, 3])
def test_thin_tails_do_not_blow_up_at_a_given_bandwidth(degree):
    rng = np.random.default_rng(0)
    x, y = rng.normal(1, 1, 2000), rng.normal(0, 1, 2000)
    estimate = lp.fit(x, y, degree=degree, bandwidth=0.5).estimate(x)
    empty = estimate.n_denominator == 0
    assert (np.isnan(estimate.value) == empty).all()
    assert (estimate.value / np.maximum(np.exp(x - 0.5), 1))[~empty].max() < 20


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("axes", [1, 2])
def test_cauchy_samples(axes, seed):
    x, y = np.random.default_rng(seed).standard_cauchy((2, 2000, axes))
    x[:, 0] += 1
    truth = (1 + y[:, 0] ** 2) / (1 + (y[:, 0] - 1) ** 2)
    model = lp.fit(x, y)
    assert rms(model.weights() - truth) < 0.5 * truth.std()
    assert model.predict(x).max() < 10


@both_modes
@pytest.mark.parametrize("side", [0, 1])
def test_one_wild_row_does_not_change_the_rest(side, options):
    samples = list(base())
    points = np.random.default_rng(1).uniform(-1.5, 1.5, (50, 2))
    before = lp.fit(*samples, **options).estimate(points)
    samples[side] = np.vstack([samples[side], [1e12, 0]])
    model = lp.fit(*samples, **options)
    assert rms((model.predict(points) - before.value) / before.standard_error) < 0.5
    assert np.isfinite(model.weights()).all()
    assert model.weights().mean() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("options", [{}, {"start": None}, {"degree": 2, "bandwidth": 0.6}], ids=str)
def test_a_ratio_near_zero_has_weights_and_intervals(options):
    rng = np.random.default_rng(0)
    x, y = rng.normal(0, 0.3, 500), rng.normal(0, 1, 500)
    model = lp.fit(x, y, **options)
    assert model.weights().min() >= 0
    for method in "robust", "conventional":
        low, high = model.estimate(y).confidence_interval(method=method)
        assert low.min() >= 0
        assert (high > low).all()


@pytest.mark.parametrize("options", [{}, {"start": None}, GIVEN], ids=str)
@pytest.mark.parametrize(
    ("scale", "offset"), [((1e6, 1), 0), ((1e-6, 1e-6), 0), ((1, 1), 1e9), ((1e100, 1e-100), 0)]
)
def test_units_and_offsets_do_not_matter(scale, offset, options):
    (x, y), scale = base(), np.array(scale)
    plain = lp.fit(x, y, **options)
    if "bandwidth" in options:
        options = options | {"bandwidth": options["bandwidth"] * scale}
    moved = lp.fit(x * scale + offset, y * scale + offset, **options)
    assert_allclose(moved.weights(), plain.weights(), rtol=1e-5, atol=1e-5)
    assert_allclose(moved.bandwidth, plain.bandwidth * scale, rtol=1e-5)
    points = np.array([[0, 0], [0.5, -0.5], [-1, 0.25]])
    before, after = plain.derivatives(points, 1), moved.derivatives(points * scale + offset, 1)
    assert_allclose(after.value * [1, *scale], before.value, atol=1e-5)
    assert_allclose(after.standard_error * [1, *scale], before.standard_error, rtol=1e-4)


@pytest.mark.parametrize("options", [{}, {"start": None}, GIVEN], ids=str)
def test_rows_rounded_to_integers(options):
    x, y = (rows.round() for rows in base())
    assert central_error(lp.fit(x, y, **options), y, y) < 0.3


@pytest.mark.parametrize("options", [{}, {"start": None}], ids=str)
def test_tuning_does_not_reward_finding_a_rows_own_copies(options):
    once, repeated = [], []
    for seed in range(5):
        x, y = base(100, seed=seed)
        once.append(central_error(lp.fit(x, y, **options), y, y))
        repeated.append(central_error(lp.fit(x.repeat(5, 0), y.repeat(5, 0), **options), y, y))
    assert rms(repeated) < 1.3 * rms(once)


def test_a_column_with_no_interquartile_range_is_still_used():
    x, y = base(20_000, axes=1)
    x[:16_000] = y[:16_000] = 0
    assert_allclose(lp.fit(x, y).predict([-1, 0, 1.25]), np.exp([-0.625, 0, 0.5]), rtol=0.2)


@pytest.mark.parametrize("options", [{}, {"degree": 1, "bandwidth": 2.0}], ids=str)
def test_many_rows_on_two_values(options):
    x, y = np.repeat([0.0, 1.0], [90_000, 210_000]), np.tile([0.0, 1.0], 150_000)
    assert_allclose(lp.fit(x, y, **options).weights(), 0.6 + 0.8 * y, rtol=0.005)


@both_modes
def test_weights_move_the_denominator_toward_the_numerator(options):
    x, y = base(5000)
    weights = lp.fit(x, y, **options).weights()
    assert_allclose(np.average(y, axis=0, weights=weights), [0.5, 0], atol=0.05)


@pytest.mark.parametrize("axes", [1, 2, 5])
def test_equal_distributions_give_a_flat_ratio(axes):
    pairs = np.random.default_rng(axes).normal(size=(8, 2, 500, axes))
    # Fitting a single needless slope costs sqrt(2 / 500) = 0.063.
    assert np.mean([rms(lp.fit(x, y).weights() - 1) for x, y in pairs]) < 0.08


@pytest.mark.parametrize(("n", "m"), [(20, 100_000), (100_000, 20)])
def test_very_unequal_sizes(n, m):
    model = lp.fit(*base(n, m))
    points = np.random.default_rng(1).normal(size=(500, 2))
    assert central_error(model, points, points) < 0.8
    assert model.weights().mean() == pytest.approx(1, abs=0.25)


SAMPLES = {"shift": base(), "wave": wave(2000), "saddle": wave(2000, axes=2)}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_tiny_move_of_one_value_barely_moves_the_fit(name):
    x, y = SAMPLES[name]
    moved = x.copy()
    moved[3, 0] += 1e-3
    assert rms(lp.fit(moved, y).weights() - lp.fit(x, y).weights()) < 0.01


@pytest.mark.parametrize(
    ("axes", "rows", "options"),
    [(1, 500, {}), (2, 2000, {}), (2, 30_000, {}), (2, 2000, {"bandwidth": 0.3})],
)
def test_the_order_of_the_rows_does_not_matter(axes, rows, options):
    x, y = wave(rows, axes=axes)
    ordered = lp.fit(x[x[:, 0].argsort()], y[(-y[:, -1]).argsort()], **options)
    assert_allclose(ordered.predict(y[:300]), lp.fit(x, y, **options).predict(y[:300]), atol=1e-6)


@pytest.mark.filterwarnings("ignore::lpdr_fast.OverlapWarning")
@pytest.mark.parametrize("seed", range(8))
def test_the_start_does_not_run_away_past_a_small_heavy_tailed_denominator(seed):
    rng = np.random.default_rng(1000 + seed)
    x, y = 0.5 + rng.standard_t(3, 5000), rng.standard_t(3, 100)
    assert lp.fit(x, y).predict(x).max() < 100  # r is under 2 everywhere.


@pytest.mark.parametrize("seed", range(5))
def test_a_capped_start_stays_capped_at_a_jump(seed):
    rng = np.random.default_rng(seed)
    weights = lp.fit(rng.random(10_000), 4 * rng.random(10_000)).weights()
    assert weights.max() < 8  # r is 4 or 0.
    assert weights.mean() == pytest.approx(1, abs=0.05)


def test_counts_with_many_zeros():
    rng = np.random.default_rng(0)
    x, y = (np.where(rng.random(5000) < p, 0, rng.poisson(3, 5000)) for p in (0.3, 0.6))
    assert lp.fit(x, y).predict([0, 3]) == pytest.approx([0.54, 1.75], abs=0.2)


@pytest.mark.parametrize(("side", "strays"), [(0, 1), (0, 12), (1, 1), (1, 40)])
def test_a_few_stray_values_among_whole_numbers_make_no_spike(side, strays):
    """The search's subsample misses some of those rows, and the last step sees them all."""
    rng, sides = np.random.default_rng(strays), []
    for ratio in 1 + 0.5 * np.sin(np.arange(12)), np.ones(12):
        sides.append(rng.choice(12, 30_000, p=ratio / ratio.sum()).astype(float))
    sides[side][:strays] = rng.uniform(0, 11, strays)
    between = lp.fit(*sides).predict(np.linspace(0, 11, 221))
    assert 0.3 < between.min() < between.max() < 2.5
