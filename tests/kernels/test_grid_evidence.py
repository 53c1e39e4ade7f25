"""Checks the scores of grids against normal densities, cell by cell."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

from lpdr_fast.engine.terms.grids import PRIOR_VARIANCES, grid_evidence


def by_hand(places, residuals, fewest_rows):
    total = np.zeros(len(PRIOR_VARIANCES))
    for cell in np.unique(places, axis=0):
        gradient, curvature, variance, rows = residuals[(places == cell).all(1)].sum(0)
        if rows >= fewest_rows:
            total += norm.logpdf(gradient, 0, np.sqrt(variance + PRIOR_VARIANCES * curvature**2))
            total -= norm.logpdf(gradient, 0, np.sqrt(variance))
    return total


@pytest.mark.parametrize(("rows", "depth"), [(3, 1), (500, 2), (4001, 3)])
def test_each_grid_s_evidence(rows, depth):
    rng = np.random.default_rng(rows)
    bins = rng.integers(0, 20, (3, rows)).astype(np.uint16)
    owners, sizes = np.array([0, 0, 1, 2, 2]), np.array([2, 7, 5, 3, 11])
    cells = (rng.random((5, 20)) * sizes[:, None]).astype(np.uint16)
    residuals = np.column_stack([rng.normal(0.1, 1, rows), rng.uniform(0.5, 2, (rows, 3))])
    grids = np.unique(rng.integers(0, 5, (30, depth)), axis=0)
    found = grid_evidence(bins, residuals, (owners, cells, sizes), grids, 4, 2)
    expected = [
        by_hand(np.column_stack([cells[s, bins[owners[s]]] for s in grid]), residuals, 4)
        for grid in grids
    ]
    assert_allclose(found, expected, rtol=1e-9, atol=1e-9)
