import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lpdr_fast as lp

WEIGHTS = "weights --degree 1 --bandwidth 2"


def expected(x, y, **options):
    return lp.fit(x, y, degree=1, bandwidth=2).weights(**options)


def cells(text, delimiter=","):
    return list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter))


def test_automatic_weights_move_the_denominator_to_the_numerator(lpdr, samples):
    x, y = samples
    run = lpdr("weights x.csv y.csv")
    assert_allclose(run.table.weight, lp.fit(x, y).weights())
    assert np.average(y.a, weights=run.table.weight) == pytest.approx(x.a.mean(), abs=0.15)
    assert "numerator: x.csv" in run.err
    assert "effective sample size" in run.err


@pytest.mark.parametrize("path", ["messy.csv", "messy.parquet"])
def test_a_table_is_weighted_as_it_comes(lpdr, messy, path):
    x, y = (messy[messy.arm == arm].drop(columns="arm") for arm in (1, 0))
    run = lpdr(f"weights {path} --group arm --numerator 1")
    weights = run.table.weight[y.index]
    assert "joined (dates), wait (durations), shop (categories)" in run.err
    assert run.warnings == ["id"]
    assert_allclose(weights, lp.fit(x, y).weights(), rtol=1e-6)
    assert np.average(y.income.isna(), weights=weights) == pytest.approx(
        x.income.isna().mean(), abs=0.04
    )


def test_points_are_dates_durations_and_gaps_too(lpdr, messy):
    x, y = (messy.loc[messy.arm == arm, ["joined", "wait", "income"]] for arm in (1, 0))
    line = "estimate messy.csv --group arm --numerator 1 --columns joined,wait,income"
    model, table = lp.fit(x, y), lpdr(f"{line} --grid 5").table
    points = table.assign(joined=pd.to_datetime(table.joined), wait=pd.to_timedelta(table.wait))
    assert [points[name].nunique() >= 5 for name in y] == [True] * 3
    assert_allclose(table.value, model.predict(points[list(y)]), rtol=1e-6)
    point = {"joined": [pd.Timestamp("2021-01-01")], "wait": [pd.Timedelta("90min")]}
    value = model.predict(point | {"income": [np.nan]})
    assert_allclose(lpdr(f"{line} --at 2021-01-01,1:30,NA").table.value, value, rtol=1e-6)


def test_cap_then_normalize(lpdr, samples):
    weights = lpdr(f"{WEIGHTS} x.csv y.csv --cap 1.2 --normalize").table.weight
    assert_allclose(weights, expected(*samples, cap=1.2, normalize=True))


