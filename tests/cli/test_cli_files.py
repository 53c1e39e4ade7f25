"""`lpdr weights` may replace its input, so it gives back all of it or refuses it."""

import csv
import decimal
import gzip
import io
import sys
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import lpdr_fast as lp
from lpdr_fast.cli.tables.delimited import encoded_lines
from lpdr_fast.cli.tables.source import TextLayout
from lpdr_fast.cli.tables.text import TextOptions, read_text

WEIGHTS = "weights --degree 1 --bandwidth 2 --columns a,b"


def lines_with_note(frame):
    return frame.assign(note="seen").to_csv(index=False).splitlines()


@pytest.mark.parametrize(
    "later", ["1,2,seen", '1,2,"quoted"', '1,2,"oops', '1,2,nails of 5"'], ids=range(4)
)
def test_a_stray_quote_is_refused_with_its_line(lpdr, samples, later):
    lines = lines_with_note(pd.concat([samples[1]] * 100))
    lines[5000], lines[20_000] = '1,2,"oops', later
    Path("y.csv").write_text(before := "\n".join(lines) + "\n")
    lpdr(f"{WEIGHTS} x.csv y.csv -o y.csv").refused("y.csv", "line 5001 ", "stray quote")
    assert Path("y.csv").read_text() == before


def test_inch_marks_short_rows_and_padded_quotes_are_read(lpdr, samples):
    lines = lines_with_note(samples[1])
    lines[1:5] = '1,2,5" nail', "1,2", '1,2, "a, b" ', "1,2,x,,"
    Path("y.csv").write_text("\n".join(lines))
    notes = lpdr(f"{WEIGHTS} x.csv y.csv").table.note.fillna("")
    assert list(notes) == ['5" nail', "", "a, b", "x", *["seen"] * 296]


@pytest.mark.parametrize(
    ("encoding", "option", "delimiter", "end"),
    [
        ("utf-8", "utf-8", ",", "\n"),
        ("utf-8-sig", "utf-8", ";", "\r\n"),
        ("cp1252", "Windows-1252", "|", "\r\n"),
        ("utf-16-be", "utf-16-be", "\t", "\r"),
    ],
)
def test_a_replaced_file_keeps_its_form(lpdr, samples, encoding, option, delimiter, end):
    top = ['Survey of "2024', ""]
    for path, frame in zip(("x.csv", "y.csv"), samples, strict=True):
        lines = frame.assign(note="O\u2019Brien €").to_csv(index=False, sep=delimiter).splitlines()
        lines.insert(9, delimiter * 2)
        Path(path).write_bytes(end.join([*top, *lines, ""]).encode(encoding))
    line = f"{WEIGHTS} x.csv y.csv --skip 1 --encoding {option}"
    assert list(lpdr(line).table.note) == ["O\u2019Brien €"] * 300
    assert lpdr(f"{line} -o y.csv").status == 0
    data = Path("y.csv").read_bytes()
    assert data.startswith(end.join(top).encode(encoding))
    after = data.decode(encoding).split(end)
    assert [row.rpartition(delimiter)[0] for row in after[2:-1]] == lines


def test_a_replaced_file_stays_compressed_and_without_a_header(lpdr, samples):
    for path, frame in zip(("x.csv", "y.csv.gz"), samples, strict=True):
        frame.to_csv(path, index=False, header=False)
    line = "weights x.csv y.csv.gz --no-header --degree 1 --bandwidth 2 -o y.csv.gz"
    assert lpdr(line).status == 0
    after = np.loadtxt(io.BytesIO(gzip.decompress(Path("y.csv.gz").read_bytes())), delimiter=",")
    assert_allclose(after[:, :2], samples[1])


def test_big_endian_text_on_standard_input(lpdr, samples, monkeypatch):
    data = ("\ufeff" + Path("both.csv").read_text()).encode("utf-16-be")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    run = lpdr(f"{WEIGHTS} - --group arm --numerator new --encoding utf-16")
    assert run.table.drop(columns="weight").equals(pd.read_csv("both.csv"))


def test_decimal_commas_with_no_header(lpdr):
    Path("de.csv").write_text("".join(f"{20 + i % 50},5;{30 + i % 7},25\n" for i in range(200)))
    Path("one.csv").write_text("".join(f"{20 + i % 50},5\n" for i in range(200)))
    options = "--no-header --degree 1 --bandwidth 9"
    lpdr(f"weights de.csv de.csv {options}").refused("--decimal-comma")
    assert "\n20,5;30,25;" in lpdr(f"weights de.csv de.csv {options} --decimal-comma").out
    assert "\n20,5;" in lpdr(f"weights one.csv one.csv {options} --decimal-comma").out


def test_a_cell_that_other_separators_would_split_is_quoted(lpdr, samples):
    samples[1].assign(note=["x;=1+1", "x\t=1", "x,=1"] * 100).to_csv("y.csv", index=False)
    assert lpdr(f"{WEIGHTS} x.csv y.csv -o out.tsv").status == 0
    for text in lpdr(f"{WEIGHTS} x.csv y.csv").out, Path("out.tsv").read_text():
        assert all(cell in text for cell in ('"x;=1+1"', '"x\t=1"', '"x,=1"'))


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(
    rows=st.lists(st.lists(st.text('a1 ,;\t"\r\né'), min_size=2, max_size=2), min_size=1),
    delimiter=st.sampled_from(",;\t|"),
    end=st.sampled_from(["\n", "\r\n"]),
)
def test_any_cells_survive_reading_and_writing(rows, delimiter, end):
    rows = [["id", "p", "q"], *(["row", *row] for row in rows)]
    csv.writer(file := io.StringIO(), delimiter=delimiter, lineterminator="\r\n").writerows(rows)
    source = read_text("file", file.getvalue().encode(), TextOptions())
    text = b"".join(encoded_lines(source.table, source.names, TextLayout(line_end=end))).decode()
    assert list(csv.reader(io.StringIO(text, newline=""), strict=True)) == rows


