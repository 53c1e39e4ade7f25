"""Tests maps of risk over space and time."""

import datetime
import json
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import shapely
from map_cases import SQUARE, at, distances
from scipy import sparse, special, stats

import lpdr_fast as lp
from lpdr_fast.engine.episodes import Binomials

QUICK = {"window": SQUARE, "resolution": 16, "permutations": 39}


def outbreak(seed=0, extra=120, spans=((75, 100),), spread=0.5):
    """Returns rows of x, y and time. The extra cases lie around (7, 3), in each span of time."""
    rng = np.random.default_rng(seed)
    cases, controls = (rng.uniform(0, (10, 10, 100), (rows, 3)) for rows in (500, 1500))
    controls[:2, 2] = 0, 100
    clusters = [
        np.c_[rng.normal((7, 3), spread, (extra, 2)), rng.uniform(*span, extra)] for span in spans
    ]
    return np.vstack([cases, *clusters]), controls


def maps_of(cases, controls, convert=np.asarray, **options):
    times = convert(cases[:, 2]), convert(controls[:, 2])
    return lp.risk_map(cases[:, :2], controls[:, :2], times=times, **QUICK | options)


@pytest.fixture(scope="module")
def risk():
    return maps_of(*outbreak(), resolution=32)


def test_a_late_cluster_is_found_then_as_on_a_map_of_its_own_rows(risk):
    late, early = risk.at(90), risk.at(60)
    assert isinstance(late, lp.RiskMap) and late.period[0] <= 90 < late.period[1]
    rows = (part[part[:, 2] >= late.phase[0], :2] for part in outbreak())
    alone = lp.risk_map(*rows, window=SQUARE, resolution=32)
    assert at(late, late.log_risk, 7, 3) > 1.5
    assert np.abs(late.log_risk - alone.log_risk).mean() < 0.1
    assert at(late, late.significant(), 7, 3)
    assert distances(late, 7, 3)[late.significant()].max() < 3
    assert abs(at(early, early.log_risk, 7, 3)) < 0.5
    assert early.phase[1] == late.phase[0] == pytest.approx(75, abs=5)
    assert risk.when() == f"from {late.phase[0]:.6g} to 100"
    assert (late.adjusted_p_value >= late.p_value).all()


@pytest.mark.parametrize(("extra", "spread"), [(60, 0.5), (600, 0.5), (60, 0.05)])
def test_no_strength_smears_a_cluster_backwards(extra, spread):
    runs, early = 6, 0
    for seed in range(runs):
        risk = maps_of(*outbreak(seed, extra, spread=spread))
        assert at(risk.at(88), risk.at(88).significant(), 7, 3)
        early += risk.significant()[risk.times < 65].any()
    assert early <= stats.binom.ppf(0.999, runs, 0.05)


def test_two_outbreaks_leave_the_time_between_and_after_them_clear():
    risk = maps_of(*outbreak(spans=((20, 40), (60, 80))))
    found = [risk.at(time).significant().any() for time in (5, 30, 50, 70, 95)]
    assert found == [False, True, False, True, False]


def test_a_steady_excess_too_weak_for_any_period_is_found():
    cases, controls = outbreak(extra=60, spans=((0, 100),))
    risk = maps_of(cases, controls)
    assert risk.at(50).phase == (0, 100)
    assert at(risk.at(50), risk.at(50).significant(), 7, 3)
    whole = lp.risk_map(cases[:, :2], controls[:, :2], **QUICK)
    assert np.corrcoef(whole.log_risk.ravel(), risk.at(50).log_risk.ravel())[0, 1] > 0.9


def growing(seed):
    """Returns cases that multiply as everyone moves east, so only time ties them to a place."""
    rng = np.random.default_rng(seed)
    times = 100 * rng.power(3, 300), rng.uniform(0, 100, 900)
    return [np.c_[rng.uniform(0, (7, 10), (len(t), 2)) + np.outer(t, (0.03, 0)), t] for t in times]


