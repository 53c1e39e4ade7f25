"""A permutation test of f = g.

Everything that the labels could influence is redone for each permutation: the statistic is the
best of several fits, so tuning is part of it. The cells and windows depend on the pooled rows
alone, so they are built once.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..data.reading import read_samples
from ..engine.basis import Basis, basis
from ..engine.bootstrap import influence_sums, multiplied_rows
from ..engine.local import solve_design
from ..engine.progress import progress_bar
from ..engine.sums import WeightedTree, Windows
from ..engine.trees import build_tree, is_leaf, padded
from ..engine.widening import Widening, make_windows
from ..kernels.tree import START
from ..tuning.options import Options, check_terms, read_options, whole_number
from ..tuning.policy import MOST_AXES, WIDEST_UNIT

_CELLS = 400  # about; leaves are uneven
_MOST_LOCAL_CELLS = 4096
_WIDTHS = 2.0, 1.0, 0.5, 0.25, 0.1  # spreads, times the square root of the number of axes
_BATCH_VALUES = 4_000_000


@dataclass(frozen=True)
class EqualityTest:
    """`statistic` is the best fit's score, in standard deviations of its permuted values."""

    statistic: float
    pvalue: float
    permutations: int


class _Smoother(NamedTuple):
    windows: Windows
    terms: Basis
    bread: np.ndarray


def equality_test(
    numerator: Any,
    denominator: Any,
    *,
    rng: Any = 0,
    permutations: int = 999,
    degree: int | str = "auto",
    bandwidth: Any = "auto",
    kernel: str = "epanechnikov",
    workers: int = -1,
    progress: bool = False,
) -> EqualityTest:
    """Test whether two samples come from one distribution. The level is exact at any size.

    By default it tries several bandwidths, and global linear and quadratic trends. A given
    `bandwidth` is tried alone.
    """
    schema, (x, y), _ = read_samples(numerator, denominator, allows_gaps=False)
    options = read_options(
        schema, degree=degree, bandwidth=bandwidth, kernel=kernel, workers=workers
    )
    whole_number("permutations", permutations, 1, 10**6)
    generator, pooled = np.random.default_rng(rng), np.hstack([x.pilot.columns, y.pilot.columns])
    spread = pooled.std(1)
    axes, given = spread.nonzero()[0], None
    if options.bandwidth is not None:
        axes = axes[options.bandwidth[axes] < np.inf]
        given = options.bandwidth[axes] / spread[axes]
    if not len(axes):
        return EqualityTest(0.0, 1.0, permutations)
    rows = (pooled - pooled.mean(1, keepdims=True))[axes] / spread[axes, None]
    sizes, observed, means, squares = _cells(rows, x.rows, given is not None, options.workers)
    scorers = []
    if given is None:
        scorers += [
            _trend_scorer(sizes, features) for features in (means, np.vstack([means, squares]))
        ]
    if given is not None or len(sizes) <= _MOST_LOCAL_CELLS:
        scorers.append(_local_scorer(sizes, means, given, options))
    expected = sizes * x.rows / sizes.sum()
    method: Any = "count" if sizes.sum() < 16 * len(sizes) else "marginals"
    batch, scores = max(_BATCH_VALUES // len(sizes), 1), []
    with progress_bar(progress, permutations, "permuting") as advance:
        for done in range(0, permutations, batch):
            size = min(batch, permutations - done)
            counts = generator.multivariate_hypergeometric(sizes, x.rows, size, method=method)
            residuals = (counts if done else np.vstack([observed, counts])) - expected
            scores.append(np.vstack([scorer(residuals) for scorer in scorers]))
            advance(size)
    table = np.hstack(scores)
    spread = table.std(1, keepdims=True) + 1e-9 * np.abs(table).max(1, keepdims=True) + 1e-12
    best = ((table - table.mean(1, keepdims=True)) / spread).max(0)
    return EqualityTest(float(best[0]), float(np.mean(best >= best[0] - 1e-6)), permutations)


def _cells(
    rows: np.ndarray, numerator_rows: int, is_local: bool, workers: int
) -> tuple[np.ndarray, ...]:
    """Each cell's size, numerator rows, mean and mean square."""
    axes, count = rows.shape
    # A few hundred cells cannot resolve many axes, so there each distinct row is its own cell.
    cells = _CELLS * axes if axes <= MOST_AXES else _MOST_LOCAL_CELLS if is_local else count
    tree, order = build_tree(rows, np.ones(axes), max(count // cells, 1), workers, 1e-9)
    starts, rows = tree.nodes[is_leaf(tree), START].astype(np.intp), tree.columns[:, :count]
    sizes = np.diff(starts, append=count)
    observed = np.add.reduceat((order < numerator_rows).astype(np.intp), starts)
    return sizes, observed, *(np.add.reduceat(v, starts, axis=1) / sizes for v in (rows, rows**2))


def _trend_scorer(sizes: np.ndarray, features: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """The score statistic of a global regression of the labels on the features."""
    features = features - (features @ sizes / sizes.sum())[:, None]
    variances, directions = np.linalg.eigh((features * sizes) @ features.T)
    kept = variances > 1e-9 * variances.max()
    whitened = features.T @ (directions[:, kept] / np.sqrt(variances[kept]))
    return lambda residuals: np.square(residuals @ whitened).sum(1)


def _local_scorer(
    sizes: np.ndarray, means: np.ndarray, given: np.ndarray | None, options: Options
) -> Callable[[np.ndarray], np.ndarray]:
    """For each bandwidth, the labels' inner product with their local polynomial fit."""
    axes, workers = len(means), options.workers
    degree = int(axes <= MOST_AXES) if options.degree is None else options.degree
    check_terms(axes, degree)
    tree, order = build_tree(means, np.ones(axes), 16, workers)
    pooled, terms = WeightedTree(tree, sizes[order].astype(float)), basis(axes, degree)
    widening = Widening(
        padded(np.vstack([means, 0 * means, sizes])), min(10.0, float(sizes.sum()) / 4)
    )
    bandwidths = (
        [np.full(axes, width * axes**0.5) for width in _WIDTHS] if given is None else [given]
    )
    smoothers = []
    for bandwidth in bandwidths:
        unit = np.minimum(bandwidth, WIDEST_UNIT)
        windows = make_windows(tree, bandwidth, unit, widening if given is None else None, workers)
        solved = solve_design(pooled, windows, terms, options.kernel, workers, wanted=1)
        smoothers.append(_Smoother(windows, terms, solved.bread))

    def score(residuals: np.ndarray) -> np.ndarray:
        residuals = residuals[:, order]
        rows = multiplied_rows(means[:, order], np.ones(len(order)), residuals)
        fits = (
            influence_sums(rows, s.windows, s.terms, options.kernel, s.bread, None, workers)
            for s in smoothers
        )
        return np.array([np.einsum("bc,bc->b", residuals, fitted) for fitted in fits])

    return score
