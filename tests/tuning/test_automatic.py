"""Tests the automatic fit's accuracy, its derivatives, its starts, and tables of many columns."""

import numpy as np
import pytest
from cases import base, base_ratio, rms, wave, wave_ratio
from numpy.testing import assert_allclose

import lpdr_fast as lp

pytestmark = pytest.mark.filterwarnings("error::lpdr_fast.OverlapWarning", "error::RuntimeWarning")


@pytest.mark.parametrize("axes", [1, 2])
def test_the_error_falls_as_rows_are_added(axes):
    errors = []
    for rows in 1000, 50_000:
        x, y = wave(rows, axes=axes)
        errors.append(rms(lp.fit(x, y).predict(y[:1000]) - wave_ratio(y[:1000])))
    assert errors[0] < 0.25
    assert errors[1] < errors[0] / 2.5


def test_a_narrow_peak_is_found():
    rng = np.random.default_rng(0)
    x = np.vstack([rng.random((9500, 2)), rng.normal([0.3, 0.6], 0.025, (500, 2))])
    peak, plain = lp.fit(x, rng.random((10_000, 2))).predict([[0.3, 0.6], [0.7, 0.3]])
    assert peak == pytest.approx(0.95 + 0.05 / (2 * np.pi * 0.025**2), rel=0.5)
    assert plain == pytest.approx(0.95, abs=0.4)


@pytest.mark.parametrize("axes", [8, 20, 50])
def test_a_shift_among_many_columns(axes):
    x, y = base(2000, axes=axes)
    model = lp.fit(x, y)
    # A linear logistic fit to every column has an error near sqrt(2 d / n) x 1.15.
    assert rms(model.weights() - base_ratio(y)) < 1.6 * np.sqrt(2 * axes / 2000)
    low, high = model.estimate(y[:200]).confidence_interval()
    assert np.mean((low < base_ratio(y[:200])) & (base_ratio(y[:200]) < high)) > 0.8


@pytest.mark.parametrize("axes", [5, 12, 30])
def test_two_useful_columns_among_idle_ones(axes):
    x, y = wave(6000, axes=axes)
    order = np.random.default_rng(1).permutation(axes)
    truth = wave_ratio(y)
    assert rms(lp.fit(x[:, order], y[:, order]).weights() - truth) < 0.5 * truth.std()


def test_more_columns_than_rows():
    x, y = base(30, axes=50)
    model = lp.fit(x, y)
    assert rms(model.weights() - base_ratio(y)) < 1
    assert np.isfinite(model.estimate(x).confidence_interval()).all()


@pytest.mark.parametrize("degree", [0, 1, 3])
def test_a_given_degree_with_many_columns(degree):
    x, y = base(2000, axes=24)
    assert rms(lp.fit(x, y, degree=degree).weights() - base_ratio(y)) < 0.3


UNITS = np.array([1000, 0.01])


@pytest.mark.parametrize("method", ["exact", "blended"])
@pytest.mark.parametrize("start", ["auto", None, "quadratic", lambda z: base_ratio(z / UNITS)])
def test_derivatives_are_in_the_users_units_with_honest_errors(start, method):
    points = np.array([[0, 0], [0.8, -0.5], [-0.8, 0.5]])
    truth = base_ratio(points)[:, None] * [1, 0.5 / UNITS[0], 0]
    values, errors = [], []
    for seed in range(12):
        x, y = base(2000, seed=seed)
        joint = lp.fit(x * UNITS, y * UNITS, start=start, method=method).derivatives(
            points * UNITS, 1
        )
        values.append(joint.value)
        errors.append(joint.standard_error)
    misses, errors = (np.array(values) - truth) * [1, *UNITS], np.array(errors) * [1, *UNITS]
    assert rms(misses) < 0.12
    assert 0 < errors.min() <= np.median(errors) < 0.15
    # Smoothing adds bias of about the noise's size, so the z-scores spread somewhat more than 1.
    assert rms(misses / errors) < 2


def test_higher_derivatives_match_the_truth():
    x, y = wave(100_000)
    points = np.linspace(0.2, 0.8, 7)
    model, angle = lp.fit(x, y), 2 * np.pi * points
    for order, shape in (1, np.cos(angle)), (2, -np.sin(angle)):
        size = 0.6 * (2 * np.pi) ** order
        assert rms(model.estimate(points, derivative=order).value / size - shape) < 0.2


def test_joint_and_single_derivatives_agree():
    x, y = wave(4000, axes=2)
    model = lp.fit(x, y, degree=2, start="quadratic")
    joint = model.derivatives(y[:20], 2)
    for term, index in enumerate(joint.multi_indices):
        single = model.estimate(y[:20], derivative=index)
        assert_allclose(single.value, joint.value[:, term], rtol=1e-7, atol=1e-9)
        assert_allclose(single.standard_error, joint.standard_error[:, term], rtol=1e-5)


@pytest.mark.parametrize("options", [{}, {"degree": 0}, {"degree": 1, "bandwidth": 2.0}], ids=str)
def test_the_joint_estimate_starts_with_the_prediction(options):
    x, y = base()
    model = lp.fit(x, y, **options)
    # A mean of degrees is reported as the highest. A derivative uses those that can carry it.
    shares = getattr(model.fitted.ratio.local, "degree_shares", None)
    joint = model.derivatives(y[:20], model.degree if shares is None else (shares == 1).sum() - 1)
    assert_allclose(joint.value[:, 0], model.predict(y[:20]), rtol=1e-9)


def test_a_true_start_is_left_nearly_alone():
    x, y = wave(2000, axes=2)
    model = lp.fit(x, y, start=wave_ratio)
    assert model.start is wave_ratio
    assert rms(model.weights() - wave_ratio(y)) < 0.05


WRONG_STARTS = {
    "too large": lambda z: 100 * wave_ratio(z),
    "too small": lambda z: wave_ratio(z) / 100,
    "backwards": lambda z: 2 - wave_ratio(z),
    "stepped": lambda z: np.where(z[:, 0] < 0.5, 1.2, 0.8),
    "a column": lambda z: np.ones((len(z), 1)),
    "a list": lambda z: [1] * len(z),
}


@pytest.mark.parametrize("name", WRONG_STARTS)
def test_a_wrong_start_is_refined(name):
    x, y = wave(10_000)
    assert rms(lp.fit(x, y, start=WRONG_STARTS[name]).weights() - wave_ratio(y)) < 0.1


def test_a_start_that_is_zero_in_places_gives_finite_weights():
    x, y = wave(2000)
    weights = lp.fit(x, y, start=lambda z: 2.0 * (z[:, 0] < 0.5)).weights()
    assert np.isfinite(weights).all()
    assert weights.mean() == pytest.approx(1, abs=0.15)


def test_a_start_that_scribbles_on_its_argument_harms_nothing():
    def scribbler(points):
        ratio = base_ratio(points)
        points[:] = 0
        return ratio

    x, y = base()
    assert_allclose(
        lp.fit(x, y, start=scribbler).weights(), lp.fit(x, y, start=base_ratio).weights()
    )


@pytest.mark.parametrize(
    "start",
    [lambda z: z[:, 0], lambda z: np.full(len(z), np.nan), lambda z: z**2, lambda z: None],
    ids=["negative", "nan", "two columns", "nothing"],
)
def test_a_start_that_gives_no_ratio_is_refused(start):
    with pytest.raises(ValueError, match="start gave"):
        lp.fit(*base(), start=start)
