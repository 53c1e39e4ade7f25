"""Sums the samples' rows into the cells of lattices, in one pass."""

from typing import Any, NamedTuple

import numpy as np

from ...data.people import COPIES_PER_PERSON, Headcount, People, PeopleByPlace
from ...data.samples import Sample, Samples, Shard, total_of_both
from ...kernels import binning
from ...kernels.binning import (
    CLASS_WEIGHTED,
    COUNT,
    PER_START,
    SIZE,
    SIZE_CLASS_WEIGHTED,
    SIZE_CLASS_WEIGHTED_TWICE,
    SQUARE,
    SQUARE_CLASS_WEIGHTED,
    TOTALS,
    WEIGHT,
)
from ...kernels.lanes import LANES
from ...kernels.launch import task_count, workers_for
from ..moments.view import LocalView
from .cells import Cells

_CHUNK = 131_072
_ROUNDING = 1e-13  # A variance below this share of the mean square is only rounding.


class CellLattice(NamedTuple):
    """The edges of cells along each axis, and views that share those axes but not their starts.

    With no edges, each row is a cell.
    """

    views: list[LocalView]
    edges: list[np.ndarray]


def edges_for(values: np.ndarray, bins: int) -> np.ndarray:
    """Returns the edges of about `bins` bins, or one between each two values if those are few.

    The edges' density is the square root of the values', which resolves both peaks and tails.
    """
    quantiles = np.sort(values)[np.linspace(0, len(values) - 1, 1025).astype(np.intp)]
    steps = np.diff(quantiles)
    if np.count_nonzero(steps) < min(bins, 256):
        return (quantiles[:-1] + steps / 2)[steps > 0]
    measure = np.append(0, np.sqrt(steps).cumsum())
    # The odd offset keeps a cut from landing on a value, where rounding would pick its side.
    return np.interp((np.arange(1, bins) + 0.0137) / bins * measure[-1], measure, quantiles)


def _chances(view: LocalView, columns: np.ndarray, is_numerator: bool, workers: int) -> np.ndarray:
    """Returns each row's chance, by the view's start, of belonging to the other sample."""
    ratio = np.ones(columns.shape[1]) if view.start is None else view.start.ratio(columns, workers)
    return np.asarray(view.class_weights(ratio, is_numerator)) * (1 if is_numerator else view.odds)


