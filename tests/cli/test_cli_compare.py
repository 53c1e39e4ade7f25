"""`lpdr compare`."""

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
