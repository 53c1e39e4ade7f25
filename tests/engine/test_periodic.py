"""Tests periodic columns, whose results must not depend on where the user's zero lies."""

import datetime
import re

import numpy as np
import oracle
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lpdr_fast as lp

COMPASS = np.arange(0, 360, 5.0)
SEAM = np.array([-1e-7, 1e-7, 720 + 1e-7])


def lobes(angles):
    return 1 + 0.5 * np.sin(np.radians(2 * angles)) + 0.3 * np.cos(np.radians(3 * angles + 40))


def sample_of_lobes(rows, seed):
    rng = np.random.default_rng(seed)
    angles = rng.uniform(0, 360, 3 * rows)
    return angles[1.8 * rng.random(3 * rows) < lobes(angles)][:rows], rng.uniform(0, 360, rows)


def about(rows, point, periods):
    """Returns the rows, each moved by whole periods to lie nearest to the point."""
    return (
        rows - np.where(periods, np.rint((rows - point) / np.maximum(periods, 1e-9)), 0) * periods
    )


@pytest.mark.parametrize("rows", [300, 6000])
@pytest.mark.parametrize(
    ("periods", "bandwidth", "degree"),
    [([24], [5], 2), ([24], [12], 3), ([0, 24], [9, 6], 2), ([12, 24], [4, 7], 1)],
)
def test_a_given_window_wraps_as_the_oracle_does(periods, bandwidth, degree, rows):
    rng, periods = np.random.default_rng(0), np.array(periods)
    x, y = rng.uniform(-24, 48, (2, rows, len(periods)))
    points = rng.uniform(-2, 26, (rows // 3, len(periods)))
    weights = rng.random(rows) + 0.5
    options = {"degree": degree, "bandwidth": bandwidth, "denominator_weights": weights}
    model = lp.fit(x, y, periodic={i: p for i, p in enumerate(periods) if p}, **options)
    found = model.derivatives(points, 1)
    for i, point in enumerate(points[:15]):
        moved = (about(own, point, periods) for own in (x, y))
        truth, wanted = oracle.estimate(*moved, [point], **options), slice(len(periods) + 1)
        np.testing.assert_allclose(found.value[i], truth.value[0, wanted], 1e-7, 1e-9)
        np.testing.assert_allclose(
            found.covariance[i], truth.covariance[0, wanted, wanted], 1e-6, 1e-10
        )


def test_a_level_that_was_never_seen_has_no_rows_round_the_circle():
    x, y = ({"hour": own / 15, "site": ["a", "b"] * 250} for own in sample_of_lobes(500, 0))
    model = lp.fit(x, y, periodic={"hour": 24}, bandwidth=12, degree=0)
    found = model.predict({"hour": [0, 0, 24], "site": ["c", "a", "a"]})
    assert np.isnan(found[0]) and found[1] == found[2] > 0


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (2000, {}),
        (2000, {"start": None}),
        (2000, {"start": "quadratic", "method": "exact"}),
        (2000, {"bandwidth": 40, "degree": 2, "method": "blended"}),
        (30_000, {}),
    ],
)
def test_r_and_its_derivatives_join_up(rows, options):
    model = lp.fit(*sample_of_lobes(rows, 1), periodic=360, **options)
    assert np.sqrt(np.mean((model.predict(COMPASS) - lobes(COMPASS)) ** 2)) < 7 / rows**0.5
    # The fit has a cut of its own, opposite the rows' mean, so the whole circle is checked.
    fine = np.linspace(0, 360, 36_001)
    assert np.abs(np.diff(model.predict(fine))).max() < 1e-3
    for order in range(3):
        found = model.estimate(SEAM, derivative=order)
        for values in found.value, *found.confidence_interval():
            np.testing.assert_allclose(values, values[0], 1e-5, 1e-9)
    np.testing.assert_array_equal(found.points["x0"], SEAM)


