"""Tests `lpdr effect`, and weights that are calibrated or capped."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lpdr_fast as lp

EFFECT = "effect trial.csv --group arm --numerator new"


@pytest.fixture
def trial(samples, tmp_path):
    table = pd.read_csv(tmp_path / "both.csv")
    rng = np.random.default_rng(1)
    table["Pay"] = (2 * table.a + (table.arm == "new") + rng.normal(size=500)).round(3)
    table = table.assign(u=rng.integers(1, 4, 500), site=rng.integers(60, size=500))
    table.assign(rich=np.where(table.Pay > 1, "Yes", "no")).to_csv(
        tmp_path / "trial.csv", index=False
    )
    return table


def groups(table, *columns):
    return [table.loc[table.arm == arm, list(columns)] for arm in ("new", "old")]


def test_the_effect_is_the_librarys(lpdr, trial):
    design = "--numerator-weights u --denominator-weights u --clusters site"
    run = lpdr(f"{EFFECT} --outcome pay --columns a,b --estimand ato --level 0.9 {design}")
    options = {"numerator_weights": "u", "numerator_clusters": "site"}
    options |= {"denominator_weights": "u", "denominator_clusters": "site"}
    tables = groups(trial, "a", "b", "Pay", "u", "site")
    expected, row = lp.effect(*tables, outcome="Pay", estimand="ato", **options), run.table.iloc[0]
    assert row.value == pytest.approx(expected.value, abs=0.02 * expected.standard_error)
    # Clusters are read as text here, which puts them in other folds.
    assert_allclose([row.low, row.high], expected.confidence_interval(0.9), atol=0.02)
    assert abs(row.value - 1) < 3 * row.standard_error < row.unadjusted - 1
    assert "worst first" in run.err


def test_an_outcome_of_yes_and_no_with_json_and_a_plot(lpdr, trial):
    run = lpdr(f"{EFFECT} --outcome rich --columns a,b --json --plot balance.svg")
    tables = groups(trial.assign(rich=trial.Pay > 1), "a", "b", "rich")
    assert json.loads(run.out)["value"] == pytest.approx(lp.effect(*tables, outcome="rich").value)
    assert Path("balance.svg").stat().st_size


def test_a_bad_outcome_is_refused(lpdr, trial):
    lpdr(f"{EFFECT} --outcome wage").refused("'wage'")
    lpdr(f"{EFFECT} --outcome arm").refused("--outcome", "groups")
    trial.assign(Pay=trial.Pay.mask(trial.index == 0), kind="x").to_csv("trial.csv", index=False)
    lpdr(f"{EFFECT} --outcome kind").refused("'kind'", "numbers", "'x'")
    lpdr(f"{EFFECT} --outcome pay").refused("1 gap", "--drop-missing")
    assert len(lpdr(f"{EFFECT} --outcome pay --columns a --drop-missing").table) == 1


def test_calibrated_weights_match_the_means(lpdr, samples):
    run = lpdr("weights x.csv y.csv --calibrate")
    assert_allclose(np.average(samples[1], 0, run.table.weight), samples[0].mean(), atol=1e-7)
    assert "(calibrated)" in run.err
    samples[0].assign(b=99).to_csv("x.csv", index=False)
    lpdr("weights x.csv y.csv --calibrate").refused("'b'", "above all")


def test_a_cap_by_quantile_with_a_fit_or_a_saved_model(lpdr, samples):
    plain = lpdr("weights x.csv y.csv --save-model fit.npz").table.weight
    for source in "x.csv y.csv", "y.csv --model fit.npz":
        found = lpdr(f"weights {source} --cap-quantile 0.9").table.weight
        assert_allclose(found, plain.clip(upper=plain.quantile(0.9)))
    lpdr("weights y.csv --model fit.npz --calibrate").refused("--calibrate", "--model")
    lpdr("weights x.csv y.csv --cap-quantile 90").refused("between 0 and 1")
    lpdr("weights x.csv y.csv --calibrate --scheduler local").refused("--calibrate", "--scheduler")


def test_the_cap_for_a_design_effect_is_searched_for_once(lpdr, samples, monkeypatch):
    wanted = lp.fit(*samples).weights(max_design_effect=1.1)
    limits = []

    def recording(method):
        def call(model, **options):
            limits.append(options.get("max_design_effect"))
            return method(model, **options)

        return call

    for name in "weights", "summary":
        monkeypatch.setattr(lp.DensityRatio, name, recording(getattr(lp.DensityRatio, name)))
    run = lpdr("weights x.csv y.csv --max-design-effect 1.1")
    assert limits.count(1.1) == 1
    assert_allclose(run.table.weight, wanted)
    assert f"{wanted.max():.4g} (capped)" in run.err
