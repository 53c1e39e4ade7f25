"""Sums the rows of many pairs into fine cells for the models, and coarse ones for the ladder."""

from typing import NamedTuple

import numpy as np

from ...data.pooled import PooledPairs
from ...engine.binning.cells import Cells
from ...engine.binning.division import CellTree
from ...engine.binning.lattice import bin_known

_FINE_PER_COARSE = 4
_LEAVES_PER_CELL = 1.5  # The tree needs spare leaves, so that it can choose where to merge them.
_FEWEST_LEAF_ROWS = 6  # Most smaller leaves would hold too few people, and be joined again.


class NestedCells(NamedTuple):
    """The cells of some pairs at two sizes. Each list has the same cells under each start."""

    fine: list[Cells]
    coarse: list[Cells]
    row_cells: np.ndarray  # This is the fine cell of each row.
    parents: np.ndarray  # This is the coarse cell of each fine one.


def nested_cells(
    rows: PooledPairs, places: np.ndarray, log_starts: list[np.ndarray], size: float, count: int
) -> NestedCells:
    """Returns about `count` coarse cells for each pair, which has about `size` rows.

    `places` holds the rows' coordinates along the axes, and `log_starts` each log r0 at the rows.
    """
    row_count, pair_offsets = len(rows.weights), rows.offsets[::2]
    leaf_size = max(int(size / (_LEAVES_PER_CELL * _FINE_PER_COARSE * count)), _FEWEST_LEAF_ROWS)
    division = CellTree(places, rows.weights, rows.holders, leaf_size, pair_offsets)
    # A cell is a run of rows in the tree's order, and these are the runs' first rows.
    fine_firsts = division.about(_FINE_PER_COARSE * count)
    coarse_firsts = division.about(count)
    fine_count = len(fine_firsts)
    row_cells = np.empty(row_count, dtype=np.int64)
    row_cells[division.order] = np.arange(fine_count).repeat(np.diff(fine_firsts, append=row_count))

    # The denominator's sums follow the numerator's, so its rows' cells are numbered after those.
    targets = row_cells + rows.by_row([0, fine_count])
    sums = bin_known(places, rows.weights, _class_weights(rows, log_starts), targets, fine_count)
    cell_offsets = fine_firsts.searchsorted(pair_offsets)
    fine = [Cells(under_start, cell_offsets) for under_start in sums]

    [first_children] = np.isin(fine_firsts, coarse_firsts, kind="table").nonzero()
    parents = np.arange(len(first_children)).repeat(np.diff(first_children, append=fine_count))
    return NestedCells(fine, [cells.merged(first_children) for cells in fine], row_cells, parents)


def _class_weights(rows: PooledPairs, log_starts: list[np.ndarray]) -> np.ndarray:
    """Returns each row's chance of the other sample under each start: (starts, rows)."""
    odds = np.exp(np.array(log_starts) * rows.by_row([1.0, -1.0]))
    odds *= rows.by_row((rows.sizes / rows.sizes[::-1]).T)
    odds += 1
    return np.reciprocal(odds, out=odds)
