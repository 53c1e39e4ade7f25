"""Tests the outputs and exit statuses of `lpdr compare`."""

import json
from pathlib import Path

import pytest

import lpdr_fast as lp


def test_the_page_and_json_are_the_librarys(lpdr, samples):
    run, report = lpdr("compare x.csv y.csv -o report.html --json"), lp.compare(*samples)
    assert run.status == 0 and json.loads(run.out) == report.to_dict()
    assert Path("report.html").read_text("utf-8") == report.to_html(title="x.csv against y.csv")


def test_one_file_a_summary_and_a_json_file(lpdr, samples):
    run = lpdr("compare both.csv --group arm --numerator new -o report.json")
    assert run.out.startswith("The table has changed.\nThe change is in a.")
    assert json.loads(Path("report.json").read_text())["columns"][0]["name"] == "a"


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ("--fail-on-change", 3),
        ("--fail-on-change --columns b", 0),
        ("--fail-above 0.01", 3),
        ("--fail-above 1", 0),
    ],
)
def test_the_exit_status_tells_of_a_change(lpdr, samples, options, status):
    run = lpdr(f"compare x.csv y.csv --json {options}")
    assert run.status == status and "pvalue" in json.loads(run.out)


def test_bad_outputs_are_refused(lpdr, samples):
    lpdr("compare x.csv y.csv -o y.csv").refused("y.csv", ".html or .json")
    lpdr("compare x.csv y.csv -o none/report.html").refused("no folder")


def test_a_group_of_columns_is_told_from_the_column_of_samples(lpdr, samples):
    run = lpdr("compare both.csv --group pair=A,b --group arm --numerator new --json -o r.html")
    assert [column["name"] for column in json.loads(run.out)["columns"]] == ["pair"]
    assert "arm = new against the other rows</span></h1>" in Path("r.html").read_text("utf-8")
    assert "The change is in all." in lpdr("compare x.csv y.csv --group all=*").out
    lpdr("compare x.csv y.csv --group text=e*").refused("'e*', which matches no column")
    lpdr("compare x.csv y.csv --group text=").refused("--group takes NAME=A,B")
    Path("odd.csv").write_text(Path("both.csv").read_text().replace("arm", "arm=1"))
    assert lpdr("compare odd.csv --group arm=1 --numerator new").status == 0


def test_periods_and_examples(lpdr, samples):
    run = lpdr(
        "compare both.csv --group arm --numerator new --periods July,May --examples 2 --json"
    )
    record, lines = json.loads(run.out), Path("both.csv").read_text().splitlines()
    assert record["verdict"].startswith("The table has changed from May to July.")
    assert [lines[own["row"]] for own in record["examples"]] == [
        "{a},{b},new".format(**own["values"]) for own in record["examples"]
    ]
    assert len(record["examples"]) == 2


@pytest.mark.parametrize("options", ["", "--columns a,b,c,d"])
def test_columns_that_differ_are_findings(lpdr, samples, options):
    samples[0].assign(b="word", c=1).to_csv("x.csv", index=False)
    samples[1].assign(d=2).to_csv("y.csv", index=False)
    run = lpdr(f"compare x.csv y.csv --json --fail-above 9 {options}")
    roles = {column["name"]: column["role"] for column in json.loads(run.out)["columns"]}
    assert run.status == 3
    assert roles == {"a": "moved", "b": "retyped", "c": "appeared", "d": "vanished"}


def test_stray_words_are_dropped_on_request_and_are_then_no_change_of_kind(lpdr, samples):
    x = samples[0]
    x.assign(b=x.b.astype(object).mask(x.index < 40, "unknown")).to_csv("x.csv", index=False)
    assert "The column b changed kind." in lpdr("compare x.csv y.csv").out
    record = json.loads(lpdr("compare x.csv y.csv --json --drop-missing").out)
    assert record["rows"]["numerator"] == 160
    assert "retyped" not in [column["role"] for column in record["columns"]]
