"""Reads the rows once, into the cells of lattices."""

from typing import NamedTuple

import numpy as np

from ..data.samples import Sample, Samples, Shard, total_of_both
from ..kernels import binning
from ..kernels.binning import (
    COUNT,
    PER_TILT,
    SIZE_TILTED,
    SIZE_TILTED_TWICE,
    SQUARE,
    SQUARE_TILTED,
    TILTED,
    TOTALS,
    WEIGHT,
)
from ..kernels.lanes import LANES
from ..kernels.launch import task_count
from .cells import Cells
from .sums import workers_for
from .view import View

_CHUNK = 131_072


class Lattice(NamedTuple):
    """Views with the same axes, and the edges along each axis. With none, each row is a cell."""

    views: list[View]
    edges: list[np.ndarray]


def edges_for(values: np.ndarray, bins: int) -> np.ndarray:
    """With density sqrt(that of the values), which resolves both peaks and tails."""
    knots = np.sort(values)[np.linspace(0, len(values) - 1, 1025).astype(np.intp)]
    gaps = np.diff(knots)
    if np.count_nonzero(gaps) < min(bins, 256):
        return (knots[:-1] + gaps / 2)[gaps > 0]
    measure = np.append(0, np.sqrt(gaps).cumsum())
    # The odd offset keeps a cut from landing on a value, where rounding would pick its side.
    return np.interp((np.arange(1, bins) + 0.0137) / bins * measure[-1], measure, knots)


def _chances(view: View, columns: np.ndarray, is_numerator: bool, workers: int) -> np.ndarray:
    ratio = np.ones(columns.shape[1]) if view.start is None else view.start.ratio(columns, workers)
    return np.asarray(view.tilts(ratio, is_numerator)) * (1 if is_numerator else view.odds)


def _lattice_sums(shard: Shard, is_numerator: bool, lattice: Lattice, workers: int) -> np.ndarray:
    views, cuts = lattice
    edges = np.full(
        (len(cuts), (max(map(len, cuts), default=0) // LANES**2 + 1) * LANES**2), np.inf
    )
    for row, own in zip(edges, cuts, strict=True):
        row[: len(own)] = own
    strides = np.cumprod([1, *(len(own) + 1 for own in cuts)])
    cells, chunk = (int(strides[-1]), _CHUNK) if cuts else (len(shard), len(shard))
    tasks = 2 if len(shard) > 4 * cells else 1
    sums = np.zeros((tasks, cells, TOTALS + 2 * len(views[0].metric) + PER_TILT * (len(views) - 1)))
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
    return sums[0] if tasks == 1 else np.add(sums[0], sums[1], out=sums[0])


def _shard_sums(
    shard: Shard, is_numerator: bool, lattices: list[Lattice], workers: int
) -> tuple[np.ndarray, ...]:
    return tuple(_lattice_sums(shard, is_numerator, lattice, workers) for lattice in lattices)


def _by_view(sums: np.ndarray, views: int) -> np.ndarray:
    """From (cells, sums) to (views, sums, cells)."""
    size = sums.shape[1] - PER_TILT * (views - 1)
    found = np.empty((views, size, len(sums)))
    found[:] = np.ascontiguousarray(sums[:, :size].T)
    found[1:, TILTED:TOTALS] = sums[:, size:].T.reshape(views - 1, PER_TILT, len(sums))
    return found


def _in_effective_rows(found: np.ndarray, sample: Sample) -> np.ndarray:
    if sample.counts:
        found[:, [SQUARE_TILTED, SQUARE]] = found[:, [SIZE_TILTED, SIZE_TILTED_TWICE]]
    if (scale := sample.size / sample.weight) != 1:
        found[:, WEIGHT:] *= scale
        found[:, SQUARE_TILTED:TOTALS] *= scale
    return found


def bin_samples(samples: Samples, lattices: list[Lattice], workers: int) -> list[list[Cells]]:
    """The occupied cells of each lattice, as each of its views sees them, from one pass."""
    found, totals = [], total_of_both(samples, _shard_sums, lattices, workers)
    for (views, edges), x, y in zip(lattices, *totals, strict=True):
        if edges:
            occupied = (x[:, COUNT] + y[:, COUNT]).nonzero()[0]
            x, y = x[occupied], y[occupied]
        else:
            x, y = np.vstack([x, 0 * y]), np.vstack([0 * x, y])
        sides = (
            _in_effective_rows(_by_view(side, len(views)), sample)
            for side, sample in zip((x, y), samples, strict=True)
        )
        found.append([Cells(np.array(pair)) for pair in zip(*sides, strict=True)])
    return found


def bin_known(
    places: np.ndarray, weights: np.ndarray, chances: np.ndarray, slots: np.ndarray, count: int
) -> np.ndarray:
    """The sums of `Cells` for each start, where it is known which of `count` cells has each row.

    A row's slot is its cell, plus `count` for a denominator row. Weights are in effective rows.
    """
    none = np.empty((0, 0))
    sums = np.zeros((1, 2 * count, TOTALS + 2 * len(places) + PER_TILT * (len(chances) - 1)))
    binning.bin_rows(
        binning.BinJob(places, weights, chances, none, none, slots[:0], slots, len(weights), sums)
    )
    return _by_view(sums[0], len(chances)).reshape(len(chances), -1, 2, count).swapaxes(1, 2)
