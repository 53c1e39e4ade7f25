"""Checks files of version 0.2.0 against its answers. version2/write.py wrote both."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lpdr_fast as lp

FOLDER = Path(__file__).parent / "version2"
CASES = sorted(path.stem for path in FOLDER.glob("*.json"))


def assert_close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("case", CASES)
def test_a_file_answers_as_it_did(case, tmp_path):
    model = lp.load(FOLDER / f"{case}.lpdr")
    then = json.loads((FOLDER / f"{case}.json").read_text())
    points = then["points"]
    estimate = model.estimate(points)
    assert [model.start, model.degree, model.method] == then["choices"]
    assert_close(estimate.value, then["value"])
    assert_close(estimate.standard_error, then["standard_error"])
    assert_close(estimate.confidence_interval(), then["interval"])
    assert estimate.status.tolist() == then["status"]
    size = then["effective_sample_size"]
    if model.fitted.samples[1].counts and "weights" in then:
        # That release took a row with a count for one row, which understated the size.
        counts, weights = model.denominator.row_weights, model.weights()
        assert_close((counts @ weights) ** 2 / np.square(counts * weights).sum(), size)
        size = (counts @ weights) ** 2 / (counts @ weights**2)
    assert_close(model.summary().effective_sample_size, size)
    if "slope" in then:
        index = (1,) + (0,) * (len(points) - 1)
        assert_close(model.estimate(points, derivative=index).value, then["slope"])
    if "weights" in then:
        assert_close(model.weights()[::10], then["weights"])
    low, high = estimate.confidence_interval(simultaneous=True)
    assert (low < high).all()
    model.save(tmp_path / "again", rows="weights" in then)
    assert_array_equal(lp.load(tmp_path / "again").predict(points), model.predict(points))


@pytest.mark.parametrize(("case", "has_local_fit"), [("start_alone", False), ("no_start", True)])
def test_an_old_summary_says_what_its_local_fit_did(case, has_local_fit):
    summary = lp.load(FOLDER / f"{case}.lpdr").summary()
    assert (summary.local_share, summary.interval_degree is not None) == (has_local_fit,) * 2
