"""Tests missing values, dates, durations and codes, from every kind of table."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lpdr_fast as lp

pytestmark = pytest.mark.filterwarnings("ignore::lpdr_fast.OverlapWarning", "error::RuntimeWarning")

DAY_ONE = pd.Timestamp("2024-01-01", tz="UTC")


def table(rows, later, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({
        "at": DAY_ONE + pd.to_timedelta(rng.normal(100 * later, 100, rows).round(), "D"),
        "wait": pd.to_timedelta(rng.exponential(60 + 60 * later, rows).round(), "s"),
        "pay": rng.lognormal(later, 1, rows),
        "shop": rng.choice(list("abc"), rows, p=[0.3 + 0.4 * later, 0.4 - 0.4 * later, 0.3]),
    })  # fmt: skip
    return frame.mask(rng.random(frame.shape) < 0.1)


FORMS = {
    "arrow": pa.Table.from_pandas,
    "arrow dictionary": lambda t: pa.Table.from_pandas(t.astype({"shop": "category"})),
    "arrow-backed pandas": lambda t: pa.Table.from_pandas(t).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_pandas,
    "objects": lambda t: t.astype(object),
    "another zone": lambda t: t.assign(at=t["at"].dt.tz_convert("Asia/Tokyo")),
    "no zone": lambda t: t.assign(at=t["at"].dt.tz_localize(None).astype("datetime64[s]")),
    "days": lambda t: t.assign(at=t["at"].dt.date),
    "dates as text": lambda t: t.assign(at=t["at"].dt.strftime("%Y-%m-%d")),
    "numbers as text": lambda t: t.assign(pay=t["pay"].map(repr, na_action="ignore")),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_fit(form):
    x, y = table(400, 0.5, 0), table(400, 0, 1)
    expected = lp.fit(x, y).weights()
    assert expected.std() > 0.3
    model = lp.fit(FORMS[form](x), y)
    assert_allclose(model.weights(), expected, rtol=1e-6)
    assert_allclose(model.predict(FORMS[form](y)), expected, rtol=1e-6)


@pytest.mark.parametrize(
    "flat", [pd.Series, pd.Categorical, pl.Series, lambda v: pa.array(v).dictionary_encode()]
)
def test_one_column_of_categories_may_be_flat(flat):
    model = lp.fit(flat(["a"] * 700 + ["b"] * 300), flat(["a"] * 300 + ["b"] * 700))
    assert_allclose(model.predict(flat(["a", "b"])), [7 / 3, 3 / 7], rtol=0.03)


def test_masked_values_are_gaps():
    x, y = (table(400, later, seed)[["pay"]].to_numpy() for later, seed in ((0.5, 0), (0, 1)))
    masked = np.ma.array(np.nan_to_num(x, nan=7), mask=np.isnan(x))
    assert_array_equal(lp.fit(masked, y).weights(), lp.fit(x, y).weights())


def test_a_slope_along_a_date_is_per_day_and_points_come_back_as_dates():
    x, y = (table(20_000, later, seed)[["at"]].dropna() for later, seed in ((0.5, 0), (0, 1)))
    point = {"at": [datetime.date(2024, 1, 26)]}
    slope = lp.fit(x, y).estimate(point, derivative=1)
    assert abs(slope.value[0] - 50 / 100**2) < 4 * slope.standard_error[0] < 1e-3
    assert slope.points["at"][0] == np.datetime64("2024-01-26")


def test_a_word_among_numbers_that_are_text_is_refused():
    x, y = (FORMS["numbers as text"](table(100, 0, seed)) for seed in (0, 1))
    y.loc[3, "pay"] = "unknown"
    with pytest.raises(ValueError, match=r"denominator column 'pay' mixes numbers.*'unknown'"):
        lp.fit(x, y)


def test_an_empty_column_is_ignored_whatever_it_holds_later():
    x, y = table(200, 0.5, 0), table(200, 0, 1)
    model = lp.fit(x.assign(note=np.nan), y.assign(note=None))
    assert_array_equal(model.predict(y.assign(note="new")), lp.fit(x, y).weights())


def test_gaps_that_only_the_numerator_has_are_uncovered():
    x, y = table(1000, 0, 0)[["pay"]], table(1000, 0, 1)[["pay"]].dropna()
    with pytest.warns(lp.OverlapWarning, match="gaps of column 'pay'"):
        assert lp.fit(x, y).summary().uncovered_share == pytest.approx(x["pay"].isna().mean())


COLUMNS = {
    "skewed": lambda rng, n, shift: rng.lognormal(shift, 4, n),
    "zeros": lambda rng, n, shift: rng.poisson(1 + shift, n) * (rng.random(n) < 0.3),
    "coded": lambda rng, n, shift: np.where(rng.random(n) < 0.1, 99999, rng.normal(shift, 1, n)),
    "top": lambda rng, n, shift: rng.normal(shift, 1, n).clip(max=0.5).round(1),
    "typo": lambda rng, n, shift: rng.normal(6 + shift, 1, n) * 10.0 ** (rng.random(n) < 0.02),
    "date": lambda rng, n, shift: (
        np.datetime64("2020") + rng.poisson(99 + 9 * shift, n).astype("m8[D]")
    ),
    "levels": lambda rng, n, shift: rng.zipf(1.3 + shift / 9, n).astype(str).astype(object) + "x",
    "flag": lambda rng, n, shift: rng.random(n) < 0.02 + shift / 9,
    "name": lambda rng, n, shift: [f"row {shift} {i}" for i in range(n)],
    "constant": lambda rng, n, shift: np.full(n, 1e9),
}


@given(
    st.lists(
        st.tuples(st.sampled_from(list(COLUMNS)), st.sampled_from([0, 0, 0.2, 0.9, 1])),
        min_size=1,
        max_size=6,
    ),
    st.tuples(*[st.sampled_from([3, 20, 150, 700])] * 2),
    st.sampled_from([0, 0.5, 3]),
    st.integers(0, 999),
)
def test_a_messy_table_gets_sound_weights(columns, sizes, shift, seed):
    rng = np.random.default_rng(seed)
    x, y = (
        pd.DataFrame({
            f"{kind} {i}": pd.Series(COLUMNS[kind](rng, rows, moved)).mask(rng.random(rows) < gaps)
            for i, (kind, gaps) in enumerate(columns)
        })
        for rows, moved in zip(sizes, (shift, 0), strict=True)
    )  # fmt: skip
    model = lp.fit(x, y)
    weights, summary = model.weights(), model.summary()
    assert (np.isfinite(weights) & (weights >= 0)).all()
    assert weights.mean() < 1.06
    assert weights.mean() > 0.94 or summary.uncovered_share > 0
    low, high = model.estimate(x[:5]).confidence_interval()
    assert ((low >= 0) & (low < high) & (high < np.inf)).all()
    assert sum(part.share for part in model.explain()) == pytest.approx(
        float(len(model.explain()) > 0)
    )
