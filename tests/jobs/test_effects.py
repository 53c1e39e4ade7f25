"""Means in the numerator's population, and average effects."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from cases import base, rms
from numpy.testing import assert_allclose
from scipy.special import expit

import lpdr_fast as lp

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def chance(z):
    return expit(z - 0.7)


def study(rows, seed=0):
    """The treated and the controls. The effect is 1 + z."""
    rng = np.random.default_rng(seed)
    z, other, noise = rng.normal(size=(3, rows))
    is_treated = rng.random(rows) < chance(z)
    pay = 2 * np.sin(z) + other**2 / 2 + is_treated * (1 + z) + noise
    table = pd.DataFrame({"z": z, "other": other, "pay": pay})
    return table[is_treated], table[~is_treated]


@pytest.mark.filterwarnings("ignore::lpdr_fast.OverlapWarning")
@pytest.mark.parametrize("design", ["plain", "weights", "clusters"])
def test_the_standard_error_of_a_mean_is_its_actual_error(design):
    scores = []
    for seed in range(50):
        rng, options = np.random.default_rng([1, seed]), {}
        (x, y), noise = base(400, seed=seed), rng.normal(size=400)
        if design == "weights":  # rows with a high outcome were drawn three times as often
            noise = np.abs(noise) * rng.choice([-1, 1], 400, p=[0.25, 0.75])
            options = {"denominator_weights": np.where(noise > 0, 1, 3)}
        if design == "clusters":
            labels = np.arange(400) // 10
            noise, options = noise + rng.normal(size=40)[labels], {"denominator_clusters": labels}
        found = lp.fit(x, y, bandwidth=2.5, degree=1, **options).mean(
            2 * y[:, 0] + y[:, 1] ** 2 + noise
        )
        scores.append((found.value - 2) / found.standard_error)
    assert abs(np.mean(scores)) < 3 / 50**0.5
    assert rms(scores) == pytest.approx(1, abs=3 / 100**0.5)


def test_the_error_allows_for_the_ratio_being_estimated():
    """A column's own mean is known as well as the numerator knows it, whatever the weights."""
    x, y = base(2000, 500)
    found = lp.fit(x, y).mean(y[:, 0])
    assert found.value == pytest.approx(x[:, 0].mean(), abs=0.005)
    assert found.standard_error == pytest.approx(x[:, 0].std() / 2000**0.5, rel=0.05)
    assert found.unadjusted == pytest.approx(y[:, 0].mean())


def test_the_regression_mends_a_wrong_ratio():
    x, y = base(3000)
    model, outcome = lp.fit(x, y, bandwidth=100, degree=0), np.exp(y[:, 0] / 2)
    found, truth = model.mean(outcome), np.exp(0.375)
    assert abs(np.average(outcome, weights=model.weights()) - truth) > 10 * found.standard_error
    assert abs(found.value - truth) < 3 * found.standard_error


def test_gaps_dates_and_many_levels_are_adjusted_for():
    rng, rows = np.random.default_rng(0), 8000
    shop, day, size = rng.integers(200, size=rows), rng.normal(size=rows), rng.normal(size=rows)
    is_gap = rng.random(rows) < 0.2
    lean = rng.normal(size=200)[shop] + day + is_gap
    is_treated = rng.random(rows) < expit(lean / 2)
    table = pd.DataFrame(
        {
            "shop": shop.astype(str),
            "day": pd.Timestamp("2024") + pd.to_timedelta(100 * day, "D"),
            "size": np.where(is_gap, np.nan, size),
            "sales": lean + 0.5 * is_treated + rng.normal(size=rows),
        }
    )
    found = lp.effect(table[is_treated], table[~is_treated], outcome="sales")
    assert abs(found.value - 0.5) < 3 * found.standard_error < 0.12
    assert found.unadjusted > 1.3


@pytest.mark.parametrize("estimand", ["att", "ate", "ato"])
def test_each_estimand_averages_over_its_own_population(estimand):
    z = np.linspace(-6, 6, 1001)
    tilt = {"att": chance(z), "ate": 1, "ato": chance(z) * (1 - chance(z))}[estimand]
    truth = np.average(1 + z, weights=tilt * np.exp(-(z**2) / 2))
    treated, controls = study(12_000)
    found = lp.effect(treated, controls, outcome="pay", estimand=estimand)
    assert abs(found.value - truth) < 3 * found.standard_error < 0.12
    for group, weights in (treated, found.treated_weights), (controls, found.control_weights):
        assert np.average(1 + group.z, weights=weights) == pytest.approx(truth, abs=0.1)
    assert found.balance.columns == ("z", "other")
    assert abs(found.balance.balance_after[0]) < 0.08 < 0.8 < found.balance.balance_before[0]


def test_the_effect_on_the_treated_is_their_mean_less_the_weighted_one():
    treated, controls = study(1000)
    mean = lp.fit(treated[["z", "other"]], controls[["z", "other"]]).mean(controls.pay)
    forms = [
        (treated, controls[["pay", "other", "z"]], "pay"),
        (treated.values, controls.values, 2),
    ]
    forms.append((pl.from_pandas(treated), pl.from_pandas(controls), "pay"))
    for x, y, name in forms:
        assert lp.effect(x, y, outcome=name).value == pytest.approx(treated.pay.mean() - mean.value)


def test_swapping_the_groups_turns_the_ate_round():
    treated, controls = study(1000)
    a, b = (
        lp.effect(*pair, outcome="pay", estimand="ate")
        for pair in ((treated, controls), (controls, treated))
    )
    assert a.value == pytest.approx(-b.value, abs=0.05 * a.standard_error)


