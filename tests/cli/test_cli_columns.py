"""Tests what each kind of column is read as, and which are refused."""

import datetime as dt
import json
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lpdr_fast.cli.entry import build_parser
from lpdr_fast.cli.samples import read_samples


@pytest.fixture
def read(tmp_path):
    """Returns a function that writes one column and reads it back as the command does."""

    def run(cells, *options, ending="csv", warning=None):
        path = str(tmp_path / f"cells.{ending}")
        getattr(pd.DataFrame({"id": 1, "v": cells}), f"to_{ending}")(path, index=False)
        args = build_parser().parse_args(["weights", path, path, "--columns", "v", *options])
        with pytest.warns(match=warning) if warning else warnings.catch_warnings(action="error"):
            values = read_samples(args)[1].columns["v"]
        if isinstance(values, np.ndarray):
            return values
        assert values.declared
        return values.cells().tolist()

    return run


def dates(*texts):
    return np.array(texts, dtype="M8[us]")


def test_gaps(read):
    gaps = ["", " ", "NA", "n/a", "#N/A", "<NA>", "NaN", "NULL", "NaT"]
    assert_array_equal(read([" 1.5", "-2e1", *gaps]), [1.5, -20] + [np.nan] * 9)
    assert read(["p ", "q", *gaps]) == ["p", "q"] + [None] * 9
    assert np.isnan(read(gaps)).all()
    assert read(["7", "7.0", "NA", ""], "--categorical", "v") == ["7", "7", "NA", None]
    assert read(["p", ""], "--bandwidth", "1") == ["p", None]
    assert read(["p", "", "q"], "--drop-missing", warning="dropped 1 row") == ["p", "q"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["2024-01-02", "", "9999-12-31"], dates("2024-01-02", "NaT", "9999-12-31")),
        (["2024/1/2", "2024-01-02T03:04:05.5"], dates("2024-01-02", "2024-01-02T03:04:05.5")),
        (
            ["2024-01-02 05:30:00+05:30", "2024-01-02T00:00Z", "2024-01-02 00:00:00 UTC"],
            dates("2024-01-02", "2024-01-02", "2024-01-02"),
        ),
        (["1/2/2024", "13/02/2024"], dates("2024-02-01", "2024-02-13")),
        (["1/2/2024 3:04 PM", "1/13/2024 9:00 AM"], dates("2024-01-02T15:04", "2024-01-13T09")),
        (["1/2/24", "1/13/24"], dates("2024-01-02", "2024-01-13")),
        (["05/23/2021 12:00:00 AM"], dates("2021-05-23")),
        (["2021-05-23 01:05 PM"], dates("2021-05-23T13:05")),
        (["1:30", "23:59"], np.array([90, 1439], "m8[m]")),
        (["02-Jan-24"], dates("2024-01-02")),
        (["02 Jan 2024", "3 May 2024"], dates("2024-01-02", "2024-05-03")),
        (
            ["1 days 00:00:01", "-1 day, 23:59:59", "1:30:00", "100:00:00", "PT5S", "2 days", ""],
            np.array([86401, -1, 5400, 360_000, 5, 172_800, "NaT"], "m8[s]"),
        ),
    ],
)
def test_dates_and_durations_in_text(read, cells, expected):
    assert_array_equal(read(cells), expected)


def test_dates_are_never_guessed(read):
    with pytest.raises(ValueError, match="--date-format '%d/%m/%Y' or '%m/%d/%Y'"):
        read(["01/02/2024", "03/04/2024"])
    with pytest.raises(ValueError, match="'%d/%m/%y' or '%y/%m/%d'"):
        read(["13/02/24", "23/04/24"])
    values = read(["01/02/24", "03/04/24"], "--date-format", "%d/%m/%y")
    assert_array_equal(values, dates("2024-02-01", "2024-04-03"))
    values = read(["2024-01-02 01:00", "2024-01-02 01:00+01"], warning="read as UTC")
    assert_array_equal(values, dates("2024-01-02T01", "2024-01-02T00"))


def test_a_clock_of_two_parts_is_never_guessed_in_silence(read):
    times = ["59:30", "1:00:30"]
    with pytest.raises(ValueError, match=r"'59:30'.*'1:00:30'.*--date-format '%M:%S' or '%H:%M'"):
        read(times)
    assert_array_equal(read(times, "--date-format", "%M:%S"), np.array([3570, 3630], "m8[s]"))
    assert_array_equal(read(times[:1], warning="read as hours"), np.array([3570], "m8[m]"))


def test_years_of_two_digits_stay_together_and_out_of_the_far_future(read):
    values = read(["13/05/65", "13/05/72", "13/05/01"], warning="read as 1965 to 2001")
    assert_array_equal(values, dates("1965-05-13", "1972-05-13", "2001-05-13"))
    values = read(["13May65", "13May72"], "--date-format", "%d%b%y", warning="1965 to 1972")
    assert_array_equal(values, dates("1965-05-13", "1972-05-13"))


