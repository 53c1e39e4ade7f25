"""Means in the numerator's population, and average effects."""

import itertools
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from cases import base, rms
from numpy.testing import assert_allclose
from scipy.optimize import brentq
from scipy.special import expit

import lpdr_fast as lp

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def chance(z):
    return expit(z - 0.7)


def study(rows, seed=0):
    """Draws the treated and the controls, with an effect of 1 + z."""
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
        if design == "weights":  # Rows with a high outcome are drawn three times as often.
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


def test_missing_values_dates_and_many_levels_are_adjusted_for():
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


@pytest.mark.parametrize("estimand", ["att", "atc", "ate", "ato"])
def test_each_estimand_averages_over_its_own_population(estimand):
    z = np.linspace(-6, 6, 1001)
    tilt = {"att": chance(z), "atc": 1 - chance(z), "ate": 1}.get(
        estimand, chance(z) * (1 - chance(z))
    )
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
def test_copies_of_a_row_add_information_only_as_counts(how):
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
    assert (high - low) / 2 > 2.7 * found.standard_error  # Student's quantile for 5 values is 2.78.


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


def test_a_rare_share_has_a_positive_bound():
    found = lp.fit(*base()).mean(np.arange(500) < 2)
    low, high = found.confidence_interval()
    assert 0 < low < found.value < high < 0.05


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
        (np.r_[np.nan, np.ones(49)], "outcome has 1 missing"),
        (np.r_[np.inf, np.ones(49)], "1 infinite"),
        (["yes", None] * 25, "outcome has 25 missing"),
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
        ((treated, controls), {"estimand": "all"}, "estimand must be one of"),
        ((treated, controls), {"numerator_weights": "u"}, "treated has no column 'u'"),
    ]:
        with pytest.raises(ValueError, match=cause):
            lp.effect(*tables, outcome="pay", **options)


def test_the_effect_on_the_controls_is_that_on_the_treated_turned_round():
    treated, controls = study(1000)
    ours = lp.effect(treated, controls, outcome="pay", estimand="atc")
    turned = lp.effect(controls, treated, outcome="pay")
    assert ours.value == pytest.approx(-turned.value, abs=0.05 * ours.standard_error)
    assert ours.control_mean.value == pytest.approx(controls.pay.mean())
    assert (ours.control_weights == 1).all()


def test_both_means_and_their_ratio_are_reported():
    rng = np.random.default_rng(0)
    treated, controls = (
        {"z": (z := rng.normal(shift, 1, 4000)), "ill": rng.random(4000) < factor * expit(z) / 3}
        for shift, factor in ((0.5, 2), (0, 1))
    )
    found, base_rate = lp.effect(treated, controls, outcome="ill"), expit(treated["z"]).mean() / 3
    truths = {found.treated_mean: 2 * base_rate, found.control_mean: base_rate, found.ratio: 2}
    for own, truth in truths.items():
        low, high = own.confidence_interval(0.997)
        assert low < truth < high
        assert high - low == pytest.approx(5.94 * own.standard_error, rel=0.03)
    assert found.value == found.treated_mean.value - found.control_mean.value
    assert "their ratio" in repr(found)


@pytest.mark.parametrize("outcome", [lambda pay: pay + 5, lambda pay: pay > 1])
def test_the_ratio_reaches_one_where_the_difference_reaches_zero(outcome):
    groups = [own.assign(pay=outcome(own.pay)) for own in study(200)]
    found = lp.effect(*groups, outcome="pay")
    level = brentq(lambda tail: found.confidence_interval(1 - 10**-tail).low, 1, 15)
    assert found.ratio.confidence_interval(1 - 10**-level).low == pytest.approx(1)


def test_no_events_leave_wilsons_and_newcombes_intervals():
    table = {"z": [0, 1] * 100, "ill": np.zeros(200)}
    top = 1.96**2 / (200 + 1.96**2)
    found = lp.effect(table, {"z": [0, 1] * 100, "ill": np.zeros(200)}, outcome="ill", counts=False)
    assert found.control_mean.confidence_interval() == pytest.approx((0, top), abs=1e-5)
    assert found.confidence_interval() == pytest.approx((-top, top), abs=1e-5)
    assert found.ratio.confidence_interval() == (0, np.inf)


