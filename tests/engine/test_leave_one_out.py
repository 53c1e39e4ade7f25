"""Checks the closed form for leaving out a row against the oracle's fit without that row."""

import numpy as np
import oracle
import pytest
from cases import wave
from numpy.testing import assert_allclose

import lpdr_fast as lp
from lpdr_fast.engine.fitting.held_out import held_out_ratios

OPTIONS = {"degree": 2, "bandwidth": 0.4}


def held_out(model, rows, is_numerator):
    columns = np.reshape(rows, (1, -1))
    return held_out_ratios(model.fitted.ratio, columns, np.ones(len(rows)), is_numerator, 1.0)[1]


@pytest.mark.parametrize("is_numerator", [True, False])
def test_it_is_the_fit_without_the_row(is_numerator):
    x, y = wave(200)
    rows = x if is_numerator else y
    expected = []
    for i in range(5):
        rest = np.delete(rows, i, axis=0)
        samples = (rest, y) if is_numerator else (x, rest)
        expected.append(oracle.estimate(*samples, rows[i : i + 1], **OPTIONS).value.item(0))
    assert_allclose(held_out(lp.fit(x, y, **OPTIONS), rows[:5], is_numerator), expected, 1e-9)


@pytest.mark.parametrize(("rows", "floor"), [(100, 0.05), (2500, 0.02)])
def test_a_numerator_row_that_is_alone_in_its_window_gets_the_floor(rows, floor):
    x = np.append(0.9, np.linspace(0, 0.5, rows - 1))
    model = lp.fit(x, np.linspace(0, 1, rows), degree=0, bandwidth=0.1)
    assert_allclose(held_out(model, x[:1], True), floor)