def test_the_level_holds_over_all_times_though_cases_grow_and_people_move():
    runs, least, pointwise = 50, [], []
    for seed in range(runs):
        risk = maps_of(*growing(seed), degree=0, bandwidth=2.5, rng=seed)
        table = risk.table()
        least.append(table["adjusted_p_value"].min())
        pointwise.append(np.mean(table["p_value"] <= 0.05))
    assert 0.002 < np.mean(pointwise) < 0.05 + 3 * stats.sem(pointwise)
    for level in 0.05, 0.3:
        assert np.less_equal(least, level).sum() <= stats.binom.ppf(0.999, runs, level)
    assert np.less_equal(least, 0.3).sum() >= stats.binom.ppf(0.001, runs, 0.2)


def test_only_joint_risk_counts_a_rise_everywhere():
    cases, controls = outbreak(extra=0)
    cases = np.r_[cases, np.random.default_rng(1).uniform((0, 0, 75), (10, 10, 100), (500, 3))]
    given, joint = (maps_of(cases, controls, conditional=part) for part in (True, False))
    assert abs(np.median(given.at(90).log_risk)) < 0.1
    assert not given.significant().any()
    # The standard error of each level is about 0.07.
    assert np.median(joint.at(90).log_risk) == pytest.approx(np.log(2.5), abs=0.25)
    assert np.median(joint.at(30).log_risk) == pytest.approx(np.log(0.5), abs=0.25)
    assert joint.at(90).significant().any() and not joint.at(30).significant().any()


def test_counts_give_the_maps_of_their_rows():
    cases, controls = (np.floor(rows / (1, 1, 10)) for rows in outbreak())
    (x, n), (y, m) = (np.unique(rows, axis=0, return_counts=True) for rows in (cases, controls))
    counted = maps_of(x, y, numerator_weights=n, denominator_weights=m).to_frame()
    pd.testing.assert_frame_equal(counted, maps_of(cases, controls).to_frame())
    assert sorted(set(counted["time"])) == list(range(11))
    assert set(counted["time"][counted["adjusted_p_value"] <= 0.05]) == {7, 8, 9}


def test_a_period_begins_at_each_census():
    cases, controls = outbreak()
    controls[:, 2] = np.minimum(controls[:, 2] // 25 * 25, 75)
    risk = maps_of(cases, controls)
    assert risk.times.tolist() == [0, 25, 50, 75]
    assert risk.significant().any((1, 2)).tolist() == [False, False, False, True]


def as_dates(days):
    return np.datetime64("2024-01-01") + days.astype(int)


@pytest.mark.parametrize(
    ("convert", "time"),
    [
        (as_dates, "2024-03-31"),
        (lambda days: pd.Series(as_dates(days)).dt.tz_localize("UTC"), datetime.date(2024, 3, 31)),
        (lambda days: as_dates(days).astype(str).tolist(), pd.Timestamp("2024-03-31")),
        (lambda days: pd.to_timedelta(days.astype(int), "D"), datetime.timedelta(90)),
        (lambda days: (days.astype(int) + 1900).astype(str), 1990),
        (lambda days: pd.Categorical(days.astype(int)), "90"),
    ],
    ids=["dates", "zoned", "text", "durations", "years as text", "categories"],
)
def test_every_kind_of_time_gives_the_same_map(convert, time):
    found, plain = maps_of(*outbreak(), convert), maps_of(*outbreak(), np.floor)
    np.testing.assert_array_equal(found.at(time).p_value, plain.at(90).p_value)
    assert [found.at(start) for start in found.times] == list(found.maps)
    assert json.dumps(found.contours(times=[time]))


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (lambda a, b: (a, None), "both samples need a time"),
        (lambda a, b: a, "must be a pair"),
        (lambda a, b: (a, b[1:]), "control_times has 1,499 values for 1,500 rows"),
        (lambda a, b: (np.r_[np.nan, a[1:]], b), "case_times .* 1 missing"),
        (lambda a, b: (as_dates(a), [None, *as_dates(b[1:])]), "control_times .* 1 missing"),
        (lambda a, b: (0 * a, 0 * b), "all the times are equal"),
        (lambda a, b: (a, 0 * b), "controls' times are all equal"),
        (lambda a, b: (["spring"] * len(a), ["winter"] * len(b)), "labels such as 'spring'"),
        (lambda a, b: (as_dates(a), b), "dates in the case_times, but numbers in the control"),
        (lambda a, b: (np.c_[a, a], b), "case_times has 2 columns"),
    ],
)
def test_bad_times_are_named(times, message):
    cases, controls = outbreak()
    with pytest.raises((ValueError, TypeError), match=message):
        lp.risk_map(cases[:, :2], controls[:, :2], times=times(cases[:, 2], controls[:, 2]))


