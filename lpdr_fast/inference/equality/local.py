"""The statistic for a given degree, bandwidth or kernel: the labels' own local polynomial fit."""

import numpy as np

from ...engine.basis import basis
from ...engine.bootstrap import influence_sums, multiplied_rows
from ...engine.local import solve_design
from ...engine.options import Options, check_terms
from ...engine.sums import WeightedTree
from ...engine.trees import build_tree
from ...engine.widening import make_windows
from .clusters import Units
from .features import Features, tree_leaves

_CELLS_PER_AXIS = 400
_MOST_CELLS = 2048
_MOST_VALUES = 30_000_000
_MOST_LINEAR_AXES = 5  # beyond them, the automatic degree is 0
_WIDTHS = 2.0, 1.0, 0.5, 0.25, 0.1  # standard deviations, times the root of the number of axes


def local_statistics(
    columns: np.ndarray,
    features: Features,
    cluster_ids: Units,
    options: Options,
    contrasts: np.ndarray,
) -> np.ndarray:
    """For each bandwidth, the labels' inner product with their fit: (bandwidths, labellings)."""
    if options.bandwidth is None:
        points = features.standardised()
        widths = np.array(_WIDTHS) * len(points) ** 0.5
    else:
        used = options.bandwidth < np.inf
        points = np.nan_to_num(
            columns[used][:, cluster_ids.rows.ravel()], nan=-1
        )  # a gap among levels
        points = (points - np.median(points, axis=1)[:, None]) / options.bandwidth[used, None]
        widths = np.ones(1)
    axes, workers = len(points), options.workers
    if not axes:
        return np.zeros((1, len(contrasts)))
    degree = int(axes <= _MOST_LINEAR_AXES) if options.degree is None else options.degree
    check_terms(axes, degree)

    # Rows are merged into cells, so a relabelling's cost does not grow with them.
    cells = min(_CELLS_PER_AXIS * axes, _MOST_CELLS, _MOST_VALUES // len(cluster_ids.rows) + 2)
    cell, _ = tree_leaves(points, cells, workers)
    sizes = np.bincount(cell)
    masses = (
        np.bincount(cell, np.abs(cluster_ids.weights * cluster_ids.pooling[:, None]).ravel())
        + 1e-12
    )
    means = np.array([np.bincount(cell, axis) / sizes for axis in points])
    tree, order = build_tree(means, np.ones(axes), 16, workers)
    differences, variances = cluster_ids.differences(
        cluster_ids.histograms(cell, len(sizes)), contrasts
    )
    residuals = differences[order].T.astype(float) / np.sqrt(2 * variances.sum() + 1e-30)

    pooled, terms = WeightedTree(tree, masses[order]), basis(axes, degree)
    rows, found = multiplied_rows(means[:, order], np.ones(len(order)), residuals), []
    for width in widths:
        bandwidth = np.full(axes, width)
        unit = np.minimum(bandwidth, np.ptp(means, axis=1) + 1e-9 * width)
        windows = make_windows(tree, bandwidth, unit, None, workers)
        bread = solve_design(pooled, windows, terms, options.kernel, workers, wanted=1).bread
        fitted = influence_sums(rows, windows, terms, options.kernel, bread, None, workers)
        found.append(np.einsum("bc,bc->b", residuals, fitted))
    return np.array(found)
