"""Checks files of version 0.1.0 against its answers. version1/write.py wrote both."""

import json
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lpdr_fast as lp

FOLDER = Path(__file__).parent / "version1"
CASES = sorted(path.stem for path in FOLDER.glob("*.json"))


def assert_close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("case", CASES)
def test_a_file_answers_as_it_did(case, tmp_path):
    model, then = (
        lp.load(FOLDER / f"{case}.lpdr"),
        json.loads((FOLDER / f"{case}.json").read_text()),
    )
    estimate, summary = model.estimate(then["points"]), model.summary()
    assert [model.start, model.degree, model.method] == then["choices"]
    assert_close(estimate.value, then["value"])
    assert_close(estimate.standard_error, then["standard_error"])
    assert_close(model.weights()[::10], then["weights"])
    for name, value in then["summary"].items():
        assert_close(getattr(summary, name), value)
    low, high = estimate.confidence_interval(simultaneous=True)
    assert (low < high).all()
    assert sum(part.share for part in model.explain()) == pytest.approx(float(case != "equal"))
    model.save(tmp_path / "again", rows=True)
    assert_array_equal(lp.load(tmp_path / "again").weights(), model.weights())


@pytest.mark.parametrize("name", ["version1_blended", "version1_given"])
def test_version_1_files_still_give_their_predictions(name):
    """One is blended, with a start and a category. The other has a bandwidth and row weights."""
    table = pd.read_csv(FOLDER / f"{name}.csv")
    estimate = lp.load(FOLDER / f"{name}.lpdr").estimate(table)
    assert_allclose(estimate.value, table["value"], rtol=1e-8)
    assert_allclose(estimate.standard_error, table["standard_error"], rtol=1e-6)


def test_its_local_fit_is_not_saved_again_without_rows(tmp_path):
    with pytest.raises(ValueError, match="rows=True"):
        lp.load(FOLDER / "blended.lpdr").save(tmp_path / "again")
