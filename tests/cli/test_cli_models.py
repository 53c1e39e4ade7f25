"""Tests models that the command saves, with and without their rows."""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import lpdr_fast as lp


def test_a_model_without_rows(lpdr, samples):
    fitted = lpdr("weights x.csv y.csv --save-model m.npz").table
    assert lp.load("m.npz").reports is not None
    assert_allclose(lpdr("weights y.csv --model m.npz").table.weight, fitted.weight)
    grid, own = lpdr("estimate --model m.npz").table, lpdr("estimate x.csv y.csv").table
    assert len(grid) == len(own)
    assert_allclose(grid.value, lp.load("m.npz").predict(grid[["a", "b"]]))
    lpdr("divergence --model m.npz").refused("m.npz", "--save-rows")


def test_its_grid_has_levels_and_dates(lpdr):
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(300), "D")
    rows = pd.DataFrame({"day": days, "kind": [*"pqq"] * 100})
    lp.fit(rows[::2], rows[1::2]).save("m.npz")
    grid = lpdr("estimate --model m.npz").table
    assert set(grid.kind) == {"p", "q"}
    assert pd.to_datetime(grid.day).between(days[0], days[-1]).all()
    assert (grid.status == "ok").all()


def test_rows_are_saved_only_when_asked(lpdr, samples):
    lpdr("divergence x.csv y.csv --bandwidth 2 --save-model m.npz").refused("--save-rows")
    lpdr("divergence x.csv y.csv --save-rows").refused("--save-model")
    assert not Path("m.npz").exists()
    fitted = lpdr("divergence x.csv y.csv --bandwidth 2 --save-model m.npz --save-rows")
    assert lpdr("divergence --model m.npz").out == fitted.out
