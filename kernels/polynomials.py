"""Does arithmetic on monomials and their moments, from index tables.

The tables let one compiled copy serve every dimension and degree. Each column of the arrays is a
separate case, such as a row or a point, and LANES columns are done at a time.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np

from .compiling import routine
from .lanes import LANES, entry, if_above, lane_numbers, load, splat, store, total


class Tables(NamedTuple):
    """The index tables for the monomials up to some degree, in the order of `list_monomials`."""

    factors: np.ndarray  # (monomials, 2): each is this earlier monomial times this axis.
    # (steps, 3): each step of a binomial shift has a target, a source and an axis.
    shifts: np.ndarray
    sizes: np.ndarray  # sizes[g] monomials have a degree of at most g.


def list_monomials(axes: int, degree: int) -> list[tuple[int, ...]]:
    """Returns the monomials by rising degree, each as the sorted axes of its factors.

    For example, (0, 0, 1) stands for x^2 y, and () for the constant.
    """
    return [
        factors
        for size in range(degree + 1)
        for factors in itertools.combinations_with_replacement(range(axes), size)
    ]


@routine
def fill_monomials(monomials: Any, offsets: Any, factors: Any, count: int) -> None:
    """Sets row k of `monomials` to row 0 times the kth monomial of the `offsets`."""
    for k in range(1, len(monomials)):
        parent, axis = entry(factors, k, 0), entry(factors, k, 1)
        for j in range(0, count, LANES):
            store(monomials, k, j, load(monomials, parent, j) * load(offsets, axis, j))


@routine
def sum_monomials(work: Any, offsets: Any, seeds: Any, factors: Any, count: int, sums: Any) -> None:
    """Adds to `sums[k, 0]` the sum over columns of `seeds[0]` times the kth monomial.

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
    """Turns moments of z into moments of z + offset, in place, by the binomial theorem."""
    for step in range(len(shifts)):
        target, source = entry(shifts, step, 0), entry(shifts, step, 1)
        gain = load(offsets, entry(shifts, step, 2), column) * load(moments, source, column)
        store(moments, target, column, load(moments, target, column) + gain)


@routine
def shift_polynomial(coefficients: Any, offsets: Any, shifts: Any, column: int) -> None:
    """Turns coefficients in z + offset into those in z. It is `shift_moments`, transposed."""
    for step in range(len(shifts) - 1, -1, -1):
        target, source = entry(shifts, step, 0), entry(shifts, step, 1)
        if target < len(coefficients):
            offset = load(offsets, entry(shifts, step, 2), column)
            gain = offset * load(coefficients, target, column)
            store(coefficients, source, column, load(coefficients, source, column) + gain)
