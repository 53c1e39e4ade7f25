"""Checks that a reused Gram matrix is that of one curvature, and that the score is exact."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from lpdr_fast.data.prepare import prepared_columns
from lpdr_fast.data.reading import read_samples
from lpdr_fast.starts import gram
from lpdr_fast.starts.curve import Curve
from lpdr_fast.starts.features import VALUE, Feature
from lpdr_fast.starts.model import TermModel


@pytest.mark.parametrize(("factor", "is_reused"), [(1.1, True), (1.5, False)])
def test_a_matrix_is_reused_only_while_the_curvature_stays_near(factor, is_reused, monkeypatch):
    monkeypatch.setattr(gram, "_CHEAP_WORK", 0)
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 500, 4))
    read = read_samples(x, y)
    a, b, c, d = (
        Curve(column, Feature(column, VALUE), 1.0).proposed()
        for column in prepared_columns(read.schema, read.samples)
    )
    columns, curvature, score = np.vstack([x, y]).T.copy(), rng.random(1000), rng.normal(size=1000)
    cache = gram.GramCache(columns, 1)
    first, _ = cache.sums(TermModel((a, b, c)), np.array([curvature, 0 * score]))
    first[:] = np.nan  # The solver amends its own copy.

    model = TermModel((c, d, a))
    matrix, scores = cache.sums(model, np.array([factor * curvature, score]))
    values = model.design.values(columns)
    expected = values * curvature @ values.T * (1 if is_reused else factor)
    assert_allclose(matrix, expected, atol=1e-9)
    assert_allclose(scores, values @ score, atol=1e-9)
