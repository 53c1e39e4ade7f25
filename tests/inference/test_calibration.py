"""Weights that are calibrated to exact balance."""

import numpy as np
import pandas as pd
import pytest
from cases import base
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import lpdr_fast as lp

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def people(rows, shift, seed=0):
    rng = np.random.default_rng([seed, shift > 0])
    age, town = rng.normal(40 + 5 * shift, 10, rows), rng.binomial(5, 0.45 + 0.1 * shift, rows)
    return pd.DataFrame(
        {
            "age": age,
            "months": 12 * age,
            "pay": np.where(
                rng.random(rows) < 0.1 + 0.1 * shift, np.nan, rng.lognormal(9, 1, rows)
            ),
            "joined": pd.Timestamp("2020") + pd.to_timedelta(rng.normal(shift, 3, rows), "D"),
            "town": np.array(list("abcdef"))[town],
            "region": np.where(town < 3, "north", "south"),
            "same": 0.1,
        }
    )


def means(table, weights):
    days = (table.joined - pd.Timestamp("2020")).dt.total_seconds() / 86400
    plain = pd.get_dummies(table.assign(joined=days, gap=table.pay.isna())).astype(float)
    return plain.mul(weights, axis=0).sum() / plain.notna().mul(weights, axis=0).sum()


@settings(max_examples=5)
@given(st.integers(0, 1000), st.booleans(), st.sampled_from([None, 5.0]))
def test_every_mean_and_share_is_matched(seed, is_weighted, cap):
    x, y = people(900, 1, seed), people(1200, 0, seed)
    u, v = (np.random.default_rng(seed).integers(0, 4, len(t)) ** is_weighted for t in (x, y))
    model = lp.fit(x, y, numerator_weights=u, denominator_weights=v)
    weights = model.weights(calibrate=True, cap=cap)
    assert_allclose(means(y, weights * v), means(x, u), rtol=1e-6)
    assert np.average(weights, weights=v) == pytest.approx(1)
    assert 0 < weights.min() < weights.max() <= (cap or np.inf)
    assert_allclose(model.summary(calibrate=True, cap=cap).balance_after, 0, atol=1e-7)


def test_calibration_changes_the_weights_as_little_as_possible():
    """With balance, a log-linear factor is the condition for least relative entropy."""
    x, y = base()
    model = lp.fit(x * [1, 0.7], y)
    log_factors = np.log(model.weights(calibrate=True) / model.weights())
    design = np.c_[np.ones(500), y]
    assert_allclose(design @ np.linalg.lstsq(design, log_factors)[0], log_factors, atol=1e-9)
    assert model.summary(calibrate=True).spread_after[1] == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize(("scale", "offset"), [(1e-100, 0), (1e100, 0), (1, 1e9)])
def test_units_do_not_matter(scale, offset):
    x, y = base()
    moved = lp.fit(x * scale + offset, y * scale + offset).weights(calibrate=True)
    assert_allclose(moved, lp.fit(x, y).weights(calibrate=True), rtol=1e-4)


def test_800_levels_are_matched():
    rng = np.random.default_rng(0)
    x, y = (
        pd.DataFrame({"shop": rng.integers(800, size=n).astype(str), "price": rng.normal(m, 1, n)})
        for n, m in ((8000, 0.3), (20_000, 0))
    )
    weights = pd.Series(lp.fit(x, y).weights(calibrate=True))
    shares = x.shop.value_counts(normalize=True)
    assert_allclose((weights.groupby(y.shop).sum() / len(y))[shares.index], shares, rtol=1e-6)


def test_a_level_that_the_numerator_lacks_gets_no_weight():
    x, y = people(900, 1), people(1200, 0)
    x = x[x.town != "b"]
    weights = lp.fit(x, y).weights(calibrate=True)
    assert not weights[y.town == "b"].any()
    assert_allclose(means(y, weights).drop("town_b"), means(x, np.ones(len(x))), rtol=1e-6)


@pytest.mark.filterwarnings("ignore::lpdr_fast.OverlapWarning")
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"same": 5.0}, "'same'.*above all"),
        ({"pay": -1.0}, "'pay'.*below all"),
        ({"town": lambda x: x.town.mask(x.index < 90, "z")}, "'town=z', where 10%"),
        ({"age": lambda x: x.age.mask(x.index < 90)}, r"'age \(gaps\)'"),
        ({"months": lambda x: x.months + 30}, "balance '(age|months)' and '(age|months)' with"),
    ],
)
def test_impossible_balance_names_the_column(change, cause):
    model = lp.fit(people(900, 1).assign(**change), people(1200, 0))
    with pytest.raises(ValueError, match=cause):
        model.weights(calibrate=True)


def test_a_few_rows_in_a_new_level_leave_the_rest_exact():
    x, y = people(900, 1), people(1200, 0)
    x.loc[:1, "town"] = "z"
    model = lp.fit(x, y)
    with pytest.warns(lp.OverlapWarning, match="'town'.*0.22%"):
        found = means(y, model.weights(calibrate=True))
    wanted, is_town = means(x, np.ones(900))[found.index], found.index.str.startswith("town")
    assert_allclose(found[~is_town], wanted[~is_town], rtol=1e-6)
    assert_allclose(found[is_town], wanted[is_town], atol=2 / 900)


def test_what_cannot_be_calibrated_is_refused():
    model = lp.fit(*base())
    with pytest.raises(ValueError, match=r"cap of 1\.1 can balance 'x0'"):
        model.weights(calibrate=True, cap=1.1)
    with pytest.raises(ValueError, match="too low"):
        model.weights(calibrate=True, cap=0.9)
    with pytest.raises(ValueError, match="not negative"):
        lp.fit(*base(), denominator_weights=np.r_[-1, np.ones(499)]).weights(calibrate=True)
