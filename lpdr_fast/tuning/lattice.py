"""Sums each sample over the cells of lattices, so that tuning costs the same at any size."""

from typing import NamedTuple

import numpy as np

from ..data.samples import Sample, Shard, total_of_both
from ..engine.scaling import Scaling
from ..engine.start import NO_VALUES, Tilt
from ..engine.sums import workers_for
from ..kernels import binning
from ..kernels.lanes import LANES
from ..kernels.launch import task_count
from .survey import Survey


class Lattices(NamedTuple):
    """As in BinJob."""

    axes: np.ndarray
    edges: np.ndarray
    lattices: np.ndarray
    strides: np.ndarray
    cells: int
    with_places: bool


def edge_table(cuts: list[np.ndarray]) -> np.ndarray:
    table = np.full(
        (len(cuts), (max(map(len, cuts), default=0) // LANES**2 + 1) * LANES**2), np.inf
    )
    for row, edges in zip(table, cuts, strict=True):
        row[: len(edges)] = edges
    return table


def one_lattice(survey: Survey, axes: np.ndarray, cells: float) -> Lattices:
    """About `cells` occupied cells. An axis with few values leaves its share to the others."""
    if len(axes) > 1:  # correlated columns leave most of a lattice empty
        cells /= max(np.linalg.det(survey.correlation[np.ix_(axes, axes)]), 0.01) ** 0.5
    cuts = [NO_VALUES] * len(axes)
    for done, i in enumerate(np.argsort(survey.distinct[axes], kind="stable")):
        cuts[i] = survey.edges(axes[i], max(round(cells ** (1 / (len(axes) - done))), 2))
        cells /= len(cuts[i]) + 1
    strides = np.cumprod([1, *(len(edges) + 1 for edges in cuts)])
    layout = np.arange(len(axes))[None], np.append(strides[:-1], 0)[None]
    return Lattices(axes, edge_table(cuts), *layout, int(strides[-1]), True)


def _bin_shard(
    shard: Shard,
    is_numerator: bool,
    scaling: Scaling,
    plans: list[Lattices],
    tilt: Tilt | None,
    workers: int,
) -> tuple[np.ndarray, ...]:
    weights = NO_VALUES if shard.weights is None else shard.weights
    tilts = NO_VALUES if tilt is None else tilt.of_shard(shard, is_numerator, workers)
    odds, results = 0.0 if tilt is None else tilt.odds, []
    for plan in plans:
        per_task = max(4096, 16 * plan.cells // len(plan.lattices), task_count(len(shard), 16))
        tasks = task_count(len(shard), per_task)
        sums = np.zeros((tasks, plan.cells, binning.TOTALS + 2 * len(plan.axes) * plan.with_places))
        guides = plan.edges[:, LANES - 1 :: LANES].copy()
        layout = plan.axes, plan.edges, guides, plan.lattices, plan.strides
        job = binning.BinJob(
            shard.columns, scaling.table, weights, tilts, odds, *layout, per_task, sums
        )
        work = 100 * len(shard) * (len(plan.axes) + len(plan.lattices))
        binning.bin_rows(job, tasks, workers_for(work, workers))
        results.append(sums.sum(0))
    return tuple(results)


def bin_samples(
    samples: tuple[Sample, Sample],
    scaling: Scaling,
    plans: list[Lattices],
    tilt: Tilt | None,
    workers: int,
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each plan, each sample's sums, of shape (sums, cells), scaled by `as_probabilities`."""
    totals = total_of_both(samples, _bin_shard, scaling, plans, tilt, workers)
    return [
        as_probabilities(x.T.copy(), y.T.copy(), samples, tilt)
        for x, y in zip(*totals, strict=True)
    ]


def as_probabilities(
    x: np.ndarray, y: np.ndarray, samples: tuple[Sample, Sample], tilt: Tilt | None
) -> tuple[np.ndarray, np.ndarray]:
    """Make weights count independent rows, and tilts each row's chance of the other class."""
    odds = samples[0].size / samples[1].size
    for sums, sample, chance in (x, samples[0], 1.0), (y, samples[1], odds):
        chance /= 1 + odds if tilt is None else 1
        scale = sample.size / sample.weight
        sums *= scale
        sums[binning.TILTED] *= chance
        sums[binning.TILTED_SQUARE] *= chance**2
        sums[binning.WEIGHT_SQUARE] *= chance**2 * scale * sample.copies
    return x, y
