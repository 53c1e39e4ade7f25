"""Tests `--periodic`, and times of day, which are periodic by default."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lpdr_fast as lp

SPLIT = "--group sky --numerator wet"


@pytest.fixture
def weather(tmp_path):
    rng = np.random.default_rng(0)
    wind = np.append(np.degrees(rng.vonmises(0.8, 1, 600)), rng.uniform(0, 360, 600)).round(2)
    times = pd.to_datetime((wind % 360 * 240).astype(int), unit="s").time
    table = pd.DataFrame({"Wind": wind, "at": times, "sky": np.repeat(["wet", "dry"], 600)})
    table["rain"] = np.cos(np.radians(wind)) + rng.normal(size=1200)
    table.to_csv(tmp_path / "weather.csv", index=False)
    table.to_parquet(tmp_path / "weather.parquet")
    return table


def test_the_default_grid_is_one_period_and_a_saved_model_keeps_it(lpdr, weather):
    line = f"estimate weather.csv {SPLIT} --columns wind --periodic wind=360 --save-model m.npz"
    found = lpdr(line).table
    points = found.iloc[:, 0]
    assert points.tolist() == pytest.approx(np.linspace(0, 360, 101))
    model = lp.fit(weather.Wind[:600], weather.Wind[600:], periodic=360)
    assert_allclose(found.value, model.predict(points), 1e-9)
    assert_allclose(lpdr("estimate --model m.npz --at 0,720").table.value, found.value[0], 1e-9)


@pytest.mark.parametrize("name", ["weather.csv", "weather.parquet"])
def test_a_time_of_day_wraps_unless_it_is_told_not_to(lpdr, weather, name):
    line = f"estimate {name} {SPLIT} --columns at"
    found = lpdr(line).table.value
    assert found.iloc[0] == found.iloc[-1]
    found = lpdr(f"{line} --periodic at=none --at 00:00:00,24:00:00").table.value
    assert abs(found[0] - found[1]) > 0.01


def test_an_effect_takes_periods(lpdr, weather):
    found = lpdr(f"effect weather.csv {SPLIT} --columns wind --outcome rain --periodic wind=360")
    table = weather[["Wind", "rain"]]
    expected = lp.effect(table[:600], table[600:], outcome="rain", periodic={"Wind": 360})
    assert found.table.value[0] == pytest.approx(expected.value)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("wind=0", ["--periodic", "positive number"]),
        ("360", ["--periodic", "as in wind=360"]),
        ("gust=360", ["--periodic names 'gust'"]),
    ],
)
def test_a_bad_period_is_named(lpdr, weather, given, words):
    lpdr(f"estimate weather.csv {SPLIT} --columns wind --periodic {given}").refused(*words)


def test_each_group_wraps(lpdr, weather):
    weather.assign(site=np.arange(1200) % 2).to_csv("weather.csv", index=False)
    line = f"estimate weather.csv {SPLIT} --columns wind --periodic wind=360 --by site --at 0,360"
    found = lpdr(line).table.value.to_numpy()
    assert_allclose(found[::2], found[1::2])


@pytest.mark.parametrize("command", ["compare", "monitor --by week"])
def test_reports_take_periods(lpdr, weather, command):
    table = weather[600:][["Wind"]].assign(**{"week": 1} if "--by" in command else {})
    table[:300].assign(Wind=table.Wind - 360).to_csv("new.csv", index=False)
    table[300:][["Wind"]].to_csv("old.csv", index=False)
    line = f"{command} new.csv old.csv --json --fail-on-change"
    assert [lpdr(line + more).status for more in ("", " --periodic wind=360")] == [3, 0]
