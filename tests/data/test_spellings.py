"""Tests text that stands for numbers, dates or the same label, and columns that cannot be used."""

import datetime as dt
import re
import uuid
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lpdr_fast as lp
from lpdr_fast.data.spellings import Notation, Texts

pytestmark = pytest.mark.filterwarnings("error::lpdr_fast.ColumnWarning")

SHIFTED = np.random.default_rng(0).normal([[0.7], [0]], 1, (2, 1000))


def money(z):
    return pd.Series(np.exp(8 + z / 2).round())


def days(z):
    return pd.Series(pd.Timestamp("2020-06-01") + pd.to_timedelta((400 * z).round(), "D"))


def clock(z):
    return pd.Series(pd.to_timedelta((43_200 + 9000 * z).round(), "s"))


READ = {
    "whole": (money, lambda v: v.map("{:.0f}".format)),
    "padded": (money, lambda v: v.map(" {:.1f}".format)),
    "gaps": (lambda z: money(z).mask(z > 2), lambda v: v.map("{:.0f}".format).replace("nan", "NA")),
    "month first": (days, lambda v: v.dt.strftime("%m/%d/%Y")),
    "day first": (days, lambda v: v.dt.strftime("%d.%m.%Y %H:%M")),
    "named month": (days, lambda v: v.dt.strftime("%B %d, %Y")),
    "time of day": (clock, lambda v: (pd.Timestamp(0) + v).dt.strftime("%H:%M:%S")),
}


@pytest.mark.parametrize("name", READ)
def test_text_gives_the_fit_of_what_it_spells(name, tmp_path):
    values, spelt = READ[name]
    x, y = map(values, SHIFTED)
    model = lp.fit({"v": spelt(x)}, {"v": spelt(y)})
    expected = lp.fit(x, y, periodic=1 if name == "time of day" else None).weights()
    assert_allclose(model.weights(), expected, rtol=1e-9)
    model.save(tmp_path / "model")
    # One point alone does not tell the order of a date's fields.
    alone = [lp.load(tmp_path / "model").predict([text])[0] for text in spelt(y)[:20]]
    assert_allclose(alone, expected[:20], rtol=1e-9)


@given(
    st.lists(st.datetimes(dt.datetime(1000, 1, 1)), min_size=1, max_size=5),
    st.sampled_from(
        [
            ("%Y-%m-%dT%H:%M:%S.%f", ""),
            ("%Y/%m/%d %I:%M %p", ""),
            ("%d %b %Y", ""),
            ("%d/%m/%Y %H:%M:%S", "dmy"),
            ("%m-%d-%Y", "mdy"),
        ]
    ),
)
def test_dates_are_those_of_strptime(dates, notation):
    form, order = notation
    texts = [date.strftime(form) for date in dates]
    expected = [dt.datetime.strptime(text, form) for text in texts]
    assert Texts(texts).dates(Notation(order)).tolist() == expected


UNREAD = {
    "9,999.99": lambda z: money(z).map("{:,.2f}".format),
    "$9999.99": lambda z: money(z).map("${:.2f}".format),
    "USD 9999": lambda z: money(z).map("USD {:.0f}".format),
    "99|99|9999": lambda z: days(z).dt.strftime("%d|%m|%Y"),
    "9999999": lambda z: (10**6 + z.argsort() + 1000 * (z[0] == SHIFTED[0, 0])).astype(str),
}


@pytest.mark.parametrize("form", UNREAD)
def test_an_unused_column_is_named_once_by_every_call(form):
    x, y = ({"amount": UNREAD[form](z), "age": np.arange(1000) % 70} for z in SHIFTED)
    for call in lp.fit, lp.kl_divergence, lp.equality_test, lp.compare:
        with pytest.warns(lp.ColumnWarning, match=f"'amount'.*{re.escape(form)}") as said:
            found = call(x, y)
        assert [own.filename for own in said] == [__file__]
        assert found.unused_columns == {"amount": form.replace("USD", "AAA")}
        assert "amount" in repr(found)
    with pytest.raises(ValueError, match=r"'amount'.*convert them.*leave the column out"):
        lp.effect(x | {"y": SHIFTED[0]}, y | {"y": SHIFTED[1]}, outcome="y")


def test_a_batch_names_an_unused_column_once():
    x, y = (pd.DataFrame({"amount": UNREAD["USD 9999"](z), "g": z > 0, "z": z}) for z in SHIFTED)
    with pytest.warns(lp.ColumnWarning) as said:
        fits = lp.fit_many(x, y, by="g")
    assert len(said) == 1
    assert "amount" in repr(fits[0].summary())


def test_a_common_label_does_not_hide_that_the_other_labels_are_lost():
    x, y = ({"fee": UNREAD["USD 9999"](z).mask(z < 1, "none")} for z in SHIFTED)
    with pytest.warns(lp.ColumnWarning, match="'fee'"):
        lp.fit(x, y)


def test_a_few_rare_labels_among_gaps_leave_the_column_in_use():
    x, y = ({"pool": [*"abcdefg"] * times + [None] * 990} for times in (1, 2))
    assert lp.fit(x, y).unused_columns == {}


def test_dates_of_unknown_order_are_named_with_the_cause():
    texts = [
        f"{day}/{month}/{year}" for day in (1, 2) for month in (3, 4) for year in range(1950, 2000)
    ]
    with pytest.warns(lp.ColumnWarning, match="not used.*more than one way"):
        lp.fit(texts[::2], texts[1::2])