@pytest.mark.parametrize(
    ("time", "message"),
    [
        (100.5, "100.5 is outside the data, which run from 0 to 100"),
        (-1, "outside the data"),
        (np.nan, "missing"),
        ("2024-01-01", "where numbers are expected"),
        ([1, 2], "one time"),
    ],
)
def test_a_time_that_has_no_map_is_named(risk, time, message):
    with pytest.raises(ValueError, match=message):
        risk.at(time)


def test_the_ends_of_the_interval_that_times_were_drawn_from_have_maps(risk):
    assert (risk.at(-0.1), risk.at(100.1)) == (risk.maps[0], risk.maps[-1])


def test_periods_before_the_first_case_are_not_marked_and_say_so():
    cases, controls = outbreak()
    risk = maps_of(cases[cases[:, 2] > 75], controls)
    assert risk.at(90).significant().any() and not risk.significant()[risk.times < 65].any()
    titles = [ax.get_title() for ax in risk.plot([30, 90]).axes[:2]]
    assert ["no cases" in title for title in titles] == [True, False]
    plt.close("all")


def test_small_multiples_share_a_scale_and_outline_only_the_late_cluster(risk):
    figure = risk.plot([10, 50, 90])
    figure.draw_without_rendering()
    panels = [ax for ax in figure.axes if ax.images]
    assert len({ax.images[0].get_clim() for ax in panels}) == 1
    is_solid = [any(c.get_linewidth()[0] > 1 for c in ax.collections) for ax in panels]
    assert is_solid == [False, False, True]
    assert panels[2].get_title() == risk.at(90).plot().get_title() != panels[1].get_title()
    legend = figure.legends[0].get_window_extent()
    assert not any(legend.overlaps(ax.get_tightbbox()) for ax in panels)
    assert sum(bool(ax.images) for ax in risk.plot().axes) == 8
    plt.close("all")


def test_contours_carry_their_periods_and_survive_pickling(risk):
    features = pickle.loads(pickle.dumps(risk)).contours()["features"]
    starts = {
        part["properties"]["start"]
        for part in features
        if shapely.geometry.shape(part["geometry"]).contains(shapely.Point(7, 3))
    }
    assert starts == set(risk.times[risk.times >= risk.at(90).phase[0]])


@pytest.mark.parametrize("chance", [0.02, 0.5, 0.9])
def test_the_search_finds_the_greatest_deviance_of_any_run(chance):
    rng, windows, periods, rows = np.random.default_rng(0), 30, 5, 400
    weights = rng.random((windows, 1, rows)) * (rng.random((windows, 1, rows)) < 0.1)
    kernel = weights * (np.arange(rows) % periods == np.arange(periods)[:, None])
    labels = (rng.random((rows, 20)) < chance) * 1.0
    moments = np.array([kernel.sum(2), (kernel**2).sum(2), kernel @ labels[:, 0]])
    binomials = Binomials.of(moments, np.full(periods, chance), np.full(periods, np.inf), 1)
    expected = np.zeros((2, 20))
    for first, stop in zip(*np.triu_indices(periods + 1, 1), strict=True):
        part = kernel[:, first:stop].sum(1)
        mass = part.sum(1, keepdims=True)
        share = np.clip(part @ labels / mass, 0, 1)
        ratio = special.rel_entr(share, chance) + special.rel_entr(1 - share, 1 - chance)
        signed = np.sign(share - chance) * ratio * mass**2 / (part**2).sum(1, keepdims=True)
        expected = np.maximum(expected, [signed.max(0), -signed.min(0)])
    matrix = sparse.csr_array(kernel.reshape(-1, rows))
    np.testing.assert_allclose(binomials.extremes(matrix, labels, 0 * expected), expected, 1e-9)
