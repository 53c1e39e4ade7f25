"""A file is what its name says, or it is refused as what it is."""

import gzip
import io
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

FIT = "x.csv y.csv --degree 1 --bandwidth 2"


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("weights -o", "o.zip o.csv.xz o.feather o.parquet.gzip o.parquet.gz o.tar.gz o.O7 o.npy"),
        ("weights --scheduler local -o", "o.zip o.csv o.parquet.gzip"),
        ("estimate -o", "o.orc o.html o.json.gz o.png.gz o.unheard"),
        ("map -o", "o.shp o.gpkg o.tif o.geojson.gz"),
        ("divergence --json -o", "o.csv o.parquet o.json.gz o.yaml"),
        ("effect --outcome b --json -o", "o.tsv o.xlsx"),
        ("compare -o", "o.pdf o.html.gz"),
        ("estimate --plot", "o.jpg o.svg.gz"),
        ("weights --save-model", "m.json m.pkl m.parquet m.npz.gz"),
        ("divergence --save-model", "m.csv"),
    ],
)
def test_an_output_is_refused_before_any_cell_is_read(lpdr, line, names):
    pd.DataFrame({"a": [1.0, np.inf]}).to_parquet("bad.parquet")
    for name in names.split():
        lpdr(f"{line} {name} bad.parquet bad.parquet").refused(
            "--output" if "--scheduler" in line else f" {name}: "
        )
    assert list(Path().iterdir()) == [Path("bad.parquet")]


def test_a_study_refuses_such_names_too(lpdr):
    lpdr("study -o o.arrow").refused("o.arrow", ".parquet")
    lpdr("study --checkpoint c.parquet").refused("c.parquet", ".jsonl")


def test_text_is_written_under_any_name_that_allows_it(lpdr, samples):
    expected = lpdr(f"weights {FIT}").out
    for name in "o", "o.txt", "o.dat", "O.CSV", "o.2024-05", "o.v2", "o.tsv.csv", "o.zip.csv":
        assert lpdr(f"weights {FIT} -o {name}").status == 0
        assert Path(name).read_text() == expected
    for name in "o.tsv.gz", "o.tab.gz":
        assert lpdr(f"weights {FIT} -o {name}").status == 0
        assert gzip.decompress(Path(name).read_bytes()).decode() == expected.replace(",", "\t")
    assert lpdr(f"divergence {FIT} --json -o o.txt").status == 0
    assert json.loads(Path("o.txt").read_text())["kind"] == "kl"


def test_only_text_is_replaced_under_an_ending_of_its_own(lpdr, samples):
    expected = lpdr(f"weights {FIT}").out
    Path("y.csv").rename("y.survey")
    assert lpdr(f"weights {FIT} -o y.survey".replace("y.csv", "y.survey")).status == 0
    assert Path("y.survey").read_text() == expected
    np.save("y.npy", samples[1])
    lpdr("weights x.csv y.npy -o y.npy").refused("cannot write y.npy")


@pytest.mark.parametrize(
    ("name", "writer", "kind"),
    [
        ("y.zip", "to_csv", "an archive"),
        ("y.tar", "to_csv", "an archive"),
        ("y.csv.tar.gz", "to_csv", "an archive"),
        ("y.csv.xz", "to_csv", "a compressed file"),
        ("y.feather", "to_feather", "a binary table"),
        ("y.dta", "to_stata", "a statistics program's file"),
        ("y.json.gz", "to_json", "JSON"),
        ("y.unheard", "to_pickle", "a binary file"),
        ("000000_0", "to_parquet", "a binary file"),
        ("y.csv", "to_feather", "a binary file"),
    ],
)
def test_an_input_is_refused_as_what_it_is(lpdr, samples, name, writer, kind):
    getattr(samples[1], writer)(name)
    run = lpdr(f"weights x.csv {name}")
    run.refused(name, kind, "save it as CSV")
    assert "--encoding" not in run.err


def test_compressed_standard_input_is_called_binary(lpdr, samples, monkeypatch):
    data = gzip.compress(Path("y.csv").read_bytes())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    lpdr("weights x.csv -").refused("a binary file")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32-be", "cp1252"])
def test_text_in_another_encoding_is_not_called_binary(lpdr, samples, encoding):
    samples[1].assign(note="é").to_csv("y.csv", index=False, encoding=encoding)
    lpdr("weights x.csv y.csv").refused("--encoding")


@pytest.mark.parametrize("name", ["y.parquet.gzip", "y.parquet.gz", "y.snappy.parquet"])
def test_parquet_that_names_its_compression_is_read(lpdr, samples, name):
    samples[1].to_parquet(name, compression="gzip")
    assert lpdr(f"weights {FIT}".replace("y.csv", name)).table.equals(lpdr(f"weights {FIT}").table)