@pytest.mark.parametrize(
    "labels",
    [["1", "2", "3"], ["007", "012"], ["$5", "$10"], ["1.5", "2.5"], ["01/02/2024", "01/03/2024"]],
    ids=str,
)
def test_a_few_texts_that_recur_stay_labels(labels):
    model = lp.fit(labels * 50, labels * 60)
    assert model.summary().columns == tuple(f"x0={label}" for label in sorted(labels))


SAME_LABELS = {
    "codes": (["1", "2"], [1, 2]),
    "codes with a gap's floats": (["1", "2"], [1.0, 2.0]),
    "codes without their zeros": (["007", "012"], [7, 12]),
    "categories of numbers": (pd.Categorical([1, 2]), ["1", "2.0"]),
    "categories of float32": (pd.Categorical(np.float32([0.1, 0.2])), [0.1, 0.2]),
    "truths": (["TRUE", "FALSE"], ["True", "false"]),
    "typed truths": (["TRUE", "FALSE"], [True, False]),
    "truths as text": ([True, False], ["True", "False"]),
    "padding": (["a", "b"], ["a ", " b"]),
    "escaped": (["+ve", "-ve"], ["'+ve", "'-ve"]),
    "days": (pd.Categorical(pd.date_range("2024", periods=2)), pd.date_range("2024", periods=2)),
    "days as text": (
        pd.Categorical(pd.date_range("2024", periods=2)),
        ["2024-01-01", "2024-01-02"],
    ),
}


@pytest.mark.parametrize("name", SAME_LABELS)
def test_labels_match_however_they_are_written(name):
    first, second = map(pd.Series, SAME_LABELS[name])
    x, y = first.repeat([700, 300]), first.repeat([300, 700])
    assert_allclose(lp.fit(x, y).predict(second), [7 / 3, 3 / 7], rtol=0.03)
    assert_allclose(lp.fit(x, second.repeat([300, 700])).predict(first), [7 / 3, 3 / 7], rtol=0.03)
    assert lp.fit(x, y).estimate(second).status.tolist() == ["ok", "ok"]


@pytest.mark.parametrize(
    "single",
    [np.float32, lambda v: pd.Series(v, dtype="Float32"), lambda v: pa.array(v, pa.float32())],
)
def test_a_table_is_its_own_float32_copy(single):
    rng = np.random.default_rng(0)
    price = np.where(rng.random(1000) < 0.3, 1 / 3, rng.lognormal(2, 1, 1000).round(2))
    assert lp.equality_test(single(price), price).pvalue == 1
    assert_array_equal(lp.fit(price, single(price)).weights(), 1)
    assert lp.equality_test(np.asarray(single(price), float), price).pvalue > 0.5


@pytest.mark.parametrize(
    "held",
    [
        lambda v: pd.Series(v, dtype="Int64"),
        lambda v: pd.Series(v, dtype="int64[pyarrow]"),
        lambda v: v.astype(str),
        pl.Series,
        pa.array,
    ],
)
def test_long_whole_numbers_stay_apart_as_labels(held):
    labels, (x, y) = 1_700_000_000_000_000_000 + np.arange(200).repeat(5), SHIFTED
    ours, plain = (
        lp.fit(x, y, denominator_clusters=own).mean(y**2) for own in (held(labels), labels)
    )
    assert (ours.standard_error, ours.degrees_of_freedom) == (
        plain.standard_error,
        plain.degrees_of_freedom,
    )


def test_long_group_labels_stay_apart_beside_gaps():
    groups = pd.array([2**60, 2**60 + 1, None] * 100, dtype="Int64")
    x, y = ({"g": groups, "v": z[:300]} for z in SHIFTED)
    assert list(lp.fit_many(x, y, by="g", bandwidth=2, degree=0).labels) == [2**60, 2**60 + 1, None]


@pytest.mark.parametrize(
    "column",
    [
        lambda codes: pa.array([f"k{code}" for code in codes], pa.string_view()),
        lambda codes: pa.array([uuid.UUID(int=code).bytes for code in codes], pa.uuid()),
        lambda codes: pa.array(pd.PeriodIndex.from_ordinals(codes, freq="M")),
    ],
)
def test_newer_arrow_types(column):
    x, y = (pa.table({"v": column([0] * n + [1] * (1000 - n))}) for n in (700, 300))
    assert_allclose(lp.fit(x, y).weights()[[0, -1]], [7 / 3, 3 / 7], rtol=0.03)


def test_a_lazy_frame_is_told_to_be_collected():
    with warnings.catch_warnings(action="error"), pytest.raises(TypeError, match=r"collect\(\)"):
        lp.fit(pl.LazyFrame({"v": SHIFTED[0]}), {"v": SHIFTED[1]})


def test_a_reordered_series_is_refused_wherever_rows_are_paired():
    x, y = (pd.DataFrame({"v": z, "w": np.exp(z / 9)}) for z in SHIFTED)
    shuffled, model = y.w.sample(frac=1, random_state=0), lp.fit(x, y)
    for call in (
        lambda: model.mean(shuffled),
        lambda: lp.fit(x, y, denominator_weights=shuffled),
        lambda: lp.compare(x, y, denominator_clusters=shuffled),
        lambda: lp.effect(x, y, outcome="v", denominator_weights=shuffled),
        lambda: lp.fit_many([x, x], y, denominator_weights=shuffled),
        lambda: lp.fit(x, {"v": y.v, "w": shuffled}),
    ):
        with pytest.raises(ValueError, match="in another order"):
            call()
    assert model.mean(y.w.set_axis(y.index + 5000)).value == model.mean(y.w).value
