"""Sums each row's influence on a local fit, times many sets of bootstrap multipliers at once."""

from typing import Any, NamedTuple

import numpy as np

from .compiling import int64, routine
from .lanes import LANES, entry, if_above, larger, largest, load, root, smaller, splat, store
from .launch import Kernel
from .polynomials import fill_monomials
from .products import GROUP, add_products
from .scratch import scratch

RUN = 64  # So many consecutive rows are taken, or skipped, together.
POINTS_PER_TASK = 32


class InfluenceJob(NamedTuple):
    """The rows and the points. A row counts only for the points of its own stratum.

    Its influence at a point is its weight times K times two polynomials about that point, `first`
    and `second`. The fields from `per_scale` to `cone` are as in `MomentJob`.
    """

    # (axes + 2, whole runs of rows): the places, with neighbours together, are followed by the
    # weights and the strata.
    columns: np.ndarray
    multipliers: np.ndarray  # (runs, draws, RUN)
    points: np.ndarray  # (axes, points + padding)
    radii: np.ndarray  # (1, points + padding)
    strata: np.ndarray  # (1, points + padding)
    n_points: int
    per_scale: np.ndarray
    stretch: np.ndarray
    factors: np.ndarray
    power: int
    cone: int
    first: np.ndarray  # (terms, points + padding)
    second: np.ndarray
    out: np.ndarray  # (draws, points + padding)


@routine
def _fill_influence(job: Any, work: Any, point: int, start: int) -> bool:
    """Puts a run's influences at one point in the tile. Returns whether any has positive weight."""
    offsets, monomials, tile = work
    axes, q, top = len(job.per_scale), point % GROUP, splat(0.0)
    for j in range(0, RUN, LANES):
        squared = splat(0.0)
        for a in range(axes):
            offset = (
                load(job.columns, a, start + j) - entry(job.points, a, point)
            ) * job.per_scale[a]
            # The monomials of far rows must stay finite, so that a weight of zero removes them.
            store(offsets, a, j, larger(smaller(offset, 1e12), -1e12))
            squared += offset * offset * job.stretch[a]
        squared = squared * job.radii[0, point] ** -2.0
        base = larger(1.0 - (root(squared) if job.cone else squared), 0.0)
        apart = load(job.columns, axes + 1, start + j) - entry(job.strata, 0, point)
        weight = if_above(apart * apart, 0.0, 0.0, load(job.columns, axes, start + j))
        for _ in range(job.power):
            weight *= base
        store(tile, q, j, weight)
        store(monomials, 0, j, splat(1.0))
        top = larger(top, weight)
    if largest(top) == 0:
        return False
    fill_monomials(monomials, offsets, job.factors, int64(RUN))
    for j in range(0, RUN, LANES):
        first = second = splat(0.0)
        for k in range(len(monomials)):
            first += load(monomials, k, j) * entry(job.first, k, point)
            second += load(monomials, k, j) * entry(job.second, k, point)
        store(tile, q, j, load(tile, q, j) * first * second)
    return True


@Kernel
def sum_influence(job: InfluenceJob, first: int, last: int) -> None:
    run = int64(RUN)
    work = (
        scratch(len(job.per_scale), run),
        scratch(len(job.first), run),
        scratch(int64(GROUP), run),
    )
    for task in range(first, last):
        begin, end = task * POINTS_PER_TASK, min((task + 1) * POINTS_PER_TASK, job.n_points)
        for i in range(len(job.multipliers)):
            multipliers = job.multipliers[i]
            for group in range(begin, end, GROUP):
                reached = False
                for point in range(group, group + GROUP):
                    reached |= _fill_influence(job, work, point, i * RUN)
                if reached:
                    add_products(work[2], multipliers, run, job.out, group)
