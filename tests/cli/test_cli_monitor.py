"""Tests the outputs and exit statuses of `lpdr monitor`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lpdr_fast as lp


@pytest.fixture
def weeks(tmp_path):
    """Writes four weeks to new.csv, of which the third has moved, and eight to old.csv."""
    rng, found = np.random.default_rng(0), []
    for name, start, count in ("new", "2024-03-04", 4), ("old", "2024-01-01", 8):
        days = np.arange(7 * count).repeat(20)
        table = pd.DataFrame(rng.normal(size=(len(days), 2)).round(4), columns=["a", "b"])
        table["a"] += (name == "new") * (days // 7 == 2)
        table["day"] = pd.Timestamp(start) + pd.to_timedelta(days, "D")
        table.to_csv(tmp_path / f"{name}.csv", index=False)
        found.append(table)
    return found


def test_the_page_and_json_are_the_librarys(lpdr, weeks):
    run = lpdr("monitor new.csv old.csv --by day --every week -o page.html --json")
    found = lp.monitor(*(pd.read_csv(f"{n}.csv") for n in ("new", "old")), by="day", every="week")
    assert run.status == 0 and json.loads(run.out) == found.to_dict()
    assert found.alarms == ("2024-03-18",)
    assert Path("page.html").read_text("utf-8") == found.to_html(title="new.csv against old.csv")


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ("--fail-on-change", 3),
        ("--fail-on-change --columns b", 0),
        ("--fail-above 0.1", 3),
        ("--fail-above 2", 0),
    ],
)
def test_the_exit_status_tells_of_an_alarm(lpdr, weeks, options, status):
    assert lpdr(f"monitor new.csv old.csv --by DAY --every week {options}").status == status


def test_a_column_that_turns_to_text_or_appears_in_one_batch_is_a_finding(lpdr, weeks):
    new, old = weeks
    week = np.arange(len(new)) // 140
    new["c"] = np.where(week == 3, "yes", "")
    new.assign(week=week, b=new.b.astype(object).mask(week == 1, "failed")).drop(
        columns="day"
    ).to_csv("new.csv", index=False)
    old[["a", "b"]].to_csv("old.csv", index=False)
    record = json.loads(lpdr("monitor new.csv old.csv --by week --json").out)
    assert record["alarms"] == [1, 2, 3] and record["reference_batches"] == 0
    assert [own["mismatched_columns"] for own in record["batches"]] == [
        {},
        {"b": "retyped"},
        {},
        {"c": "appeared"},
    ]


def test_bad_input_is_named(lpdr, weeks):
    lpdr("monitor new.csv old.csv").refused("--by")
    lpdr("monitor new.csv old.csv --by month").refused("new.csv has no column 'month'")
    lpdr("monitor new.csv old.csv --by a --every week").refused("needs dates", "'a'")
    lpdr("monitor new.csv old.csv --by day -o page.pdf").refused(".html or .json")
    weeks[0].assign(day=weeks[0].day.mask(weeks[0].index == 5)).to_csv("new.csv", index=False)
    lpdr("monitor new.csv old.csv --by day").refused("'day', data row 6", "--drop-missing")
    assert lpdr("monitor new.csv old.csv --by day --every week --drop-missing").status == 0