def rare_outcome(rng):
    sizes = (50, 0.2), (500, 0)
    return [{"z": rng.normal(m, 1, n), "y": rng.random(n) < 0.02} for n, m in sizes], {}


def one_large_site(rng):
    sites, labels = (
        rng.normal(size=33),
        (np.repeat(range(3), [180, 10, 10]), np.arange(30, 330) // 10),
    )
    groups = [{"z": rng.normal(size=len(s)), "y": rng.normal(sites[s]), "site": s} for s in labels]
    return groups, {"numerator_clusters": "site", "denominator_clusters": "site"}


def one_large_weight(rng):
    groups = [{"z": rng.normal(size=200), "y": rng.normal(size=200)} for _ in range(2)]
    return groups, {"numerator_weights": np.r_[999, np.ones(199)]}


@pytest.mark.filterwarnings("ignore::lpdr_fast.OverlapWarning")
@pytest.mark.parametrize("draw", [rare_outcome, one_large_site, one_large_weight])
def test_an_interval_holds_where_little_carries_the_estimate(draw):
    covered = []
    for seed in range(80):
        groups, options = draw(np.random.default_rng(seed))
        low, high = lp.effect(*groups, outcome="y", **options).confidence_interval()
        covered.append(low <= 0 <= high)
    assert np.mean(covered) > 0.95 - 3 * (0.95 * 0.05 / 80) ** 0.5


def test_the_order_of_the_rows_changes_nothing():
    groups = [own.assign(pay=np.exp(own.pay)) for own in study(3000)]
    found = [
        lp.effect(*(own.sample(frac=1, random_state=seed) for own in groups), outcome="pay")
        for seed in range(2)
    ]
    assert_allclose(*((own.value, own.standard_error) for own in found), rtol=1e-5)


def test_a_hidden_confounder_of_the_stated_strength_explains_the_effect_away():
    """The hidden variable has a partial correlation of 0.6, and differs by half a deviation."""
    rng, groups = np.random.default_rng(0), []
    for shift in 0.5, 0:
        z, hidden, noise = rng.normal(size=(3, 20_000))
        groups.append({"z": z + shift, "y": z + shift + 3 * (hidden + shift) + 4 * noise})
    found = lp.effect(*groups, outcome="y")
    bias, standardised = found.sensitivity(confidence_level=1e-9)
    assert bias == pytest.approx(found.value)
    assert standardised == pytest.approx(0.6 * 0.5, abs=3 * found.standard_error / 5)
    assert found.sensitivity().bias == found.confidence_interval().low
    assert found.sensitivity(found.value).bias == 0


def test_rare_words_beside_common_ones_are_pooled_with_a_warning():
    names = ["none"] * 300 + ["".join(own) for own in itertools.permutations("abcde")]
    groups = [own.head(420).assign(firm=names) for own in study(2000)]
    with pytest.warns(lp.ColumnWarning, match="'firm'.*only the common ones"):
        assert lp.effect(*groups, outcome="pay").balance.columns[2] == "firm=none"


@pytest.mark.filterwarnings("ignore::lpdr_fast.OverlapWarning")
@pytest.mark.parametrize("seed", range(3))
def test_an_interval_allows_for_what_is_extrapolated(seed):
    """Half of the treated lie beyond the controls, where the outcome stops rising."""
    rng = np.random.default_rng(seed)
    treated, controls = (
        {"z": z, "pay": np.minimum(z, 1) + rng.normal(0, 0.2, 3000)}
        for z in (rng.uniform(0.5, 1.5, 3000), rng.random(3000))
    )
    found = lp.effect(treated, controls, outcome="pay")
    low, high = found.confidence_interval()
    assert low < 0 < high
    allowance = 0.5 * found.uncovered_share * np.std(controls["pay"])
    assert found.uncovered_share == pytest.approx(0.5, abs=0.05)
    assert allowance < found.standard_error < 1.5 * allowance
    low, high = lp.fit(treated["z"], controls["z"]).mean(controls["pay"]).confidence_interval()
    assert low < 0.875 < high
    assert lp.effect(treated, controls, outcome="pay", estimand="ato").standard_error < 0.02
