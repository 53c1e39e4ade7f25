"""Checks each kernel behind narrow fits against the obvious computation."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit, xlogy

from lpdr_fast.engine.formulas.formula import Builder
from lpdr_fast.engine.formulas.jets import jets_for
from lpdr_fast.engine.moments.trees import padded
from lpdr_fast.engine.terms.cuts import step_gains
from lpdr_fast.engine.terms.evidence import INTERCEPT, VARIANCES, RidgeBlock, block_table
from lpdr_fast.engine.terms.logistic import LogisticDesign


def arcsinh_formula():
    b = Builder()
    return b.formula([b.arcsinh(b.column(0))])


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(-1e150, 1e150) | st.just(np.nan), min_size=1, max_size=20))
def test_arcsinh_is_numpys(values):
    found = arcsinh_formula().values(np.array([values]))[0]
    assert_allclose(found, np.arcsinh(values), rtol=1e-14, atol=1e-15)


def test_the_derivatives_of_arcsinh():
    z, jets = np.array([[-30, -1, 0, 0.2, 4.0]]), jets_for((1,), (2,), (3,))
    found = jets.derivatives(arcsinh_formula().series(jets.of_columns(z), jets))[:, 0]
    square = 1 + z[0] ** 2
    expected = square**-0.5, -z[0] * square**-1.5, (2 * z[0] ** 2 - 1) * square**-2.5
    assert_allclose(found, expected, rtol=1e-12, atol=1e-15)


def test_each_regression_is_the_penalised_optimum():
    rng = np.random.default_rng(0)
    values, weights = rng.normal(size=(2, 1000)), rng.uniform(0.5, 1.5, 1000)
    spans = np.array([[0, 130, 301], [301, 700, 1000]])
    values[0, :130] += 1
    values[1, 301:700] *= 0.5
    factors = np.array([[-1, -1], [0, -1], [1, -1], [0, 1], [1, 1]])
    features = np.array([values[0] ** 0, *values, values[0] * values[1], values[1] ** 2])
    blocks = [INTERCEPT, RidgeBlock(np.ones((1, 4)), 42, 0, -np.inf, 1.0, 42, 42)]
    design = LogisticDesign(padded(values), padded(weights[None]), factors, spans)
    found = design.fitted(np.zeros((2, 5)), blocks, np.tile(block_table(blocks), (2, 1, 1)), 1)
    precision = np.append(1 / VARIANCES[-1], np.full(4, 1 / VARIANCES[42]))
    log_odds = design.log_odds(found.coefficients, 1)
    for i, (first, split, stop) in enumerate(spans):
        own, signs = features[:, first:stop], np.where(np.arange(first, stop) < split, 1, -1)

        def loss(b, own=own, signs=signs, rows=slice(first, stop)):
            return weights[rows] @ np.logaddexp(0, -signs * (b @ own))

        best = minimize(lambda b: loss(b) + precision @ b**2 / 2, np.zeros(5)).x
        chance = expit(best @ own)
        gram = own * (weights[first:stop] * chance * (1 - chance)) @ own.T
        errors = np.linalg.inv(gram + np.diag(precision)).diagonal() ** 0.5
        assert (np.abs(found.coefficients[i] - best) < 0.05 * errors).all()
        assert_allclose(found.covariance[i].diagonal() ** 0.5, errors, rtol=0.05)
        assert found.loss[i] == pytest.approx(loss(best), abs=0.05)
        assert_allclose(log_odds[first:stop], found.coefficients[i] @ own, atol=1e-13)


def test_cuts_gain_what_the_true_boxes_do():
    """The places are whole numbers, so every cut that matters lies between two bins."""
    rng = np.random.default_rng(0)
    places, weights = rng.integers(-2, 3, (2, 6000)).astype(float), rng.uniform(0.5, 1.5, 6000)
    boxes = np.where(places[1] > 0, 1 + (places[0] > -2), 0)
    is_numerator = rng.random(6000) < np.take([0.2, 0.5, 0.8], boxes)
    order = np.argsort(~is_numerator)
    spans = np.array([[0, is_numerator.sum(), 6000]])
    [gains] = step_gains(places[:, order], weights[order], spans, 3, 1)

    def loss(leaves):
        counts = np.array([np.bincount(leaves, weights * s) for s in (is_numerator, ~is_numerator)])
        return -xlogy(counts, counts / counts.sum(0)).sum()

    assert_allclose(gains[:2], -np.diff([loss(0 * boxes), loss(boxes.clip(0, 1)), loss(boxes)]))
    assert 0 < gains[2] < 8