def test_the_slope_is_that_of_the_start():
    rng = np.random.default_rng(2)
    x, y = (np.degrees(rng.vonmises(centre, 20, 3000)) for centre in (0.1, 0))
    model, points = lp.fit(x, y, periodic=360), np.array([-10, 0, 10.0])
    assert model.fitted.ratio.fit is None
    slopes = (model.predict(points + 1e-4) - model.predict(points - 1e-4)) / 2e-4
    np.testing.assert_allclose(model.estimate(points, derivative=1).value, slopes, 1e-6)


@settings(max_examples=8, derandomize=True, deadline=None)
@given(st.floats(-1000, 1000))
def test_turning_the_compass_turns_the_fit(turn):
    x, y = sample_of_lobes(1500, 3)
    turned = lp.fit(x + turn, y + turn, periodic=360).predict(COMPASS + turn)
    np.testing.assert_allclose(turned, lp.fit(x, y, periodic=360).predict(COMPASS), atol=1e-3)


def test_the_seam_is_no_worse_than_any_other_place():
    """r is the same at 0 and a third of a turn away, so the two errors have one law."""
    errors, covered, points = [], [], np.array([0, 120, 240.0])
    for seed in range(60):
        rng = np.random.default_rng(seed)
        angles = rng.uniform(0, 360, 2000)
        x = angles[1.7 * rng.random(2000) < 1 + 0.7 * np.cos(np.radians(3 * angles))]
        found = lp.fit(x, rng.uniform(0, 360, 1000), periodic=360).estimate(points)
        errors.append(found.value - 1.7)
        covered.append(np.searchsorted([own[0] for own in found.confidence_interval()], 1.7) == 1)
    squares = np.square(errors).mean(0)
    # The log of that ratio has a standard error of sqrt(2 / 60 + 2 / 120) = 0.22.
    assert abs(np.log(squares[0] / squares[1:].mean())) < 0.67
    assert np.mean(covered) > 0.95 - 3 * 0.028


def test_rows_on_a_short_arc_across_the_seam_are_fitted_as_on_a_line():
    rng = np.random.default_rng(4)
    x, y = rng.normal(0.5, 0.7, 4000), rng.normal(0, 1, 4000)
    points = np.linspace(-1.5, 1.5, 31)
    truth = np.exp(points**2 / 2 - (points - 0.5) ** 2 / 0.98) / 0.7
    model = lp.fit(x % 360, y % 360, periodic=360)
    assert np.abs(model.predict(points) - truth).max() < 0.15
    assert model.estimate([0, 180, 359]).status.tolist() == ["ok", "extrapolated", "ok"]


def table_of(rows, rng, strength):
    hour, load = rng.integers(0, 24, 4 * rows), rng.normal(size=4 * rows)
    wind = np.where(rng.random(4 * rows) < 0.1, np.nan, rng.uniform(0, 360, 4 * rows))
    frame = pd.DataFrame({"hour": hour, "wind": wind, "load": load})
    return frame[2 * rng.random(4 * rows) < 1 + strength * pattern(frame)].head(rows)


def pattern(frame):
    turn = np.radians(frame.wind) - 2 * np.pi * frame.hour / 24
    return np.nan_to_num(np.cos(turn))


@pytest.mark.parametrize("rows", [3000, 25_000])
def test_two_periods_interact_among_gaps_and_survive_saving(rows, tmp_path):
    rng = np.random.default_rng(5)
    x, y = table_of(rows, rng, 0.8), table_of(rows, rng, 0)
    model = lp.fit(x, y, periodic={"hour": 24, "wind": 360})
    found = model.predict(y)
    assert np.sqrt(np.mean((found - 1 - 0.8 * pattern(y)) ** 2)) < 0.16
    later = y.assign(hour=y.hour + 24, wind=y.wind - 360)
    np.testing.assert_allclose(model.predict(later), found, 1e-9)
    assert model.explain().parts[0].description == "hour and wind"
    model.save(tmp_path / "model.lpdr")
    for own in (model, lp.load(tmp_path / "model.lpdr")):
        np.testing.assert_allclose(own.estimate(later[:200]).value, found[:200], 1e-9)


