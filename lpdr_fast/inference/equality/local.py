"""The statistic for a given degree, bandwidth or kernel: a local polynomial fit to the labels."""

import numpy as np

from ...engine.fitting.bootstrap import influence_sums, multiplied_rows
from ...engine.fitting.local import solve_design
from ...engine.moments.basis import basis
from ...engine.moments.sums import WeightedTree
from ...engine.moments.trees import build_tree
from ...engine.moments.widening import make_windows
from ...engine.options import Options, check_terms
from .bundles import Bundles
from .features import Features, tree_leaves

_CELLS_PER_AXIS = 400
_MOST_CELLS = 2048
_MOST_VALUES = 30_000_000
_MOST_LINEAR_AXES = 5  # With more axes, the automatic degree is 0.
# The automatic bandwidths are these, in standard deviations, times the root of the number of axes.
_WIDTHS = 2.0, 1.0, 0.5, 0.25, 0.1
_LEAF_CELLS = 16


def local_statistics(
    columns: np.ndarray,
    features: Features,
    bundles: Bundles,
    options: Options,
    contrasts: np.ndarray,
) -> np.ndarray:
    """Returns the labels' inner product with their own fit, of shape (bandwidths, labellings)."""
    if options.bandwidth is None:
        points = features.standardised()
        widths = np.array(_WIDTHS) * len(points) ** 0.5
    else:
        used = options.bandwidth < np.inf
        # Under a given bandwidth only a level can be missing, and it becomes one more level.
        points = np.nan_to_num(columns[used][:, bundles.rows.ravel()], nan=-1)
        points = (points - np.median(points, axis=1)[:, None]) / options.bandwidth[used, None]
        widths = np.ones(1)
    axes, workers = len(points), options.workers
    if not axes:
        return np.zeros((1, len(contrasts)))
    degree = options.degree
    if degree is None:
        degree = 1 if axes <= _MOST_LINEAR_AXES else 0
    check_terms(axes, degree)

    # Rows are merged into cells, so a relabelling's cost does not grow with them.
    cells = min(_CELLS_PER_AXIS * axes, _MOST_CELLS, _MOST_VALUES // len(bundles.rows) + 2)
    cell, _ = tree_leaves(points, cells, workers)
    sizes = np.bincount(cell)
    masses = np.bincount(cell, bundles.row_shares) + 1e-12
    means = np.array([np.bincount(cell, axis) / sizes for axis in points])
    tree, order = build_tree(means, np.ones(axes), _LEAF_CELLS, workers)
    differences, variances = bundles.differences(bundles.histograms(cell, len(sizes)), contrasts)
    residuals = differences[order].T.astype(float) / np.sqrt(2 * variances.sum() + 1e-30)

    pooled, terms = WeightedTree(tree, masses[order]), basis(axes, degree)
    rows = multiplied_rows(means[:, order], np.ones(len(order)), residuals)
    statistics = []
    for width in widths:
        bandwidth = np.full(axes, width)
        scale = np.minimum(bandwidth, np.ptp(means, axis=1) + 1e-9 * width)
        windows = make_windows(tree, bandwidth, scale, None, workers)
        bread = solve_design(pooled, windows, terms, options.kernel, workers, wanted=1).bread
        fitted = influence_sums(rows, windows, terms, options.kernel, bread, None, workers)
        statistics.append(np.einsum("bc,bc->b", residuals, fitted))
    return np.array(statistics)
