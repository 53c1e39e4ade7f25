"""Tests `lpdr map`, with GeoJSON as its window and as its output."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import lpdr_fast as lp

SHELL = [[-2, -2], [2, -2], [2, 2], [-2, 2], [-2, -2]]
REGION = {"type": "Polygon", "coordinates": [SHELL, [[0, 0], [1, 0], [0, 1], [0, 0]]]}
LINE = "map x.csv y.csv --degree 0 --bandwidth 1.5 --resolution 12 --permutations 99"


def test_geojson_goes_in_and_out(lpdr, samples):
    Path("region.GeoJSON").write_text(json.dumps(REGION), encoding="utf-8-sig")
    run = lpdr(f"{LINE} --window region.GeoJSON --side both -o areas.geojson -o m.csv")
    assert run.status == 0 and "excess or deficit on" in run.err
    risk = lp.risk_map(
        *samples, window=REGION, degree=0, bandwidth=1.5, resolution=12, permutations=99
    )
    areas = json.loads(Path("areas.geojson").read_text())
    assert areas == risk.contours(side="both")
    assert {area["properties"]["side"] for area in areas["features"]} == {"excess", "deficit"}
    pd.testing.assert_frame_equal(pd.read_csv("m.csv"), risk.to_frame(side="both"))


def test_a_bad_region_is_named_and_a_good_one_is_not_overwritten(lpdr, samples):
    for text in '{"type": "Polygon", ', "[1, 2]":
        Path("region.json").write_text(text)
        lpdr(f"{LINE} --window region.json").refused("region.json is not valid GeoJSON")
    Path("region.json").write_text(json.dumps(REGION))
    lpdr(f"{LINE} --window region.json -o region.json").refused("will not write")
    lpdr(f"{LINE} --window absent.json").refused("absent.json")


def write_outbreak():
    rng = np.random.default_rng(0)
    rows = rng.uniform(0, (10, 10, 100), (1300, 3))
    rows[:80] = np.c_[rng.normal(7, 0.5, (80, 2)), rng.uniform(75, 100, 80)]
    days = rows[:, 2].astype(int)
    frame = pd.DataFrame({"onset": np.datetime64("2024-01-01") + days, "day": days})
    frame = frame.assign(x=rows[:, 0], y=rows[:, 1], ill=np.arange(1300) < 400)
    frame.drop(columns="day").to_csv("dated.csv", index=False, date_format="%d/%m/%Y")
    frame.to_csv("days.csv", index=False)
    return frame


TIMED = "--group ill --numerator True --resolution 12 --permutations 39"


def test_a_time_column_gives_the_maps_of_the_library(lpdr):
    frame = write_outbreak()
    run = lpdr(f"map dated.csv {TIMED} --time onset -o m.csv -o m.svg -o m.geojson")
    cases, controls = frame[frame.ill], frame[~frame.ill]
    risk = lp.risk_map(
        cases[["x", "y"]],
        controls[["x", "y"]],
        times=(cases.onset, controls.onset),
        resolution=12,
        permutations=39,
    )
    assert run.status == 0 and f"excess {risk.when()}," in run.err and "2024-03-1" in risk.when()
    written = pd.read_csv("m.csv", parse_dates=["time"])
    pd.testing.assert_frame_equal(written, risk.to_frame(), check_dtype=False)
    assert json.loads(Path("m.geojson").read_text()) == risk.contours()
    assert "all times" in Path("m.svg").read_text()


def test_chosen_times_are_written_and_bad_ones_are_named(lpdr):
    frame, line = write_outbreak(), f"map days.csv {TIMED} --columns x,y"
    run = lpdr(f"{line} --time day --at 10 --at 90 --joint -o m.csv")
    assert run.status == 0 and "conditional=False" in run.err
    early, late = pd.read_csv("m.csv")["time"].unique()
    assert 4 < early <= 10 and 84 < late <= 90
    lpdr(f"{line} --time day --at 200").refused("200 is outside the data")
    lpdr(f"{line} --at 10").refused("give --time")
    lpdr(f"map days.csv {TIMED} --time week").refused("'week'")
    frame.assign(day=frame.day.where(frame.index != 5)).to_csv("days.csv", index=False)
    lpdr(f"{line} --time day").refused("'day'")
    assert lpdr(f"{line} --time day --drop-missing --pointwise --at 50").status == 0