@pytest.mark.parametrize("options", [{}, {"bandwidth": 40, "degree": 1}])
def test_a_saved_local_fit_still_wraps(options, tmp_path):
    model = lp.fit(*sample_of_lobes(2000, 6), periodic=360, start=None, **options)
    model.save(tmp_path / "model.lpdr", rows=bool(options))
    loaded, points = lp.load(tmp_path / "model.lpdr"), COMPASS - 360
    np.testing.assert_allclose(loaded.predict(points), model.predict(COMPASS), 1e-10)
    bands = (own.estimate(points).confidence_interval(simultaneous=True) for own in (loaded, model))
    np.testing.assert_allclose(*bands, 1e-6)


def test_balance_and_calibration_use_the_cosine_and_the_sine():
    rng = np.random.default_rng(7)
    x, y = np.degrees(rng.vonmises(0.5, 1, 800)), rng.uniform(0, 360, 800)
    model = lp.fit({"wind": x}, {"wind": y}, periodic={"wind": 360})
    assert model.summary().columns == ("wind (cosine)", "wind (sine)")
    turns = np.average(np.exp(1j * np.radians(y)), weights=model.weights(calibrate=True))
    assert turns == pytest.approx(np.exp(1j * np.radians(x)).mean(), abs=1e-7)


@pytest.mark.parametrize("options", [{}, {"bandwidth": 50, "degree": 1}])
def test_a_batch_wraps_as_single_fits_do(options):
    xs, ys = zip(*(sample_of_lobes(400, seed) for seed in range(3)), strict=True)
    xs = [own - 360 for own in xs]
    found = lp.fit_many(xs, list(ys), periodic=360, **options).estimate(SEAM)
    for i, pair in enumerate(zip(xs, ys, strict=True)):
        alone = lp.fit(*pair, periodic=360, **options).estimate(SEAM)
        np.testing.assert_allclose(found.value[i], alone.value, 1e-9)
        np.testing.assert_allclose(found.standard_error[i], alone.standard_error, 1e-7)


def test_an_effect_is_adjusted_for_a_periodic_confounder():
    rng = np.random.default_rng(8)
    x, y = (
        {"wind": own, "yield": 3 * lobes(own) + rng.normal(size=2000)}
        for own in sample_of_lobes(2000, 8)
    )
    found = lp.effect(x, y, outcome="yield", periodic={"wind": 360})
    assert abs(found.value) < 3 * found.standard_error < 0.15


def as_times(angles):
    return [(datetime.datetime.min + datetime.timedelta(days=a / 360)).time() for a in angles]


@pytest.mark.parametrize(
    "written",
    [
        as_times,
        lambda angles: pl.Series(as_times(angles)),
        lambda angles: [own.isoformat("seconds") for own in as_times(angles)],
        lambda angles: [own.isoformat("minutes") for own in as_times(angles)],
    ],
)
def test_a_time_of_day_is_periodic_by_itself(written):
    x, y = ({"at": written(own)} for own in sample_of_lobes(1000, 9))
    midnight = {"at": np.array([0, 24], "m8[h]")}
    assert np.ptp(lp.fit(x, y).predict(midnight)) == 0
    assert np.ptp(lp.fit(x, y, periodic={"at": None}).predict(midnight)) > 0.01


@pytest.mark.parametrize("hours", [3, 30])
def test_times_that_do_not_span_a_day_are_durations(hours):
    texts = [f"{minute // 60}:{minute % 60:02}:00" for minute in range(60 * hours)]
    assert not lp.fit(texts[::2], texts[1::2]).fitted.schema.periods


def test_dates_take_a_duration_or_days():
    x, y = (
        np.datetime64("2024-01-01", "s") + (own / 360 * 7 * 86_400).astype(int)
        for own in sample_of_lobes(1000, 10)
    )
    found = lp.fit(x, y, periodic=np.timedelta64(1, "W")).predict(y + np.timedelta64(70, "D"))
    np.testing.assert_allclose(found, lp.fit(x, y, periodic=7).predict(y), 1e-7)


