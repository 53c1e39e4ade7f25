"""Reads the rows once, into the cells of lattices."""

from typing import Any, NamedTuple

import numpy as np

from ..data.people import VISITS, Headcount, Holders, People
from ..data.samples import Sample, Samples, Shard, total_of_both
from ..kernels import binning
from ..kernels.binning import (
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
from ..kernels.lanes import LANES
from ..kernels.launch import task_count
from .cells import Cells
from .sums import workers_for
from .view import View

_CHUNK = 131_072
_ROUNDING = 1e-13  # of a mean square: a smaller variance is none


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
    return np.asarray(view.class_weights(ratio, is_numerator)) * (1 if is_numerator else view.odds)


def _lattice_sums(
    shard: Shard, is_numerator: bool, lattice: Lattice, people: People | None, workers: int
) -> tuple[Any, ...]:
    """The cells' sums; and then, if `people` are given, the cells' holders."""
    views, cuts = lattice
    edges = np.full(
        (len(cuts), (max(map(len, cuts), default=0) // LANES**2 + 1) * LANES**2), np.inf
    )
    for row, own in zip(edges, cuts, strict=True):
        row[: len(own)] = own
    strides = np.cumprod([1, *(len(own) + 1 for own in cuts)])
    cells, chunk = (int(strides[-1]), _CHUNK) if cuts else (len(shard), len(shard))
    tasks = 2 if len(shard) > 4 * cells else 1
    sums = np.zeros(
        (tasks, cells, TOTALS + 2 * len(views[0].metric) + PER_START * (len(views) - 1))
    )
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
            for own, places, stride in zip(cuts, job.places, strides, strict=False):
                row_cells[first : first + chunk] += stride * own.searchsorted(places)
    total = sums[0] if tasks == 1 else np.add(sums[0], sums[1], out=sums[0])
    return (total,) if people is None else (total, people.at(row_cells, cells))


def _shard_sums(
    shard: Shard, is_numerator: bool, lattices: list[Lattice], headcount: Headcount, workers: int
) -> tuple[tuple[Any, ...], ...]:
    people = None if headcount.worth is None else headcount.people(shard)
    return tuple(
        _lattice_sums(shard, is_numerator, lattice, people if lattice.edges else None, workers)
        for lattice in lattices
    )


def _unlabelled(sums: np.ndarray, axes: int, counts: bool) -> Holders:
    """From both samples' sums, (cells, sums). Rows that lie at one place may be copies."""
    rows = sums[:, SIZE if counts else COUNT]
    means, squares = np.split(sums[:, TOTALS : TOTALS + 2 * axes].T / sums[:, SIZE], 2)
    are_equal = (squares - means**2 <= _ROUNDING * squares).all(0)
    people = np.where(are_equal, np.ceil(rows / VISITS), rows)
    return Holders(len(rows), np.arange(len(rows)), None, people)


def _by_view(sums: np.ndarray, views: int) -> np.ndarray:
    """From (cells, sums) to (views, sums, cells)."""
    size = sums.shape[1] - PER_START * (views - 1)
    found = np.empty((views, size, len(sums)))
    found[:] = np.ascontiguousarray(sums[:, :size].T)
    found[1:, CLASS_WEIGHTED:TOTALS] = sums[:, size:].T.reshape(views - 1, PER_START, len(sums))
    return found


def _in_effective_rows(found: np.ndarray, sample: Sample) -> np.ndarray:
    if sample.counts:
        found[:, [SQUARE_CLASS_WEIGHTED, SQUARE]] = found[
            :, [SIZE_CLASS_WEIGHTED, SIZE_CLASS_WEIGHTED_TWICE]
        ]
    if (scale := sample.size / sample.weight) != 1:
        found[:, WEIGHT:] *= scale
        found[:, SQUARE_CLASS_WEIGHTED:TOTALS] *= scale
    return found


def bin_samples(
    samples: Samples, lattices: list[Lattice], workers: int
) -> list[tuple[list[Cells], Holders]]:
    """Each lattice's occupied cells, as each of its views sees them, and their holders.

    That takes one pass.
    """
    found, counts = [], samples[0].counts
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
        found.append(([Cells(np.array(pair)) for pair in zip(*sides, strict=True)], holders))
    return found


def bin_known(
    places: np.ndarray, weights: np.ndarray, chances: np.ndarray, slots: np.ndarray, count: int
) -> np.ndarray:
    """The sums of `Cells` for each start, where it is known which of `count` cells has each row.

    A row's slot is its cell, plus `count` for a denominator row. Weights are in effective rows.
    """
    none = np.empty((0, 0))
    sums = np.zeros((1, 2 * count, TOTALS + 2 * len(places) + PER_START * (len(chances) - 1)))
    binning.bin_rows(
        binning.BinJob(places, weights, chances, none, none, slots[:0], slots, len(weights), sums)
    )
    return _by_view(sums[0], len(chances)).reshape(len(chances), -1, 2, count).swapaxes(1, 2)
