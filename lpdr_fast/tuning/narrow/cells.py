"""Sums the rows of many pairs into fine cells for the fits, and coarse ones for the ladder."""

from typing import NamedTuple

import numpy as np

from ...data.pooled import PooledPairs
from ...engine.cells import Cells
from ...engine.division import Division
from ...engine.lattice import bin_known

_FINER = 4  # fine cells to each coarse one
_LEAST_LEAF = 6  # rows; most smaller leaves would only be joined again


class Binned(NamedTuple):
    fine: list[Cells]  # under each start
    coarse: list[Cells]
    row_cells: np.ndarray  # the fine cell of each row
    parents: np.ndarray  # the coarse cell of each fine one


def binned(
    rows: PooledPairs, places: np.ndarray, log_starts: list[np.ndarray], size: float, count: int
) -> Binned:
    """Into about `count` coarse cells for each pair, which has about `size` rows."""
    leaf_size, stop = max(int(size / (1.5 * _FINER * count)), _LEAST_LEAF), len(rows.weights)
    division = Division(places, rows.weights, rows.holders, leaf_size, rows.offsets[::2])
    starts, coarse = (division.about(k * count) for k in (_FINER, 1))
    [merged], cells = np.isin(starts, coarse, kind="table").nonzero(), np.arange(len(starts))
    row_cells = np.empty(stop, dtype=np.int64)
    row_cells[division.order] = cells.repeat(np.diff(starts, append=stop))
    # A row's tilt is its chance of the other sample.
    odds = np.exp(np.array(log_starts) * rows.by_row([1.0, -1.0]))
    odds *= rows.by_row((rows.sizes / rows.sizes[::-1]).T)
    class_weights = np.reciprocal(np.add(odds, 1, out=odds), out=odds)
    sums = bin_known(
        places, rows.weights, class_weights, row_cells + rows.by_row([0, len(cells)]), len(cells)
    )
    fine = [Cells(own, starts.searchsorted(rows.offsets[::2])) for own in sums]
    parents = np.arange(len(merged)).repeat(np.diff(merged, append=len(cells)))
    return Binned(fine, [own.merged(merged) for own in fine], row_cells, parents)
