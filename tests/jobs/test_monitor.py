"""Tests `monitor`: its batches, sizes, alarms and the page."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import lpdr_fast as lp

NAME = "<script>alert(1)</script>"


def weeks(rng, count, rows=300, variation=0.0):
    """Returns weeks of rows. The mean of `a` varies from week to week, and that of `b` does not."""
    week = np.arange(count).repeat(rows)
    a = rng.normal(0, variation, count)[week] + rng.normal(size=len(week))
    return pd.DataFrame({"week": week, "a": a, "b": rng.normal(size=len(week))})


@pytest.fixture(scope="module")
def tables():
    rng = np.random.default_rng(0)
    new, old = weeks(rng, 6, variation=0.3), weeks(rng, 12, variation=0.3)
    new["a"] += 0.45 * (new.week == 1)  # This is usual for it, though beyond sampling noise.
    new["b"] += 0.6 * (new.week == 4)
    return new, old


@pytest.fixture(scope="module")
def found(tables):
    return lp.monitor(*tables, by="week")


def test_a_steady_column_alarms_where_a_varying_one_does_not(found, tables):
    frame = found.to_frame()
    assert (frame.index.name, frame.index.tolist()) == ("week", list(range(6)))
    assert found.alarms == (4,) and frame.alarm.dtype == bool and found.reference_batches == 12
    assert frame["columns"][4][0] == "b" and frame.unusual_columns[4] == ("b",)
    assert found.to_grid().b.idxmax() == 4
    assert repr(found).startswith("1 of 6 batches raised an alarm.\nSee week 4. Look first at b.")
    by_test = lp.monitor(tables[0], tables[1].drop(columns="week"), by="week")
    assert {1, 4} <= set(by_test.alarms) and by_test.to_frame().limit.isna().all()


def test_a_batchs_report_is_that_of_compare(found, tables):
    new, old = (table.drop(columns="week") for table in tables)
    report = lp.compare(new[tables[0].week == 4], old, periods=("week 4", "the reference"))
    assert found.report(4).to_dict() == report.to_dict()
    with pytest.raises(KeyError, match="no batch 9"):
        found.report(9)


def test_json_and_pickle(found):
    record = json.loads(json.dumps(found.to_dict(), allow_nan=False))
    assert record["changed"] and record["alarms"] == [4] and len(record["batches"]) == 6
    assert pickle.loads(pickle.dumps(found)).to_dict() == record


@pytest.mark.parametrize(("reference_weeks", "rows"), [(4, 300), (12, 30), (12, 900)])
def test_usual_batches_seldom_alarm_whatever_their_number_and_size(reference_weeks, rows):
    alarms = 0
    for seed in range(15):
        rng = np.random.default_rng(seed)
        new, old = weeks(rng, 4, rows, 0.2), weeks(rng, reference_weeks, variation=0.2)
        alarms += bool(lp.monitor(new, old, by="week").alarms)
    assert alarms <= 3  # At a rate of 0.05, more alarms have a chance of 0.005.


def test_the_test_holds_false_alarms_over_all_batches():
    rng = np.random.default_rng(0)
    new, old = weeks(rng, 60, 40), weeks(rng, 1, 300).drop(columns="week")
    new["a"] += 2 * (new.week == 7)
    found = lp.monitor(new, old, by="week")
    assert found.alarms == (7,) and found.batches[7].pvalue < 0.05 / 60
    assert (found.to_frame().pvalue <= 0.05).sum() > 1


@pytest.mark.parametrize("design", ["plain", "weights", "clusters"])
def test_the_interval_holds_the_divergence(design):
    rng, options = np.random.default_rng(0), {}
    new, old = weeks(rng, 40, 400), weeks(rng, 40, 400)
    shifts = np.tile([0, 0.25, 0.5, 1], 10)
    if design == "weights":
        options = {"numerator_weights": rng.lognormal(0, 0.7, len(new))}
    if design == "clusters":
        new[["a", "b"]] = new[["a", "b"]].to_numpy()[np.arange(len(new)) // 4 * 4]
        options = {"numerator_clusters": np.arange(len(new)) // 4}
    frame = lp.monitor(new.assign(a=new.a + shifts[new.week]), old, by="week", **options).to_frame()
    truth = shifts**2 / 2
    # At a coverage of 95%, fewer than 34 of 40 has a chance of 0.003.
    assert ((frame.low <= truth) & (truth <= frame.high)).sum() >= 34
    assert (frame.high - frame.low)[shifts == 1].median() < 0.6


def test_dates_are_divided_by_day_week_or_month():
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2024-01-29 09:00") + pd.to_timedelta(rng.integers(0, 21, 630), "D")
    new = pd.DataFrame({"when": days, "a": rng.normal(size=630)})
    old = new.assign(when=days - pd.Timedelta(days=91), a=rng.normal(size=630))
    by_week = lp.monitor(pl.from_pandas(new), old.astype({"when": str}), by="when", every="week")
    assert by_week.to_frame().index.tolist() == ["2024-01-29", "2024-02-05", "2024-02-12"]
    assert (
        by_week.reference_batches == 3 and by_week.report(pd.Timestamp("2024-02-05")).rows[1] == 630
    )
    assert len(lp.monitor(new, old, by="when", every="day").batches) == 21
    with pytest.warns(UserWarning, match="2 of the 3 values of 'when'"):
        by_month = lp.monitor(new, old, by="when", every="month")
    assert by_month.to_frame().rows.to_dict() == days.strftime("%Y-%m").value_counts().to_dict()


def test_words_keep_their_order_or_are_sorted_as_people_would(tables):
    new, old = tables[0][:900], tables[1]
    for labels, order in (
        (np.repeat(["Jan", "Feb", "Mar"], 300), ["Jan", "Feb", "Mar"]),
        (np.tile(["w10", "w9", "w1"], 300), ["w1", "w9", "w10"]),
    ):
        assert (
            lp.monitor(new.assign(week=labels), old, by="week").to_frame().index.tolist() == order
        )


def test_two_spellings_of_a_label_are_one_batch(tables):
    new = tables[0][:600].assign(week=np.repeat(["9", "9.0", "10"], 200))
    assert lp.monitor(new, tables[1], by="week").to_frame().rows.tolist() == [400, 200]


def test_columns_that_appear_vanish_or_change_kind_raise_alarms(tables):
    rng = np.random.default_rng(1)
    rows = [weeks(rng, 1).drop(columns="week") for _ in range(5)]
    batches = {
        "same": rows[0][["b", "a"]],
        "more": rows[1].assign(c=1.0),
        "fewer": rows[2][["a"]],
        "text": rows[3].assign(b="n/k"),
        "other": rows[4].add_suffix("2"),
    }
    found = lp.monitor(batches, tables[1], by="week")
    assert found.alarms == ("more", "fewer", "text", "other")
    assert [batch.mismatched_columns for batch in found.batches[:4]] == [
        {},
        {"c": "appeared"},
        {"b": "vanished"},
        {"b": "retyped"},
    ]
    assert found.to_frame().divergence.max() < 0.1 and "nan" not in found.to_html()
    assert found.report("text").mismatched_columns == ("b",)
    # In one table, a column is blank until it appears.
    joined = pd.concat([rows[0].assign(week=0), batches["more"].assign(week=1)])
    assert lp.monitor(joined, tables[1], by="week").alarms == (1,)


def test_the_page_keeps_text_as_text_and_shows_nothing_that_few_people_hold(tmp_path):
    rng = np.random.default_rng(0)
    new, old = (weeks(rng, n, 100).rename(columns={"a": NAME}) for n in (3, 4))
    for table in new, old:
        table["mail"] = [f"user{i}@x.org" for i in rng.integers(10**6, size=len(table))]
    new["week"] = np.array(["first", "<i>second", "third"])[new.week]
    new.loc[100:159, "mail"], new.loc[297:, "week"], new.loc[298, "b"] = "none@x.org", "Ann", 187654
    with pytest.warns(lp.ColumnWarning, match="'mail'") as said:
        found = lp.monitor(new, old, by="week")
        page = found.to_html(tmp_path / "page.html", title=NAME)
        found.report("first")
    assert [warning.filename for warning in said] == [__file__] and "mail" in found.unused_columns
    assert (tmp_path / "page.html").read_text("utf-8") == page and "none@x.org" in page
    assert page.count('<details class="batch"') == 4 and found.alarms == ("<i>second",)
    for text in page, found._repr_html_():
        words = "<script", "<i>s", "<link", "://", "url(", "user", "Ann", "187654", "187,654"
        assert not [word for word in words if word in text]


def test_arrays_groups_and_tables_that_do_not_vary():
    rng = np.random.default_rng(0)
    batches, old = [rng.normal(shift, 1, (100, 3)) for shift in (0, 1)], rng.normal(size=(300, 3))
    found = lp.monitor(batches, old, groups={"pair": ["x0", "x1"]})
    assert found.alarms == (1,) and list(found.to_grid()) == ["pair", "x2"]
    assert {column.name for column in found.report(1).columns} == {"pair", "x2"}
    flat = {"week": np.arange(30) // 10, "a": np.ones(30)}
    assert not (found := lp.monitor(flat, flat, by="week")).alarms and "nan" not in found.to_html()


TABLE = pd.DataFrame({"week": [1, 1, 2, 2], "a": [1.0, 2, 3, 4]})


@pytest.mark.parametrize(
    ("batches", "options", "message"),
    [
        (TABLE, {"by": "weak"}, "no column 'weak'; they have \\['week', 'a'\\]"),
        (TABLE, {}, "by must name"),
        (TABLE[:0], {"by": "week"}, "batches is empty"),
        ({"May": TABLE, "June": TABLE[:0]}, {}, "batch 'June' is empty"),
        (TABLE, {"by": "week", "numerator_weights": [1, 1, 0, 0]}, "batch 2 is empty"),
        ([], {}, "no batches"),
        (TABLE.assign(week=[1, 1, 2, None]), {"by": "week"}, "'week' of the batches has 1 gap"),
        (TABLE, {"by": "week", "every": "week"}, "needs dates, but the column 'week'"),
        (TABLE, {"by": "week", "every": "year"}, "every must be"),
        (TABLE[["week"]], {"by": "week"}, "no columns to compare"),
        ([np.ones((4, 3))], {}, "batch 0 has 3 columns"),
    ],
)
def test_bad_input_is_named(batches, options, message):
    with pytest.raises(ValueError, match=message):
        lp.monitor(batches, TABLE, **options)
