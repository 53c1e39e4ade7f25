"""Tests `--by COLUMN` against the library's fit of each group, and tests `estimate --log`."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lpdr_fast as lp


@pytest.fixture
def shops(tmp_path):
    """Returns two samples, and writes x.csv, y.csv and both.csv, which `arm` divides."""
    rng = np.random.default_rng(0)
    x, y = (
        pd.DataFrame({"shop": rng.choice([10, 9, 2], 450), "z": rng.normal(size=450).round(4)})
        for _ in range(2)
    )
    x.loc[x["shop"] == 9, "z"] += 1
    both = pd.concat([x.assign(arm="new"), y.assign(arm="old")]).sort_index(kind="stable")
    for name, frame in {"x": x.round(4), "y": y, "both": both.round(4), "all": y[["z"]]}.items():
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
    return x.round(4), y


@pytest.mark.parametrize("denominator", ["y", "all"])
def test_estimates_are_the_librarys_long_table(lpdr, shops, denominator):
    found = lpdr(f"estimate x.csv {denominator}.csv --by shop --at 0,0.5 --log --derivative 1")
    fits = lp.fit_many(shops[0], pd.read_csv(f"{denominator}.csv"), by="shop")
    wanted = fits.estimate({"z": [0, 0.5]}, derivative=1, log=True).to_frame()
    pd.testing.assert_frame_equal(found.table, wanted, check_dtype=False)


def test_log_of_one_fit(lpdr, shops):
    plain, logs = (lpdr(f"estimate x.csv y.csv --columns z --at 0,1 {o}") for o in ("", "--log"))
    fields = ["value", "low", "high"]
    assert_allclose(np.exp(logs.table[fields]), plain.table[fields])


def test_divergences_come_with_p_and_q_values(lpdr, shops):
    found = lpdr("divergence x.csv y.csv --by shop --kind hellinger").table
    fits = lp.fit_many(*shops, by="shop")
    assert found["shop"].tolist() == [2, 9, 10]
    assert_allclose(found["value"], fits.divergence("hellinger").value)
    assert_allclose(found[["pvalue", "qvalue"]], fits.test()[["pvalue", "qvalue"]])
    assert (found["qvalue"] < 1e-4).tolist() == [False, True, False]


@pytest.mark.parametrize("option", ["", "--normalize --cap 2"])
def test_weights_give_the_file_back_in_its_order(lpdr, shops, option):
    found = lpdr(f"weights both.csv --group arm --numerator new --by shop {option}").table
    pd.testing.assert_frame_equal(found.drop(columns="weight"), pd.read_csv("both.csv"))
    assert (found["weight"][found["arm"] == "new"] == 1).all()
    for shop, rows in found[found["arm"] == "old"].groupby("shop"):
        model = lp.fit(*(frame[frame["shop"] == shop][["z"]] for frame in shops))
        wanted = model.weights(normalize=True, cap=2) if option else model.weights()
        assert_allclose(rows["weight"], wanted, 1e-6)


def test_groups_without_a_result_are_named_and_the_others_go_on(lpdr, shops):
    for name, frame, extra in ("x", shops[0], [77, 77, 5]), ("y", shops[1], [88, 88, 5, 5]):
        more = pd.DataFrame({"shop": extra, "z": np.arange(len(extra))})
        pd.concat([more, frame]).to_csv(f"{name}.csv", index=False)
    run = lpdr("weights x.csv y.csv --by shop")
    assert run.table["weight"].isna().tolist() == [True] * 4 + [False] * 450
    assert "numerator has shop = 77, and only the denominator has shop = 88" in run.warnings[0]
    assert "shop = 5: numerator has 1 rows" in run.warnings[1]
    records = json.loads(lpdr("divergence x.csv y.csv --by shop --json").out)
    assert [row["shop"] for row in records if row["pvalue"] is None] == [5, 77, 88]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("estimate x.csv y.csv --by town", ["--by", "'town'", "'shop'"]),
        ("estimate x.csv y.csv --by shop --plot r.png", ["--plot", "--by"]),
        ("estimate --model m.npz --by shop", ["--model", "--by"]),
        ("divergence x.csv y.csv --by shop --save-model m.npz", ["--save-model", "--by"]),
        ("weights x.csv y.csv --by shop --scheduler local", ["--scheduler", "--by"]),
        ("weights x.csv y.csv --by shop --columns z,Shop", ["--columns", "--by", "'shop'"]),
        ("weights both.csv --group arm --numerator new --by arm", ["--group", "--by"]),
        ("weights x.csv all.csv --by shop", ["all.csv", "'shop'"]),
        (
            "divergence x.csv other.csv --by shop",
            ["no group is in both", "2, 9 and 10", "102, 109 and 110"],
        ),
    ],
)
def test_refusals(lpdr, shops, line, words):
    shops[1].assign(shop=shops[1]["shop"] + 100).to_csv("other.csv", index=False)
    lpdr(line).refused(*words)
