"""`lpdr map` with GeoJSON."""

import json
from pathlib import Path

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
