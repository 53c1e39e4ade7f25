"""Every type that Parquet can hold is read or refused by name, and comes back as it was."""

import csv
import datetime as dt
import io
import uuid
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import LocalCluster
from numpy.testing import assert_allclose

from lpdr_fast.cli.tables.parquet import read_parquet

KEYS = [uuid.UUID(int=7), uuid.UUID(int=2**127)]
LONG = [10**24, 10**24 + 1]
LABELS = pa.dictionary(pa.int8(), pa.string())


def of(kind, *values):
    return pa.array([*values, None], kind)


def extended(kind, *values):
    return pa.ExtensionArray.from_storage(kind, of(kind.storage_type, *values))


def periods(frequency, *values):
    return pa.array(pd.PeriodIndex([*values, None], freq=frequency))


# Each entry is a column of two values and a null, then the two as they are read and as CSV.
READ = {
    "uuid": (of(pa.uuid(), *(key.bytes for key in KEYS)), *[list(map(str, KEYS))] * 2),
    "month": (
        periods("M", "2022-11", "1969-02"),
        [dt.datetime(2022, 11, 1), dt.datetime(1969, 2, 1)],
        ["2022-11", "1969-02"],
    ),
    "quarter": (
        periods("Q-MAR", "2023Q1", "2023Q4"),
        [dt.datetime(2022, 4, 1), dt.datetime(2023, 1, 1)],
        ["2023Q1", "2023Q4"],
    ),
    "interval": (
        pa.array(pd.arrays.IntervalArray.from_tuples([(0, 1.5), (1.5, 4), None])),
        *[["(0.0, 1.5]", "(1.5, 4.0]"]] * 2,
    ),
    "string_view": (
        of(pa.string_view(), "é", "long " * 4 + "text"),
        *[["é", "long " * 4 + "text"]] * 2,
    ),
    "binary_view": (of(pa.binary_view(), b"p", b"\xff"), *[["p", "0xff"]] * 2),
    "binary": (of(pa.binary(), "é".encode(), b"\0\1"), *[["é", "0x0001"]] * 2),
    "fixed_binary": (of(pa.binary(2), b"pq", b"\xfe\xff"), *[["pq", "0xfeff"]] * 2),
    "coded_binary": (of(pa.binary(), b"p", b"\xff").dictionary_encode(), *[["p", "0xff"]] * 2),
    "decimal": (
        of(pa.decimal128(20, 2), Decimal("9.99"), Decimal("-0.07")),
        [9.99, -0.07],
        ["9.99", "-0.07"],
    ),
    "long_key": (of(pa.decimal128(38), *LONG), *[list(map(str, LONG))] * 2),
    "float16": (
        pa.array(np.array([1.5, -2, np.nan], "f2"), from_pandas=True),
        [1.5, -2],
        ["1.5", "-2.0"],
    ),
    "null": (pa.nulls(3), [None, None], ["", ""]),
    "json": (extended(pa.json_(), "[1]", "{}"), *[["[1]", "{}"]] * 2),
    "bool8": (extended(pa.bool8(), 1, 0), [1, 0], ["1", "0"]),
    "opaque": (extended(pa.opaque(pa.int32(), "code", "us"), 4, 5), [4, 5], ["4", "5"]),
}
COMPOUND = {
    "list": (of(pa.list_(pa.int64()), [1, None], []), "[1, None]"),
    "large_list": (of(pa.large_list(pa.date32()), [dt.date(2024, 5, 1)], []), "['2024-05-01']"),
    "coded_list": (of(pa.list_(LABELS), ["p"], ["q"]), "['p']"),
    "struct": (
        pa.array([{"n": Decimal("1.5"), "s": b"p"}, {"n": None, "s": b"q"}, None]),
        "{'n': '1.5', 's': 'p'}",
    ),
    "map": (of(pa.map_(pa.string(), pa.int8()), [("k", 1)], []), "[['k', 1]]"),
    "tensor": (pa.FixedShapeTensorArray.from_numpy_ndarray(np.eye(3, dtype=int)), "[1, 0, 0]"),
}


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        yield cluster


@pytest.fixture(params=["memory", "cluster"])
def where(request):
    if request.param == "memory":
        return ""
    return f"--scheduler {request.getfixturevalue('cluster').scheduler_address}"


