"""The same samples, saved in other ways, give the same answer or a message with the cause."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lpdr_fast as lp

FIT = "--degree 1 --bandwidth 2"
KL = f"divergence {FIT}"
GROUPS = "both.csv --group arm --numerator new"


def kl(x, y, **options):
    value = lp.kl_divergence(x, y, degree=1, bandwidth=2, **options).value
    assert 0 < value < np.inf
    return pytest.approx(value, rel=1e-9)


def rewrite(path, change):
    Path(path).write_bytes(change(Path(path).read_text()).encode())


def set_cell(path, row, column, text):
    frame = pd.read_csv(path, dtype=str, keep_default_na=False)
    frame.loc[row, column] = text
    frame.to_csv(path, index=False)


def european(text):
    return text.replace(",", ";").replace(".", ",")


SAVINGS = {
    "plain": (str, ""),
    "windows": (lambda text: "\ufeff" + text.replace("\n", "\r\n"), ""),
    "mixed line ends": (lambda text: text.replace("\n", "\r\n", 3).replace("d\n", "d\r", 9), ""),
    "named separator": (lambda text: "sep=:\n" + text.replace(",", ":"), ""),
    "tabs": (lambda text: text.replace(",", "\t"), ""),
    "padding": (lambda text: text.replace(",", " , "), ""),
    "capitals": (str.upper, "--columns A,b"),
    "empty rows": (lambda text: "\n" + text.replace("\n", "\n,,\n\n   \n", 9), ""),
    "empty column": (lambda text: text.replace("\n", ",\n"), ""),
    "row labels": (lambda text: "," + text.strip().replace("\n", "\n7,"), ""),
    "decimal comma": (european, "--decimal-comma"),
    "title": (lambda text: "Trial\n\n" + text, "--skip 2"),
    "spaces": (lambda text: text.replace(",", " "), "--delimiter space"),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_resaved_file_gives_the_same_value(lpdr, samples, saving):
    change, options = SAVINGS[saving]
    rewrite("both.csv", change)
    assert lpdr(f"{KL} {GROUPS} {options}").table.value[0] == kl(*samples)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (european, ["--decimal-comma", "'a'", "row 1 "]),
        (lambda text: "Trial\n\n" + text, ["--skip"]),
        (lambda text: "Trial,,\n" + text, ["--skip"]),
        (lambda text: text + "1,5,2,old\n", ["1,5,2,old", "4 cells"]),
        (lambda text: text.replace("a,b", "a,a", 1), ["2 columns named 'a'"]),
        (lambda text: text.partition("\n")[0], ["no rows"]),
        (lambda text: "", ["empty"]),
    ],
)
def test_misshapen_file_is_refused_even_when_dropping(lpdr, samples, change, words):
    rewrite("both.csv", change)
    lpdr(f"{KL} {GROUPS} --drop-missing").refused("both.csv", *words)


def test_other_formats(lpdr, samples):
    x, y = samples
    x.to_parquet("x.parquet", index=True)
    np.save("x.npy", x.to_numpy().astype(">f8"))
    np.save("y.npy", np.asfortranarray(y))
    np.save("fields.npy", y[["b", "a"]].to_records(index=False))
    Path("y.csv.gz").write_bytes(gzip.compress(Path("y.csv").read_bytes()))
    Path("parts").mkdir()
    y[:100].to_parquet("parts/2.parquet", index=False)
    y[100:].to_parquet("parts/10.parquet", index=False)
    for files in "x.parquet y.csv.gz", "x.npy y.npy", "x.csv y.npy", "x.csv fields.npy":
        assert lpdr(f"{KL} {files}").table.value[0] == kl(x, y)
    assert lpdr(f"weights x.csv parts {FIT}").table[["a", "b"]].equals(y)


def test_a_file_name_is_not_a_pattern(lpdr, samples):
    Path("y.csv").rename("it's[1].csv")
    Path("it's1.csv").write_text(Path("x.csv").read_text())
    assert lpdr(f"{KL} x.csv it's[1].csv").table.value[0] == kl(*samples)


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_encodings(lpdr, samples, encoding):
    Path("both.csv").write_text(Path("both.csv").read_text().replace("old", "âgé"), encoding)
    lpdr(f"{KL} {GROUPS}").refused("--encoding")
    run = lpdr(f"{KL} {GROUPS} --denominator âgé --encoding {encoding}")
    assert run.table.value[0] == kl(*samples)


def test_a_missing_header_is_not_taken_from_the_data(lpdr, samples):
    for path in "x.csv", "y.csv":
        rewrite(path, lambda text: text.partition("\n")[2])
    lpdr(f"{KL} x.csv y.csv").refused("--no-header")
    assert lpdr(f"{KL} x.csv y.csv --no-header").table.value[0] == kl(*samples)


@pytest.mark.parametrize("cell", ["", "NA", "oops", "inf"])
def test_bad_cell_is_named_or_dropped(lpdr, samples, cell):
    x, y = samples
    set_cell("y.csv", 6, "b", cell)
    lpdr(f"{KL} x.csv y.csv").refused("y.csv", "'b'", "row 7 ", cell, "--drop-missing")
    run = lpdr(f"{KL} x.csv y.csv --drop-missing --quiet")
    assert run.table.value[0] == kl(x, y.drop(6))
    assert "dropped 1 row of 300" in run.err
    assert lpdr(f"{KL} x.csv y.csv --columns a").table.value[0] == kl(x.a, y.a)


def test_null_in_parquet_and_nan_in_npy(lpdr, samples):
    y = samples[1].mask(samples[1] == samples[1].b[2])
    y.to_parquet("y.parquet")
    np.save("y.npy", y)
    for path in "y.parquet", "y.npy":
        lpdr(f"{KL} x.csv {path}").refused(path, "'b'", "row 3 ")


@pytest.mark.parametrize("cell", ["1,234.5", "$3", "12%", "\u22121.5", "(2.5)", "2.5-"])
def test_formatted_numbers_are_never_dropped(lpdr, samples, cell):
    set_cell("y.csv", 6, "b", cell)
    lpdr(f"{KL} x.csv y.csv --drop-missing").refused(cell, "row 7 ", "separators")


def test_a_point_is_no_decimal_mark_beside_decimal_commas(lpdr, samples):
    rewrite("both.csv", lambda text: european(text) + "1.234;0;old\n")
    lpdr(f"{KL} {GROUPS} --decimal-comma").refused("1.234", "row 501 ")


def test_text_columns_are_categories(lpdr, samples):
    x, y = (frame.assign(site=np.where(frame.b > 0, "north", "south")) for frame in samples)
    x.to_csv("x.csv", index=False)
    y.to_csv("y.csv", index=False)
    run = lpdr(f"{KL} x.csv y.csv --columns a,site")
    assert run.table.value[0] == (expected := kl(x[["a", "site"]], y[["a", "site"]]))
    assert "site (categories)" in run.err
    rewrite("x.csv", lambda text: text.replace("north", "1"))
    assert "both '1' and 'north'" in lpdr(f"{KL} x.csv y.csv --columns a,site").err
    rewrite("y.csv", lambda text: text.replace("north", "1"))
    assert lpdr(f"{KL} x.csv y.csv --columns a,site --categorical site").table.value[0] == expected


def test_default_columns_must_be_in_both_files(lpdr, samples):
    samples[1].assign(name="p").to_csv("y.csv", index=False)
    lpdr(f"{KL} x.csv y.csv").refused("'name'", "--columns a,b")


def test_a_row_of_totals_is_no_observation(lpdr, samples):
    y = samples[1].assign(name="total")
    y.to_csv("y.csv", index=False)
    assert lpdr(f"{KL} x.csv y.csv --columns a,b").table.value[0] == kl(*samples)
    rewrite("y.csv", lambda text: text + f"{y.a.sum():.2f},{y.b.sum():.2f},Total\n")
    lpdr(f"{KL} x.csv y.csv --columns a,b").refused("line 302", "row of totals")


def test_groups(lpdr, samples):
    x, y = samples
    rewrite("both.csv", lambda text: text.replace("new", "1.0").replace("old", "0") + "?,0,2\n")
    line = f"{KL} both.csv --group ARM --numerator 1"
    run = lpdr(f"{line} --denominator 0")
    assert run.table.value[0] == kl(x, y)
    assert "numerator: ARM = '1.0' (200 rows)" in run.err
    assert "pools the groups '0' and '2'" in lpdr(f"{line} --drop-missing").err
    set_cell("both.csv", 500, "arm", "")
    run = lpdr(line)
    assert run.table.value[0] == kl(x, y)
    assert "1 row with no group" in run.err


def test_counts_clusters_and_signed_weights_reach_the_fit(lpdr, samples):
    x, y = (frame.assign(w=1 + frame.index % 3, home=frame.index // 5) for frame in samples)
    y["signed"] = np.where(y.index % 20, 1, -0.5)
    x.to_csv("x.csv", index=False)
    y.to_csv("y.csv", index=False)
    cases = {
        "--denominator-weights w --counts": dict(denominator_weights=y.w, counts=True),
        "--denominator-weights w --no-counts": dict(denominator_weights=y.w, counts=False),
        "--denominator-weights signed": dict(denominator_weights=y.signed),
        "--clusters home": dict(numerator_clusters=x.home, denominator_clusters=y.home),
        "": {},
    }
    errors = set()
    for words, options in cases.items():
        error = lp.kl_divergence(*samples, degree=1, bandwidth=2, **options).standard_error
        table = lpdr(f"{KL} x.csv y.csv --columns a,b {words}").table
        assert table.standard_error[0] == pytest.approx(error, rel=1e-9)
        errors.add(error)
    assert len(errors) == len(cases)


def test_row_weights(lpdr, samples):
    x, y = samples
    weights = 1 + np.arange(len(y)) % 3
    y.assign(w=weights).to_csv("y.csv", index=False)
    line = f"{KL} x.csv y.csv --denominator-weights w"
    assert lpdr(line).table.value[0] == kl(x, y, denominator_weights=weights)
    set_cell("y.csv", 4, "w", "")
    lpdr(line.replace(FIT, "")).refused("'w'", "row 5 ")
    set_cell("y.csv", 4, "w", "-1e6")
    lpdr(line).refused("denominator_weights")


@pytest.mark.parametrize("name", ["bad.parquet", "bad.npy", "bad.xlsx", "bad.csv"])
def test_foreign_bytes(lpdr, samples, name):
    Path(name).write_bytes(np.random.default_rng(0).bytes(500))
    lpdr(f"{KL} x.csv {name}").refused(name)
