"""Table-driven arithmetic on monomials and their moments, one vector of cases at a time."""

from typing import Any, NamedTuple

import numpy as np

from .compiling import routine
from .lanes import LANES, entry, load, store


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