@pytest.fixture
def zoo(tmp_path, samples):
    """Every column's first value has a share of 0.6 in x.parquet, and of 0.2 in y.parquet."""
    for name, frame, rows in zip("xy", samples, ([0, 0, 0, 1, 2], [0, 1, 1, 2, 2]), strict=True):
        rows = rows * (len(frame) // 5)
        columns = {
            key: pa.concat_arrays([column[i : i + 1] for i in rows])
            for key, (column, *_) in (READ | COMPOUND).items()
        }
        table = pa.table({"a": frame.a, **columns})
        pq.write_table(table, tmp_path / f"{name}.parquet", row_group_size=110)


@pytest.mark.parametrize("name", READ)
def test_a_column_is_read_in_a_plain_type(tmp_path, name):
    column, expected, _ = READ[name]
    pq.write_table(pa.table({name: column}), tmp_path / "t.parquet")
    found = read_parquet(str(tmp_path / "t.parquet")).column(0)
    assert isinstance(found, pa.ChunkedArray)
    assert found.to_pylist() == [*expected, None]
    assert pa.types.is_dictionary(found.type) == (name == "coded_binary")
    assert not any(word in str(found.type) for word in ("half", "view", "null", "extension"))


@pytest.mark.parametrize("name", [name for name in READ if name not in ("null", "long_key")])
def test_a_column_of_any_type_is_fitted(lpdr, zoo, where, name):
    run = lpdr(f"weights x.parquet y.parquet --columns {name} {where} -o out.parquet")
    assert run.status == 0, run.err
    weights = pq.read_table("out.parquet")["weight"].to_numpy()
    assert_allclose(weights[:5], [3, 0.5, 0.5, 0.5, 0.5], rtol=0.2)


@pytest.mark.parametrize("name", COMPOUND)
def test_a_compound_column_in_use_is_refused(lpdr, zoo, where, name):
    run = lpdr(f"divergence x.parquet y.parquet --columns a,{name} {where}")
    run.refused(f"column {name!r}", "several values", "--columns")


def test_columns_that_are_not_in_use_come_back_as_they_were(lpdr, zoo, where):
    run = lpdr(f"weights x.parquet y.parquet --columns a {where} -o out.parquet")
    assert run.status == 0, run.err
    before, after = pq.read_table("y.parquet"), pq.read_table("out.parquet").drop_columns("weight")
    assert after.schema == before.schema
    assert after.to_pylist() == before.to_pylist()


def test_every_type_is_legible_as_text(lpdr, zoo):
    rows = list(csv.DictReader(io.StringIO(lpdr("weights x.parquet y.parquet --columns a").out)))
    for name, (_, _, texts) in READ.items():
        assert [rows[i][name] for i in (0, 1, 3)] == [*texts, ""], name
    assert {name: rows[0][name] for name in COMPOUND} == {k: v[1] for k, v in COMPOUND.items()}
    assert rows[3]["list"] == rows[3]["struct"] == ""


def test_a_list_of_dates_beyond_the_calendar_is_refused_as_text(lpdr, samples):
    days = pa.array([[5_000_000]] * 300, pa.list_(pa.date32()))
    pq.write_table(pa.table(samples[1]).append_column("days", days), "y.parquet")
    lpdr("weights x.csv y.parquet --columns a").refused("date32", "write Parquet")


@pytest.mark.parametrize("names", [[None, None], ["half", "customer"], ["half", None]])
def test_a_pandas_index_is_used_only_if_it_is_named(lpdr, samples, where, names):
    for path, frame in zip(("x.parquet", "y.parquet"), samples, strict=True):
        pd.concat({"p": frame[::2], "q": frame[1::2]}, names=names).to_parquet(path)
    line = f"divergence x.parquet y.parquet {where}"
    assert "columns: a, b\n" in lpdr(line).err
    level = names[0] or "__index_level_0__"
    assert f"columns: a, {level} (categories)\n" in lpdr(f"{line} --columns a,{level}").err


@pytest.mark.parametrize("levels", [[10, 20, 35], [0.5, 1.5, 2.5]])
def test_a_pandas_categorical_of_numbers_holds_categories(lpdr, samples, where, levels):
    codes = np.tile(levels, 100)
    samples[1].assign(code=pd.Categorical(codes), size=codes).to_parquet("y.parquet")
    run = lpdr(f"divergence y.parquet y.parquet --columns code,size {where}")
    assert "columns: code (categories), size\n" in run.err


def test_parts_with_different_categories_can_be_read_back(lpdr, samples, where):
    samples[0].to_parquet("x.parquet")
    shops = [[f"{part}{i % 100}" for i in range(300)] for part in "pqr"]
    Path("y").mkdir()
    for i, part in enumerate(shops):
        samples[1].assign(shop=pd.Categorical(part)).to_parquet(f"y/{i}.parquet")
    assert lpdr(f"weights x.parquet y --columns a {where} -o out.parquet").status == 0
    assert list(pd.read_parquet("out.parquet").shop) == list(np.ravel(shops))
    assert lpdr("weights x.parquet out.parquet --columns a -o twice.parquet").status == 0
    assert list(pd.read_parquet("twice.parquet").shop) == list(np.ravel(shops))


def test_parts_with_different_pandas_types_can_be_read_back(lpdr, samples, where):
    samples[0].to_parquet("x.parquet")
    Path("y").mkdir()
    samples[1].assign(n=pd.array([1] * 300, "Int64")).to_parquet("y/0.parquet")
    samples[1].assign(n=1.5).to_parquet("y/1.parquet")
    assert lpdr(f"weights x.parquet y --columns a {where} -o out.parquet").status == 0
    assert list(pd.read_parquet("out.parquet").n) == [1] * 300 + [1.5] * 300


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ([0, 1], ["0", "1"]),
        (pd.MultiIndex.from_product([["p"], ["q", "r"]]), ["('p', 'q')", "('p', 'r')"]),
    ],
)
def test_a_frame_whose_names_are_not_text_can_be_read_back(lpdr, samples, names, expected):
    samples[1].set_axis(names, axis=1).to_parquet("y.parquet")
    assert lpdr("weights y.parquet y.parquet -o out.parquet").status == 0
    table = pd.read_parquet("out.parquet")
    assert list(table) == [*expected, "weight"]
    assert_allclose(table[expected], samples[1])