def test_design_weights_set_the_mixture_and_may_be_named():
    treated, controls = study(6000)
    treated, controls = treated.iloc[::4].assign(u=4.0), controls.assign(u=1.0)
    options = {"numerator_weights": "u", "denominator_weights": "u"}
    found = lp.effect(treated, controls, outcome="pay", estimand="ate", **options)
    assert abs(found.value - 1) < 3 * found.standard_error < 0.25
    assert found.balance.columns == ("z", "other")


@pytest.mark.filterwarnings("ignore::lpdr_fast.OverlapWarning")
@pytest.mark.parametrize("how", ["counts", "clusters"])
def test_copies_of_a_row_are_news_only_as_counts(how):
    groups = study(1500)
    once = lp.effect(*groups, outcome="pay")
    if how == "counts":
        options = {"numerator_weights": "k", "denominator_weights": "k", "counts": True}
        groups = [group.assign(k=4) for group in groups]
    else:
        options = {"numerator_clusters": "k", "denominator_clusters": "k"}
        groups = [pd.concat([group.assign(k=group.index)] * 4) for group in groups]
    found = lp.effect(*groups, outcome="pay", **options)
    expected = once.standard_error / (2 if how == "counts" else 1)
    assert found.standard_error == pytest.approx(expected, rel=0.15)


def test_few_clusters_widen_the_interval():
    x, y = base()
    labels = np.arange(500) % 5
    found = lp.fit(x, y, denominator_clusters=labels).mean(labels + y[:, 0])
    low, high = found.confidence_interval()
    assert (high - low) / 2 > 2.7 * found.standard_error  # Student's is 2.78, for 5 values


def test_the_outcome_may_have_any_unit_or_be_constant():
    x, y = base()
    model, outcome = lp.fit(x, y), y[:, 0] + np.random.default_rng(1).normal(size=500)
    plain = model.mean(outcome)
    for scale, offset in (1e-100, 0), (-1e100, 0), (1, 1e9):
        found = model.mean(outcome * scale + offset)
        assert_allclose((found.value - offset) / scale, plain.value, rtol=1e-5)
        assert_allclose(found.standard_error / abs(scale), plain.standard_error, rtol=1e-5)
    assert tuple(model.mean(np.full(500, 0.1)).confidence_interval()) == (0.1, 0.1)
    assert model.mean(outcome > 0).value == model.mean((outcome > 0) * 1.0).value


def test_a_rare_share_has_no_negative_bound():
    found = lp.fit(*base()).mean(np.arange(500) < 2)
    low, high = found.confidence_interval()
    assert low == 0 < found.value < high < 0.05


def test_weak_confounders_that_both_fits_drop_are_still_adjusted_for():
    """Each of 20 columns is a little wider in the numerator, and adds a little to the outcome."""
    errors = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        x, y = rng.normal(size=(2, 600, 20))
        model = lp.fit(x := 1.07 * x, y, start=None, bandwidth=1e3, degree=0)
        found = model.mean(np.abs(y).sum(1) + rng.normal(0, 12, 600))
        errors.append((found.value - found.unadjusted) / (np.abs(x) - np.abs(y)).sum(1).mean())
    assert np.mean(errors) == pytest.approx(1, abs=0.55)


def test_rows_of_weight_zero_need_no_outcome():
    x, y = base()
    outcome, weights = np.r_[np.nan, y[1:].sum(1)], np.r_[0, np.ones(499)]
    found = lp.fit(x, y, denominator_weights=weights).mean(outcome)
    assert found.value == pytest.approx(lp.fit(x, y[1:]).mean(outcome[1:]).value, abs=0.005)


def test_only_the_overlap_that_an_estimand_needs_is_warned_of():
    treated, controls = study(3000)
    treated = treated[treated.z > -0.3]
    with pytest.warns(lp.OverlapWarning, match="controls are not covered.*'z'") as caught:
        assert lp.effect(treated, controls, outcome="pay", estimand="ate").uncovered_share > 0.3
    assert [warning.filename for warning in caught] == [__file__]
    for pair, estimand in ((treated, controls), "att"), ((controls, treated), "ato"):
        with warnings.catch_warnings(action="error"):
            lp.effect(*pair, outcome="pay", estimand=estimand)


@pytest.mark.parametrize(
    ("outcome", "cause"),
    [
        (np.ones(49), "each of the denominator's 50 rows"),
        (np.ones((50, 2)), "one value"),
        (np.r_[np.nan, np.ones(49)], "outcome has 1 missing"),
        (np.r_[np.inf, np.ones(49)], "1 infinite"),
        (["yes", "no"] * 25, "outcome has 50 text"),
        (np.arange(50).astype("datetime64[D]"), "outcome.* holds dates"),
        ("pay", "not a name"),
    ],
)
def test_a_bad_outcome_is_refused(outcome, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        lp.fit(*base(50)).mean(outcome)


def test_bad_tables_are_refused():
    treated, controls = study(100)
    for tables, options, cause in [
        ((treated, controls.drop(columns="pay")), {}, "controls has no column 'pay'"),
        ((treated.assign(pay=np.nan), controls), {}, "'pay' of the treated has .* missing"),
        ((treated[["pay"]], controls[["pay"]]), {}, "no column to adjust for"),
        ((treated, controls), {"estimand": "atc"}, "estimand must be one of"),
        ((treated, controls), {"numerator_weights": "u"}, "treated has no column 'u'"),
    ]:
        with pytest.raises(ValueError, match=cause):
            lp.effect(*tables, outcome="pay", **options)