def test_every_row_and_cell_is_kept(lpdr, samples):
    header, *rows = cells(Path("both.csv").read_text())
    texts = ["007", "1e3", " padded ", 'a "b", c', "two\r\nlines", "", "NA", "2020-1-2", "-0.50"]
    rows = [[*row, texts[i % len(texts)], "é", "TRUE"] for i, row in enumerate(rows)]
    rows[1][0] = "unknown"
    rows = [[*header, " Note", "", " Note"], *rows]
    with open("both.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    run = lpdr(f"{WEIGHTS} both.csv --group arm --numerator new --columns a,b --drop-missing")
    assert [row[:-1] for row in cells(run.out)] == rows
    table, (x, y) = run.table, samples
    assert (table.weight[table.arm == "new"] == 1).all()
    assert_allclose(table.weight[table.arm == "old"], [np.nan, *expected(x, y[1:])])


def test_order_survives_many_blocks(lpdr, samples):
    rng = np.random.default_rng(1)
    pd.DataFrame({"id": np.arange(300_000), "a": rng.normal(size=300_000)}).to_csv(
        "many.csv", index=False
    )
    model = lp.fit(samples[0][["a"]], samples[1][["a"]], method="blended")
    model.save("m.npz")
    table = lpdr("weights many.csv --model m.npz").table
    assert (table.id == np.arange(300_000)).all()
    assert_allclose(table.weight, model.predict(table[["a"]]))


@pytest.mark.parametrize("source", ["y.csv", "y.parquet"])
def test_formulas_stay_text_and_numbers_stay_numbers(lpdr, samples, source):
    risky, safe = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1"], ["-3", "+1e-3", "a=b", "-"]
    y = samples[1].assign(**{"=head": (risky + safe) * 30})
    y.to_csv("y.csv", index=False)
    y.to_parquet("y.parquet")
    rows = cells(lpdr(f"{WEIGHTS} x.csv {source} --columns a,b").out)
    assert [row[2] for row in rows[:11]] == ["'=head", *(f"'{text}" for text in risky), *safe]
    assert [float(row[0]) for row in rows[1:]] == list(y.a)


def test_an_existing_weight_column_is_left_alone(lpdr, samples):
    samples[1].assign(Weight=70).to_csv("y.csv", index=False)
    line = f"{WEIGHTS} x.csv y.csv --columns a,b"
    run = lpdr(line)
    assert (run.table.Weight == 70).all()
    assert_allclose(run.table.lpdr_weight, expected(*samples))
    assert "'lpdr_weight'" in run.err
    assert lpdr(f"{line} --name w").table.columns[-1] == "w"
    lpdr(f"{line} --name weight").refused("already has")


def test_output_formats(lpdr, samples):
    y = samples[1].assign(id="007", day=pd.Timestamp("2020-01-02").as_unit("us"), n=np.int32(3))
    y.to_csv("y.csv", index=False)
    y.to_parquet("y.parquet")
    for files in "y.csv -o a.parquet", "y.parquet -o b.parquet", "y.csv -o c.tsv":
        assert lpdr(f"{WEIGHTS} x.csv {files} --columns a,b --quiet") == (0, "", "")
    from_text, from_parquet = pd.read_parquet("a.parquet"), pd.read_parquet("b.parquet")
    assert from_text[["a", "b", "id"]].equals(y[["a", "b", "id"]])
    assert from_parquet.drop(columns="weight").equals(y)
    for table in from_text, from_parquet, pd.read_csv("c.tsv", sep="\t"):
        assert_allclose(table.weight, expected(*samples))


def test_decimal_commas_go_out_as_they_came_in(lpdr, samples):
    for path, frame in zip(("x.csv", "y.csv"), samples, strict=True):
        frame.to_csv(path, index=False, sep=";", decimal=",")
    out = lpdr(f"{WEIGHTS} x.csv y.csv --decimal-comma").out
    assert [row[:2] for row in cells(out, ";")] == cells(Path("y.csv").read_text(), ";")
    assert_allclose(pd.read_csv(io.StringIO(out), sep=";", decimal=",").weight, expected(*samples))


def test_the_input_is_replaced_only_by_a_whole_result(lpdr, samples, monkeypatch):
    def folder():
        return {path.name: path.read_bytes() for path in Path().iterdir()}

    def full_disk(*_):
        raise OSError("No space left on device")

    before = folder()
    lpdr(f"{WEIGHTS} x.csv y.csv -o x.csv").refused("x.csv")
    lpdr(f"{WEIGHTS} x.csv y.csv --save-model y.csv").refused("y.csv")
    lpdr(f"{WEIGHTS} x.csv y.csv -o y.csv --trim -1").refused("trim")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", full_disk)
        lpdr(f"{WEIGHTS} x.csv y.csv -o y.csv").refused("No space")
    assert folder() == before
    assert lpdr(f"{WEIGHTS} x.csv y.csv -o y.csv").status == 0
    assert_allclose(pd.read_csv("y.csv").weight, expected(*samples))


def test_a_saved_model_weights_other_rows(lpdr, samples):
    options = "both.csv --group arm --numerator new --cap 1.5 --normalize"
    fitted = lpdr(f"{WEIGHTS} {options} --save-model m.npz --save-rows").table
    assert_allclose(lpdr(f"weights {options} --model m.npz").table.weight, fitted.weight)
    Path("new.csv").write_text("B,A\n0,1\n0,99\n")
    run = lpdr("weights new.csv --model m.npz")
    assert_allclose(run.table.weight, [lp.load("m.npz").predict([1, 0])[0], np.nan])
    assert "no weight for 1 row" in run.err
    named = lpdr("weights new.csv --model m.npz --columns B,A")
    assert_allclose(named.table.weight, run.table.weight)
    lpdr("weights new.csv --model m.npz --degree 2").refused("--degree", "--model")


def test_a_model_without_rows_reads_columns_as_its_fit_did(lpdr, messy):
    line = "weights messy.csv --group arm --numerator 1"
    fitted = lpdr(f"{line} --save-model m.npz").table
    assert_allclose(lpdr(f"{line} --model m.npz").table.weight, fitted.weight, rtol=1e-6)
    grid = lpdr("estimate --model m.npz --grid 5").table
    assert pd.to_datetime(grid.joined, format="ISO8601").dt.year.between(2019, 2021).all()
    assert (grid.value > 0).all()