@pytest.mark.parametrize("call", [lp.fit, lambda x, y, **more: lp.fit_many([x], [y], **more)])
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"periodic": {"wind": 0}}, "period of column 'wind' must be a positive number"),
        ({"periodic": {"wind": "360"}}, "period of column 'wind' must be a positive number"),
        ({"periodic": {"wind": np.nan}}, "period of column 'wind' must be a positive number"),
        ({"periodic": {"Wind": 360}}, r"periodic names \['Wind'\], but the columns are"),
        ({"periodic": 360}, "must map each periodic one to its period"),
        ({"periodic": {"site": 2}}, "column 'site' is read as labels"),
        ({"periodic": {"wind": datetime.timedelta(1)}}, "its period must be a number"),
        ({"periodic": {"wind": 360}, "bandwidth": 200}, "at most half of its period of 360"),
    ],
)
def test_a_bad_period_is_named(call, options, cause):
    table = {"wind": COMPASS, "site": ["a", "b"] * 36}
    with pytest.raises(ValueError, match=cause):
        call(table, table, **options)


@pytest.mark.parametrize("options", [{}, {"bandwidth": 30}])
def test_the_equality_test_sees_directions_and_not_their_spelling(options):
    x, y = sample_of_lobes(1000, 11)
    options = options | {"periodic": 360, "permutations": 199}
    assert lp.equality_test(x, y, **options).pvalue == 0.005
    assert lp.equality_test(y[:500] - 360, y[500:], **options).pvalue > 0.05


def test_a_constant_direction_has_rows_only_near_itself():
    x, y = ({"wind": np.full(300, 10), "z": own} for own in sample_of_lobes(300, 12))
    model = lp.fit(x, y, periodic={"wind": 360}, bandwidth=30)
    near, across, far = model.predict({"wind": [5, 355, 100], "z": [90] * 3})
    assert near == across > 0 and np.isnan(far)


def test_a_model_with_the_most_periodic_axes_can_be_loaded(tmp_path):
    rng = np.random.default_rng(13)
    x, y = rng.vonmises(0, 1, (200, 5)), rng.uniform(0, 2 * np.pi, (200, 5))
    model = lp.fit(x, y, periodic=dict.fromkeys(range(5), 2 * np.pi), start=None)
    model.save(tmp_path / "model.lpdr")
    np.testing.assert_allclose(
        lp.load(tmp_path / "model.lpdr").predict(y[:9]), model.predict(y[:9])
    )


def winds(rng, rows, direction):
    return {"wind": np.degrees(rng.vonmises(np.radians(direction), 8, rows)) % 360}


def test_a_report_says_that_a_direction_turned_across_the_seam():
    rng = np.random.default_rng(14)
    report = lp.compare(winds(rng, 3000, 10), winds(rng, 3000, 350), periodic={"wind": 360})
    words = re.match(r"turned forward: median (\S+) \(was (\S+)\)", report.columns[0].description)
    assert list(map(float, words.groups())) == pytest.approx([10, 350], abs=2)
    new, old = ({"at": as_times(winds(rng, 3000, own)["wind"])} for own in (352, 8))
    assert re.match(
        r"earlier: median 23:\d\d \(was 00:", lp.compare(new, old).columns[0].description
    )


@pytest.mark.parametrize("is_named", [True, False])
def test_a_monitor_takes_no_other_spelling_of_a_direction_for_a_change(is_named):
    rng = np.random.default_rng(15)
    same, old = (winds(rng, 1000, 0)["wind"] for _ in range(2))
    new, respelt, reference = (
        {"wind": own} if is_named else own for own in (same, same - 360, old)
    )
    periodic = {"wind" if is_named else 0: 360}
    found, expected = (lp.monitor([own], reference, periodic=periodic) for own in (respelt, new))
    assert found.batches[0].divergence == pytest.approx(expected.batches[0].divergence)
    assert found.batches[0].divergence < 0.02 and found.report(0).divergence.value < 0.02