@pytest.fixture
def rich(samples):
    return (
        samples[1]
        .assign(
            wait=pd.Timedelta(seconds=-5),
            sum=decimal.Decimal("1234567890123456789012345678901234567890.12"),
            id=1,
            ID=2,
            file_row_number=3,
            month=pd.Period("2024-05"),
            at=pd.Timestamp("2024-05-01", tz="Asia/Tokyo"),
            size=pd.Categorical(["S", "L"] * 150, ["S", "M", "L"], ordered=True),
            tags=[["p", "q"]] * 300,
        )
        .set_axis(pd.RangeIndex(1000, 1300, name="customer"))
    )


def test_parquet_comes_back_whole(lpdr, rich):
    rich.to_parquet("y.parquet", row_group_size=70)
    before, table = pd.read_parquet("y.parquet"), pq.read_table("y.parquet")
    assert lpdr(f"{WEIGHTS} x.csv y.parquet -o y.parquet").status == 0
    pd.testing.assert_frame_equal(pd.read_parquet("y.parquet").drop(columns="weight"), before)
    assert pq.read_table("y.parquet").drop_columns("weight").equals(table, check_metadata=True)


def test_parquet_types_are_legible_as_text(lpdr, rich):
    key = uuid.UUID(int=7)
    table = pa.table(rich).append_column("key", pa.array([key.bytes] * 300, pa.uuid()))
    pq.write_table(table, "y.parquet")
    row = next(csv.DictReader(io.StringIO(lpdr(f"{WEIGHTS} x.csv y.parquet").out)))
    assert pd.Timedelta(row["wait"]) == rich.wait.iloc[0]
    assert pd.Timestamp(row["at"]) == rich["at"].iloc[0]
    assert decimal.Decimal(row["sum"]) == rich["sum"].iloc[0]
    assert (row["size"], row["tags"], row["key"]) == ("S", "['p', 'q']", str(key))


def test_parts_that_differ_lose_nothing(lpdr, samples):
    y = samples[1]
    parts = y.assign(b=0), y.assign(late="here")
    Path("y").mkdir()
    for i, part in enumerate(parts):
        part.to_parquet(f"y/part.{i}.parquet")
    assert lpdr(f"{WEIGHTS} x.csv y -o out.parquet").status == 0
    table = pd.read_parquet("out.parquet").drop(columns="weight")
    pd.testing.assert_frame_equal(table, pd.concat(parts, ignore_index=True))
    lpdr(f"{WEIGHTS} x.csv y -o y/part.0.parquet").refused("input's folder")
    y.assign(late=1).to_parquet("y/part.2.parquet")
    lpdr(f"{WEIGHTS} x.csv y").refused("late", "one table")
    y.assign(b=2**60 + 1).to_parquet("y/part.2.parquet")
    lpdr(f"{WEIGHTS} x.csv y").refused("part.2", str(2**60 + 1))
    y.assign(b=decimal.Decimal("0.1")).to_parquet("y/part.2.parquet")
    lpdr(f"{WEIGHTS} x.csv y").refused("part.2", "'b' holds decimals")


def test_a_folder_gives_its_own_keys_and_none_of_its_litter(lpdr, samples):
    root = Path("runs/a=40/y")
    data = "year=9/shop=007/0.parquet", "year=10/shop=a%2Fb/000000_0"
    for name in *data, "_temporary/0/0.parquet", "year=9/shop=007/._0.parquet":
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        samples[1].to_parquet(root / name)
    (root / "README").write_text("notes")
    assert lpdr(f"{WEIGHTS} x.csv {root} -o out.parquet").status == 0
    parts = samples[1].assign(year=9, shop="007"), samples[1].assign(year=10, shop="a/b")
    table = pd.read_parquet("out.parquet").drop(columns="weight")
    pd.testing.assert_frame_equal(table, pd.concat(parts, ignore_index=True))


def test_dollar_signs_in_a_name_stay_text(lpdr, samples):
    name = "Spend ($) as % of income ($)"
    samples[1].set_axis([name, "b"], axis=1).to_csv("y.csv", index=False)
    for command in "estimate", "weights":
        assert lpdr(f"{command} y.csv y.csv --degree 1 --bandwidth 2 --plot p.svg").status == 0
        assert name in Path("p.svg").read_text()


def test_the_final_weight_includes_the_row_weights(lpdr, samples):
    x, y = (frame.assign(w=np.where(frame.b > 0, 1.1, 3.3)) for frame in samples)
    pd.concat([x.assign(arm=1), y.assign(arm=0)]).to_csv("both.csv", index=False)
    line = f"{WEIGHTS} both.csv --group arm --numerator 1 --denominator-weights w"
    r = lp.fit(*samples, denominator_weights=y.w, degree=1, bandwidth=2).weights()
    table = lpdr(line).table
    assert_allclose(table.weight, [*np.ones(200), *r])
    assert_allclose(table.final_weight, [*np.ones(200), *(r * y.w)])
    assert_allclose(lpdr(f"{line} --numerator-weights w").table.final_weight[:200], x.w)
