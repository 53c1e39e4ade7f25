"""Weights and means from published totals."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import lpdr_fast as lp

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
SCHOOLS = {"stype": {"E": 4421, "H": 755, "M": 1018}, "sch.wide": {"No": 1072, "Yes": 5122}}


def api(design="apiclus1"):
    table = pd.read_csv(Path(__file__).parent / "survey" / "api.csv")
    return table[table.design == design].reset_index(drop=True)


def shares(table, columns, weights):
    return table.assign(w=weights / weights.sum()).groupby(columns, dropna=False).w.sum()


def test_raking_agrees_with_r():
    raked = lp.fit_margins(SCHOOLS, api(), denominator_weights="pw", denominator_clusters="dnum")
    found = raked.mean("api00")
    assert (found.value, found.standard_error) == pytest.approx((641.2303209, 23.94200991), 1e-8)
    assert raked.population == 6194


@pytest.mark.parametrize(
    ("design", "clusters", "mean", "weights", "errors"),
    [
        (
            "apiclus1",
            "dnum",
            (663.99556026, 2.91256779),
            (45.8081766, 26.084773),
            (15.5224295, 8.4349167),
        ),
        (
            "apistrat",
            None,
            (664.55800082, 1.57188959),
            (45.4176537, 43.0462537),
            (12.8014551, 6.9777431),
        ),
    ],
)
def test_calibration_to_a_mean_agrees_with_r(design, clusters, mean, weights, errors):
    table, margins = api(design), SCHOOLS | {"api99": 3_914_069 / 6194}
    raked = lp.fit_margins(margins, table, denominator_weights="pw", denominator_clusters=clusters)
    found = raked.mean(table.api00)
    assert (found.value, found.standard_error) == pytest.approx(mean, 1e-7)
    assert_allclose((raked.weights() * table.pw)[:2] * 6194 / table.pw.sum(), weights, 1e-7)
    assert_allclose(raked.mean("api00", by="awards").standard_error, errors, 1e-7)
    assert raked.mean("api99").standard_error < 1e-6


@given(st.integers(0, 2**32 - 1), st.integers(2, 5), st.integers(2, 4))
def test_the_weights_are_those_of_proportional_fitting(seed, across, down):
    rng = np.random.default_rng(seed)
    a, b = np.arange(120) % across, np.arange(120) // across % down
    design, targets = rng.uniform(1, 5, 120), [rng.dirichlet([5] * k) for k in (across, down)]
    expected = design.copy()
    for codes, target in [(a, targets[0]), (b, targets[1])] * 200:
        expected *= (target / np.bincount(codes, expected))[codes]
    margins = {name: dict(enumerate(own)) for name, own in zip("ab", targets, strict=True)}
    found = lp.fit_margins(margins, {"a": a, "b": b}, denominator_weights=design).weights()
    assert_allclose(found * design / design.sum(), expected, 1e-7)


def test_a_joint_margin_may_be_written_in_any_form():
    table, columns = api("apistrat"), ["stype", "awards"]
    cells = api().groupby(columns).size()
    nested = {level: dict(cells[level]) for level in "EHM"}
    for form in cells, dict(cells), nested, cells.unstack(), 100 * cells / cells.sum():
        weights = lp.fit_margins({("stype", "awards"): form}, pl.from_pandas(table)).weights()
        assert_allclose(shares(table, columns, weights), cells / cells.sum())


def test_missing_values_totals_of_zero_and_rows_of_no_weight():
    table = pd.DataFrame({"code": [1, 1, 2, np.nan, 3, 4], "age": [20, 40, np.nan, 30, 50, 90]})
    margins = {"code": {"1": 0.5, 2: 0.3, None: 0.2, 3: 0}, "age": 28}
    raked = lp.fit_margins(margins, table, denominator_weights=[1, 1, 1, 1, 1, 0])
    assert_allclose(raked.weights()[:5] / 5, [0.32, 0.18, 0.3, 0.2, 0], atol=1e-9)
    assert raked.mean([1, 1, 0, 0, 0, np.nan]).value == pytest.approx(0.5)
    summary = raked.summary()
    assert summary.columns == ("code=1", "code=2", "code=gap", "code=3", "age")
    assert_allclose(summary.after, summary.target, atol=1e-9)
    assert summary.design_effect == pytest.approx(5 * (0.32**2 + 0.18**2 + 0.3**2 + 0.2**2))
    assert summary.plot().get_xlabel().startswith("difference")


def test_the_margins_hold_under_a_cap():
    table = api()
    raked = lp.fit_margins(SCHOOLS | {"api99": 680}, table)
    limit = 0.98 * raked.summary().design_effect
    for options in {"cap_quantile": 0.95}, {"max_design_effect": limit + 0.015}:
        weights = raked.weights(**options)
        assert weights.max() < raked.weights().max()
        assert np.average(table.api99, weights=weights) == pytest.approx(680)
    with pytest.raises(ValueError, match=r"under the cap of 1\.1 can meet the margins"):
        raked.weights(cap=1.1)


def test_the_interval_covers_with_totals_that_are_known():
    rng = np.random.default_rng(0)
    young = rng.random((200, 300)) < 0.7
    outcomes, covered = rng.normal(5 * young), []
    for own, outcome in zip(young, outcomes, strict=True):
        found = lp.fit_margins({"young": {True: 40, False: 60}}, {"young": own}).mean(outcome)
        covered.append(np.searchsorted(found.confidence_interval(), 2) == 1)
    assert np.mean(covered) == pytest.approx(0.95, abs=3 * (0.95 * 0.05 / 200) ** 0.5)


@pytest.mark.parametrize(
    "margins",
    [
        {"stype": {"E": 0.7, "H": 0.1, "M": 0.18, "X": 0.02}},
        {"stype": {"E": 0.7, "H": 0.1, "M": 0.2}, "same": {"E": 0.74, "H": 0.1, "M": 0.16}},
        {"api99": 890 + 3},
    ],
)
def test_a_tolerance_gives_weights_that_come_near(margins):
    table = api().assign(same=lambda own: own.stype, api99=lambda own: own.api99.clip(upper=890))
    for too_little in 0, 0.01:
        with pytest.raises(ValueError, match=f"'{list(margins)[-1]}'"):
            lp.fit_margins(margins, table, tolerance=too_little)
    summary = lp.fit_margins(margins, table, tolerance=0.04).summary()
    misses = np.where(
        np.isnan(summary.distance_after), summary.balance_after, summary.distance_after
    )
    assert 0.01 < np.abs(misses).max() <= 0.04


@pytest.mark.parametrize(
    ("changed", "cause"),
    [
        (
            {"sch.wide": {"No": 1072, "Yes": 4122}},
            "'sch.wide' adds up to 5,194 and 'stype' to 6,194",
        ),
        ({"sch.wide": {"No": 0.2, "Yes": 0.7}}, "shares of margin 'sch.wide' add up to 0.9"),
        ({"stype": {"E": 4421, "H": 1773}}, "margin 'stype' has no total for 'M', where 25 of"),
        ({"stype": SCHOOLS["stype"] | {"E": 4321, "X": 100}}, "no rows of 'X' in margin 'stype'"),
        ({"stype": SCHOOLS["stype"] | {"E": -1}}, "margin 'stype' has -1 for 'E'"),
        ({"stype": SCHOOLS["stype"] | {" E": 0}}, "margin 'stype' has two totals for 'E'"),
        ({"api99": 2000}, "margin 'api99': its mean of 2000 lies above all"),
        ({"awards": 0.5}, "margin 'awards' is a mean, but"),
        ({"county": {"Kern": 1}}, r"margins names \['county'\]"),
        ({("stype", "awards"): {"E": 1}}, "margin 'stype x awards' has the cell 'E'"),
        ({"awards": {"No": 0.1, "Yes": 0.9}}, "meet the margins .*'awards'"),
    ],
)
def test_a_bad_margin_is_named(changed, cause):
    with pytest.raises(ValueError, match=cause):
        lp.fit_margins(SCHOOLS | changed, api())