@pytest.mark.parametrize("form", ["%d%b%Y", "%Y%m%d", "%Y-%d-%m", "%Y.%j", "%d/%m/%Y"])
def test_a_given_format_is_obeyed(read, form):
    days = pd.to_datetime(["2024-01-02", "2024-03-04"])
    formats = "--date-format", "%M:%S", "--date-format", form
    assert_array_equal(read([*days.strftime(form), ""], *formats), dates(*days, "NaT"))
    assert_array_equal(read(["12", "0.5"], *formats), [12, 0.5])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([pd.Timestamp("2024-01-02 09:00", tz="Asia/Tokyo"), None], dates("2024-01-02", "NaT")),
        ([dt.date(2024, 1, 2), None], dates("2024-01-02", "NaT")),
        ([pd.Timedelta("5s"), None], np.array([5, "NaT"], "m8[s]")),
        ([dt.time(0, 1), None], np.array([60, "NaT"], "m8[s]")),
        ([True, None], [1, np.nan]),
        (pd.Categorical(["1", "2+", "NA", None]), ["1", "2+", "NA", None]),
    ],
)
def test_parquet_types(read, cells, expected):
    assert_array_equal(read(cells, ending="parquet"), expected)


@pytest.mark.parametrize(
    "cells",
    [
        ["18_24", "25_34", "5_17"],
        ["36 months", "60 months"],
        ["1 day", "2 days", "longer"],
        ["10.0.0.1", "10.0.0.2"],
        [f"p{i}" for i in range(20_000)],
    ],
)
def test_labels(read, cells):
    assert read(cells) == cells


@pytest.mark.parametrize(
    "cells",
    [
        ["747", "Comet", "Concorde"],
        ["0", "1", "2", "3+"] * 10,
        [f"{'C' * (i < 30)}{536_000 + i}" for i in range(200)],
    ],
)
def test_labels_of_which_some_look_like_numbers(read, cells):
    assert read(cells, warning="read as labels") == cells


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "0", "oops", "1", "0"], r"data row 3 \(line 4\) holds 'oops', where a number"),
        (["1.5", "2.5", "?", "?", "?"], "holds '[?]', where a number"),
        (["1", "-Infinity"], "line 3.*where a number"),
        (["1", "1e999"], "line 3.*where a number"),
        (["2024-01-02", "2024-01-03", "soon"], "line 4.*where a date"),
        (["2024-01-02", "2024-02-30"], "line 3.*where a date"),
        ([f"{i}.5 kg" for i in range(200)], "line 2.*units"),
        (["\uff11\uff12", "\uff13"], "line 2"),
    ],
)
def test_a_cell_of_another_kind_is_refused_with_its_line(read, cells, message):
    with pytest.raises(ValueError, match=message):
        read(cells)


def test_the_line_counts_titles_blank_lines_and_lines_within_cells(lpdr, tmp_path):
    (tmp_path / "y.csv").write_text('Title\na,b\n1,"two\nlines"\n\n,\n2,x\noops,x\n')
    lpdr("weights y.csv y.csv --skip 1").refused("data row 3 (line 8)")


def write(name, **columns):
    pd.DataFrame(columns).to_csv(name, index=False)


@pytest.fixture
def shifted():
    return np.random.default_rng(0).normal([[0.7], [0]], 1, (2, 1000))


@pytest.mark.parametrize(
    ("spelling", "form", "masked"),
    [("USD {:.2f}", "USD 9999.99", "AAA 9999.99"), ("{:.0f}ms", "9999ms", "9999aa")],
)
def test_a_column_of_unknown_spelling_is_named(lpdr, shifted, spelling, form, masked):
    for name, z in zip(("new.csv", "old.csv"), shifted, strict=True):
        write(name, amount=list(map(spelling.format, np.exp(8 + z / 2))), y=np.arange(1000))
    for command in "compare", "divergence":
        run = lpdr(f"{command} new.csv old.csv --quiet --json")
        assert run.warnings == ["amount"]
        assert json.loads(run.out)["unused_columns"] == {"amount": masked}
    lpdr("effect new.csv old.csv --outcome y").refused("'amount'", form, "convert", "leave")


def test_a_replaced_file_keeps_its_levels(lpdr, shifted):
    for name, z in zip(("a.csv", "b.csv"), shifted, strict=True):
        write(name, test=np.where(z > 0, "+ve", "-ve"))
    line = "weights a.csv b.csv --columns test"
    before = lpdr(line).table
    lpdr(f"{line} -o b.csv")
    again = lpdr(line).table
    assert again.test.equals(before.test)
    assert_array_equal(again.lpdr_weight, before.weight)


@pytest.mark.parametrize("first", ["capitals.csv", "digits.csv", "typed.parquet"])
def test_truth_values_match_across_programs(lpdr, shifted, first):
    x, y = shifted > 0
    write("capitals.csv", member=np.where(x, "TRUE", "FALSE"))
    write("digits.csv", member=x * 1)
    pd.DataFrame({"member": x}).to_parquet("typed.parquet")
    write("b.csv", member=y)
    expected = np.where(y, x.mean() / y.mean(), (1 - x.mean()) / (1 - y.mean()))
    assert_allclose(lpdr(f"weights {first} b.csv").table.weight, expected, rtol=0.02)