def _edge_table(cuts: list[np.ndarray]) -> np.ndarray:
    """Returns `BinJob.edges`, which has each axis's edges and then infinities."""
    most = max(map(len, cuts), default=0)
    edges = np.full((len(cuts), (most // LANES**2 + 1) * LANES**2), np.inf)
    for row, axis_cuts in zip(edges, cuts, strict=True):
        row[: len(axis_cuts)] = axis_cuts
    return edges


def _sums_per_cell(axes: int, starts: int) -> int:
    return TOTALS + 2 * axes + PER_START * (starts - 1)


def _lattice_sums(
    shard: Shard, is_numerator: bool, lattice: CellLattice, people: People | None, workers: int
) -> tuple[Any, ...]:
    """Returns the sums, of shape (cells, sums), and if `people` are given the cells' holders."""
    views, cuts = lattice
    edges = _edge_table(cuts)
    strides = np.cumprod([1, *(len(axis_cuts) + 1 for axis_cuts in cuts)])
    cells = int(strides[-1]) if cuts else len(shard)
    chunk = _CHUNK if cuts else len(shard)
    # Each task needs its own copy of the sums, which only many rows repay.
    tasks = 2 if len(shard) > 4 * cells else 1
    sums = np.zeros((tasks, cells, _sums_per_cell(len(views[0].metric), len(views))))
    row_cells = np.zeros(0 if people is None else len(shard), dtype=np.intp)
    for first in range(0, len(shard), chunk):
        part = shard.take(slice(first, first + chunk))
        job = binning.BinJob(
            np.ascontiguousarray(views[0].axes.values(part.columns, workers)),
            part.row_weights,
            np.array([_chances(view, part.columns, is_numerator, workers) for view in views]),
            edges,
            edges[:, LANES - 1 :: LANES].copy(),
            strides,
            np.arange(0 if cuts else len(part)),
            task_count(len(part), tasks),
            sums,
        )
        binning.bin_rows(job, tasks, workers_for(1000 * len(part), workers))
        if people is not None:
            for axis_cuts, places, stride in zip(cuts, job.places, strides, strict=False):
                row_cells[first : first + chunk] += stride * axis_cuts.searchsorted(places)
    total = sums[0] if tasks == 1 else np.add(sums[0], sums[1], out=sums[0])
    return (total,) if people is None else (total, people.at(row_cells, cells))


def _shard_sums(
    shard: Shard,
    is_numerator: bool,
    lattices: list[CellLattice],
    headcount: Headcount,
    workers: int,
) -> tuple[tuple[Any, ...], ...]:
    people = None if headcount.people_per_cluster is None else headcount.people(shard)
    return tuple(
        _lattice_sums(shard, is_numerator, lattice, people if lattice.edges else None, workers)
        for lattice in lattices
    )


def _unlabelled(sums: np.ndarray, axes: int, counts: bool) -> PeopleByPlace:
    """Returns the people in each cell, for rows that have no cluster labels.

    `sums` are both samples', of shape (cells, sums). Rows at one place may be one person's copies.
    """
    rows = sums[:, SIZE if counts else COUNT]
    means, squares = np.split(sums[:, TOTALS : TOTALS + 2 * axes].T / sums[:, SIZE], 2)
    are_equal = (squares - means**2 <= _ROUNDING * squares).all(0)
    people = np.where(are_equal, np.ceil(rows / COPIES_PER_PERSON), rows)
    return PeopleByPlace(len(rows), np.arange(len(rows)), None, people)


def _by_view(sums: np.ndarray, views: int) -> np.ndarray:
    """Rearranges sums of shape (cells, sums) into one table for each view: (views, sums, cells)."""
    size = sums.shape[1] - PER_START * (views - 1)
    tables = np.empty((views, size, len(sums)))
    tables[:] = np.ascontiguousarray(sums[:, :size].T)
    tables[1:, CLASS_WEIGHTED:TOTALS] = sums[:, size:].T.reshape(views - 1, PER_START, len(sums))
    return tables


def _in_effective_rows(tables: np.ndarray, sample: Sample) -> np.ndarray:
    """Rescales sums in place, so that the weights add up to the sample's effective rows."""
    if sample.counts:
        # A count stands for independent rows, so it adds its size to a variance, not its square.
        tables[:, SQUARE_CLASS_WEIGHTED] = tables[:, SIZE_CLASS_WEIGHTED]
        tables[:, SQUARE] = tables[:, SIZE_CLASS_WEIGHTED_TWICE]
    if (scale := sample.size / sample.weight) != 1:
        tables[:, WEIGHT:] *= scale
        tables[:, SQUARE_CLASS_WEIGHTED:TOTALS] *= scale
    return tables


def bin_samples(
    samples: Samples, lattices: list[CellLattice], workers: int
) -> list[tuple[list[Cells], PeopleByPlace]]:
    """Returns, for each lattice, its occupied cells under each of its views, and their holders."""
    results, counts = [], samples[0].counts
    totals = total_of_both(samples, _shard_sums, lattices, Headcount.of(samples), workers)
    for (views, edges), (x, *in_x), (y, *in_y) in zip(lattices, *totals, strict=True):
        if edges:
            is_occupied = x[:, COUNT] + y[:, COUNT] > 0
            x, y = x[is_occupied], y[is_occupied]
            if in_x:
                holders = (in_x[0] + in_y[0]).moved(is_occupied.cumsum() - 1, len(x))
            else:
                holders = _unlabelled(x + y, len(edges), counts)
        else:
            x, y = np.vstack([x, 0 * y]), np.vstack([0 * x, y])
            people = People.of([sample.pilot for sample in samples], counts)
            holders = people.at(np.arange(len(x)), len(x))
        sides = (
            _in_effective_rows(_by_view(side, len(views)), sample)
            for side, sample in zip((x, y), samples, strict=True)
        )
        results.append(([Cells(np.array(pair)) for pair in zip(*sides, strict=True)], holders))
    return results


def bin_known(
    places: np.ndarray, weights: np.ndarray, chances: np.ndarray, slots: np.ndarray, count: int
) -> np.ndarray:
    """Returns `Cells.sums` for each start, where each row's cell is known already.

    There are `count` cells. A row's slot is its cell, plus `count` for a denominator row. `weights`
    are in effective rows, and `chances` holds the class weights, of shape (starts, rows).
    """
    none = np.empty((0, 0))
    sums = np.zeros((1, 2 * count, _sums_per_cell(len(places), len(chances))))
    binning.bin_rows(
        binning.BinJob(places, weights, chances, none, none, slots[:0], slots, len(weights), sums)
    )
    return _by_view(sums[0], len(chances)).reshape(len(chances), -1, 2, count).swapaxes(1, 2)
