"""Means by subgroup, of several outcomes and of categories; and caps by design effect."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from cases import rms
from numpy.testing import assert_allclose
from scipy.stats import norm

import lpdr_fast as lp
import lpdr_fast.dask as lpd

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
MEANS = {"north": 0.5, "south": 2.5}  # These are the true means of pay in the target.


def tables(rows, seed=0):
    rng = np.random.default_rng(seed)
    target, source = (
        pd.DataFrame({"z": rng.normal(shift, 1, rows), "area": rng.choice(list(MEANS), rows, p=p)})
        for shift, p in ((0.5, [0.5, 0.5]), (0, [0.8, 0.2]))
    )
    return target, source, source.z + 2 * (source.area == "south") + rng.normal(size=rows)


@pytest.mark.filterwarnings("ignore::lpdr_fast.OverlapWarning")
@pytest.mark.parametrize("is_named", [True, False])
def test_the_standard_error_of_a_subgroup_is_its_actual_error(is_named):
    scores = []
    for seed in range(40):
        target, source, pay = tables(500, seed)
        found = lp.fit(target, source).mean(pay, by="area" if is_named else source.area)
        scores += [(own.value - MEANS[area]) / own.standard_error for area, own in found.items()]
    assert abs(np.mean(scores)) < 3 / 80**0.5
    assert rms(scores) == pytest.approx(1, abs=3 / 160**0.5)


def test_categories_and_several_outcomes_are_labelled():
    target, source, pay = tables(3000)
    model, band = lp.fit(target, source), np.select([source.z < 0, source.z < 1], ["a", "b"], "c")
    shares = model.mean(band)
    assert list(shares) == ["a", "b", "c"] and shares.value.sum() == pytest.approx(1)
    truth = np.diff(norm.cdf([-np.inf, 0, 1, np.inf], 0.5))
    assert (np.abs(shares.value - truth) < 3 * shares.standard_error).all()
    found = model.mean({"pay": pay, "<b>": band}, by="area")
    assert found.names == ("outcome", "category", "group") and len(found) == 8
    assert found["pay", None, "south"].value == model.mean(pay, by="area")["south"].value
    frame = found.to_frame(0.9)
    assert_allclose(frame.low, found.confidence_interval(0.9).low)
    assert frame.unadjusted.iloc[0] == pytest.approx(pay[source.area == "north"].mean())
    assert "<b>" in repr(found) and "<b>" not in found._repr_html_()


def test_missing_values_are_a_subgroup_and_one_row_has_no_error():
    target, source, pay = tables(300)
    labels = np.array(["lone", *["many"] * 199, *[None] * 100])
    found = lp.fit(target, source).mean(pay, by=labels)
    assert list(found) == ["lone", "many", None]
    assert found["lone"].value == pay[0] and np.isnan(found["lone"].standard_error)
    assert "nan" in repr(found) and (found.standard_error[1:] > 0).all()


def test_dask_gives_the_same_subgroups():
    target, source, pay = tables(2000)
    x, y = (own.assign(area=own.area == "south").to_numpy(float) for own in (target, source))
    found = lpd.fit(da.from_array(x, (700, 2)), da.from_array(y, (900, 2))).mean(pay.values, by=1)
    expected = lp.fit(x, y).mean(pay, by=1)
    assert list(found) == [0, 1]
    assert_allclose(found.confidence_interval(), expected.confidence_interval(), atol=2e-3)


@pytest.mark.parametrize(
    ("by", "cause"),
    [
        ("town", "by names 'town'"),
        (["a"] * 5, "by must hold one value for each"),
        ("z", "no subgroup of by is in both"),
    ],
)
def test_bad_subgroups_are_named(by, cause):
    target, source, pay = tables(100)
    with pytest.raises(ValueError, match=cause):
        lp.fit(target, source).mean(pay, by=by)


@pytest.mark.parametrize("calibrate", [False, True])
def test_the_mildest_cap_just_reaches_the_design_effect(calibrate):
    target, source, _ = tables(2000)
    design = np.random.default_rng(0).uniform(1, 2, 2000)
    model = lp.fit(target, source, denominator_weights=design)
    final = design * model.weights(max_design_effect=1.95, calibrate=calibrate)
    assert 2000 * (final @ final) / final.sum() ** 2 == pytest.approx(1.95, rel=1e-5)
    summary = model.summary(max_design_effect=1.95, calibrate=calibrate)
    assert summary.effective_sample_size >= 2000 / 1.95 and summary.cap > 1
    assert model.summary(max_design_effect=50, calibrate=calibrate).cap is None
    with pytest.raises(ValueError, match=r"no cap gives a design effect of 1\.01; the least is"):
        model.weights(max_design_effect=1.01, calibrate=calibrate)


def test_a_tolerance_lets_calibration_come_near():
    target, source, _ = tables(1000)
    target.loc[:29, "area"] = "east"
    with pytest.warns(lp.OverlapWarning):
        model = lp.fit(target, source)
    with pytest.raises(ValueError, match="no rows of 'area=east'"):
        model.weights(calibrate=True, tolerance=0.02)
    weights = model.weights(calibrate=True, tolerance=0.04)
    for area in MEANS:
        miss = np.average(source.area == area, weights=weights) - (target.area == area).mean()
        assert 0 < miss < 0.03
    assert np.average(source.z, weights=weights) == pytest.approx(target.z.mean())
    with pytest.raises(ValueError, match="needs calibrate"):
        model.weights(tolerance=0.04)
