"""Table-driven arithmetic on monomials and their moments, one vector of cases at a time."""

from typing import Any, NamedTuple

import numpy as np

from .compiling import routine
from .lanes import LANES, entry, if_above, lane_numbers, load, splat, store, total


class Tables(NamedTuple):
    """Monomials up to some order, by rising degree, the constant first."""

    factors: np.ndarray  # (monomials, 2): the earlier monomial that each extends, and by which axis
    shifts: np.ndarray  # (steps, 3): target, source and axis of each step of a binomial shift
    sizes: np.ndarray  # sizes[g]: how many monomials have degree at most g


@routine
def fill_monomials(monomials: Any, offsets: Any, factors: Any, count: int) -> None:
    """Extend row 0 of `monomials` by the `offsets`, over `count` columns."""
    for k in range(1, len(monomials)):
        parent, axis = entry(factors, k, 0), entry(factors, k, 1)
        for j in range(0, count, LANES):
            store(monomials, k, j, load(monomials, parent, j) * load(offsets, axis, j))


@routine
def sum_monomials(work: Any, offsets: Any, seeds: Any, factors: Any, count: int, sums: Any) -> None:
    """Add the sums of `seeds[0]` times each monomial to `sums[:, 0]`.

    Four vectors go at a time, so that `work` stays in the first-level cache.
    """
    second, third, fourth, running = LANES, 2 * LANES, 3 * LANES, 4 * LANES
    last_parent = entry(factors, len(work) - 1, 0)
    for k in range(len(work)):
        store(work, k, running, splat(0.0))
    for j in range(0, count, running):
        for i in range(0, running, LANES):
            seed = if_above(count - j - i, lane_numbers(), load(seeds, 0, j + i), 0.0)
            store(work, 0, i, seed)
            store(work, 0, running, load(work, 0, running) + seed)
        for k in range(1, len(work)):
            parent, axis = entry(factors, k, 0), entry(factors, k, 1)
            a = load(work, parent, 0) * load(offsets, axis, j)
            b = load(work, parent, second) * load(offsets, axis, j + second)
            c = load(work, parent, third) * load(offsets, axis, j + third)
            d = load(work, parent, fourth) * load(offsets, axis, j + fourth)
            if k <= last_parent:
                store(work, k, 0, a)
                store(work, k, second, b)
                store(work, k, third, c)
                store(work, k, fourth, d)
            store(work, k, running, load(work, k, running) + ((a + b) + (c + d)))
    for k in range(len(work)):
        sums[k, 0] += total(load(work, k, running))


@routine
def shift_moments(moments: Any, offsets: Any, shifts: Any, column: int) -> None:
    """Turn moments of z into moments of z + offset, in place."""
    for step in range(len(shifts)):
        target, source = entry(shifts, step, 0), entry(shifts, step, 1)
        gain = load(offsets, entry(shifts, step, 2), column) * load(moments, source, column)
        store(moments, target, column, load(moments, target, column) + gain)


@routine
def shift_polynomial(coefficients: Any, offsets: Any, shifts: Any, column: int) -> None:
    """Turn coefficients in z + offset into coefficients in z: `shift_moments`, transposed."""
    for step in range(len(shifts) - 1, -1, -1):
        target, source = entry(shifts, step, 0), entry(shifts, step, 1)
        if target < len(coefficients):
            offset = load(offsets, entry(shifts, step, 2), column)
            gain = offset * load(coefficients, target, column)
            store(coefficients, source, column, load(coefficients, source, column) + gain)
