"""Tests `lpdr mean`, and margins that come from a file."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lpdr_fast as lp

TOTALS = "column,level,total\nsex,F,520\nsex,M,480\nage,,45\n"
MARGINS = {"sex": {"F": 520, "M": 480}, "age": 45}


@pytest.fixture
def panel(tmp_path):
    rng = np.random.default_rng(0)
    census, panel = (
        pd.DataFrame({"Sex": rng.choice(["F", "M"], 400), "age": rng.normal(age, 10, 400).round(1)})
        for age in (45, 40)
    )
    panel["pay"] = (panel.age + rng.normal(0, 5, 400)).round(2)
    panel["party"], panel["town"] = rng.choice(["red", "blue"], 400), rng.choice(["a", "b"], 400)
    census.to_csv(tmp_path / "census.csv", index=False)
    panel.to_csv(tmp_path / "panel.csv", index=False)
    (tmp_path / "totals.csv").write_text(TOTALS)
    return census, panel


def raked(panel, margins=MARGINS, **options):
    return lp.fit_margins(margins, panel.rename(columns=str.lower), **options)


@pytest.mark.parametrize(("by", "is_column"), [("sex", True), ("town", False)])
def test_means_are_those_of_the_library(lpdr, panel, by, is_column):
    census, panel = panel
    line = f"mean census.csv panel.csv --outcome pay,party --by {by}"
    found = lpdr(line + " --columns sex,age" * is_column).table
    model = lp.fit(census, panel[["Sex", "age"]])
    expected = model.mean(panel[["pay", "party"]], "Sex" if is_column else panel.town).to_frame()
    assert found.columns[:3].tolist() == ["outcome", "category", "group"]
    assert found.group.tolist() == expected.index.get_level_values("group").tolist()
    assert_allclose(found[expected.columns], expected, 1e-7)


def test_a_gap_in_an_outcome_is_refused_or_dropped(lpdr, panel):
    panel = panel[1].assign(pay=lambda own: own.pay.mask(own.index == 3))
    panel.to_csv("panel.csv", index=False)
    lpdr("mean --margins totals.csv panel.csv --outcome pay").refused("pay", "line 5")
    found = lpdr("mean --margins totals.csv panel.csv --outcome pay --drop-missing").table
    assert found.value[0] == pytest.approx(raked(panel.dropna()).mean("pay").value)


@pytest.mark.parametrize("totals", [TOTALS, TOTALS.replace(",", ";").replace("total", "Total")])
def test_weights_meet_the_margins_in_a_file(lpdr, panel, totals):
    Path("totals.csv").write_text(totals)
    found = lpdr("weights --margins totals.csv panel.csv --max-design-effect 1.41").table
    assert_allclose(found.weight, raked(panel[1]).weights(max_design_effect=1.41), 1e-5)
    assert found.party.equals(panel[1].party)


def test_a_joint_margin_joins_its_names_with_colons(lpdr, panel):
    cells = {("F", "a"): 1, ("F", "b"): 2, ("M", "a"): 3, ("M", "b"): 4}
    lines = [f"sex:town,{sex}:{town},{total}" for (sex, town), total in cells.items()]
    Path("totals.csv").write_text("\n".join(["column,level,total", *lines]))
    found = lpdr("weights --margins totals.csv panel.csv").table
    assert_allclose(found.groupby(["Sex", "town"]).weight.sum(), [40, 80, 120, 160], 1e-6)


@pytest.mark.parametrize(
    ("totals", "more", "words"),
    [
        (TOTALS + "sex,F,1\n", "", ["line 5", "already"]),
        (TOTALS + "height,,170\n", "", ["height"]),
        (TOTALS + "town,a,many\n", "", ["line 5", "number"]),
        (TOTALS + "sex:town,F,1\n", "", ["line 5", "needs 2 levels"]),
        (TOTALS + "town,a,1000\n", "", ["margin 'town' has no total for 'b'"]),
        ("Census totals,,\n" + TOTALS, "", ["must begin with its header"]),
        ("column,total\nage,45\n", "", ["level"]),
        (TOTALS, "--degree 1", ["--degree cannot be used with --margins"]),
        (TOTALS, "census.csv", ["give one file"]),
        (TOTALS, "-o totals.csv", ["totals.csv"]),
    ],
)
def test_bad_margins_are_named(lpdr, panel, totals, more, words):
    Path("totals.csv").write_text(totals)
    lpdr(f"weights --margins totals.csv panel.csv {more}").refused(*words)


@pytest.mark.parametrize("line", ["mean --outcome age", "weights"])
def test_a_row_of_totals_is_refused_as_in_every_other_sample(lpdr, panel, line):
    Path("totals.csv").write_text("column,level,total\nage,,30\n")
    Path("panel.csv").write_text("name,age\na,20\nb,25\nc,40\nTotal,85\n")
    lpdr(f"{line} --margins totals.csv panel.csv").refused("row of totals")
