"""Sums over the rows near a block of query points.

Monomials are taken about the block's centre, once for all its queries. The sums are then one
matrix product of kernel weights and monomials, and are shifted to each query afterwards.
The product skips each vector of rows that weighs nothing for a whole group of queries.
"""

from typing import Any, NamedTuple

import numpy as np

from .compiling import inlined, int64, routine
from .lanes import (
    LANES,
    count_positive,
    entry,
    if_above,
    lane_numbers,
    larger,
    load,
    packed,
    prefetch,
    root,
    splat,
    store,
)
from .polynomials import fill_monomials, sum_monomials
from .products import GROUP, add_picked_products, next_pick, store_group


class Block(NamedTuple):
    """Working memory. A matrix has one column for each query, or for each gathered row."""

    frame: np.ndarray  # (3, axes): LOW, HIGH and CENTRE of the block
    query_offsets: np.ndarray  # centre minus query, in monomial units
    kernel: np.ndarray  # the kernel's linear terms for each axis, then its constant
    polynomial: np.ndarray  # each query's polynomial, about the block's centre
    sums: np.ndarray
    offsets: np.ndarray  # row minus centre for each axis; its squared length; its weight
    monomials: np.ndarray
    weights: np.ndarray  # (GROUP, rows)


LOW, HIGH, CENTRE = range(3)


@routine
def _ball_weights(block: Any, query: int, count: int) -> int:
    """Squared radius minus squared distance, where that is positive.

    Returns a bit for each vector of rows, set unless all its weights are zero.
    """
    kernel, offsets, weights = block.kernel, block.offsets, block.weights
    axes, picks = len(kernel) - 1, 0
    c0, c1 = entry(kernel, axes, query), entry(kernel, axes, query + 1)
    c2, c3 = entry(kernel, axes, query + 2), entry(kernel, axes, query + 3)
    for j in range(0, count, 2 * LANES):
        k = j + LANES
        s, t = load(offsets, axes, j), load(offsets, axes, k)
        u0, u1, u2, u3 = c0 - s, c1 - s, c2 - s, c3 - s
        v0, v1, v2, v3 = c0 - t, c1 - t, c2 - t, c3 - t
        for a in range(axes):
            s, t = load(offsets, a, j), load(offsets, a, k)
            b0, b1 = entry(kernel, a, query), entry(kernel, a, query + 1)
            b2, b3 = entry(kernel, a, query + 2), entry(kernel, a, query + 3)
            u0, u1, u2, u3 = u0 + b0 * s, u1 + b1 * s, u2 + b2 * s, u3 + b3 * s
            v0, v1, v2, v3 = v0 + b0 * t, v1 + b1 * t, v2 + b2 * t, v3 + b3 * t
        u0, u1, u2, u3 = larger(u0, 0.0), larger(u1, 0.0), larger(u2, 0.0), larger(u3, 0.0)
        v0, v1, v2, v3 = larger(v0, 0.0), larger(v1, 0.0), larger(v2, 0.0), larger(v3, 0.0)
        first = store_group(weights, j, (u0, u1, u2, u3))
        picks |= (first + 2 * store_group(weights, k, (v0, v1, v2, v3))) << j // LANES
    return picks


@routine
def _cone_weights(block: Any, stretch: Any, radii: Any, start: int, query: int, count: int) -> None:
    """Radius minus distance. The root would magnify the rounding in `_ball_weights`."""
    for q in range(GROUP):
        radius = entry(radii, 0, start + query + q) * (1 - 1e-14)
        for j in range(0, count, LANES):
            squared = splat(0.0)
            for a in range(len(stretch)):
                gap = load(block.offsets, a, j) + entry(block.query_offsets, a, query + q)
                squared += gap * gap * stretch[a]
            store(block.weights, q, j, larger(radius - root(squared), 0.0))


@routine
def _raise_weights(weights: Any, power: int, picks: int) -> None:
    while picks:
        j, picks = next_pick(picks)
        for q in range(GROUP):
            base = load(weights, q, j)
            result = base if power else if_above(base, 0.0, 1.0, 0.0)
            for _ in range(power - 1):
                result *= base
            store(weights, q, j, result)


@routine
def _apply_polynomials(block: Any, query: int, picks: int) -> None:
    """Multiply the weights by the row's weight and by each query's polynomial, squared."""
    polynomial, weights = block.polynomial, block.weights
    while picks:
        j, picks = next_pick(picks)
        p0 = p1 = p2 = p3 = splat(0.0)
        for k in range(len(polynomial)):
            monomial = load(block.monomials, k, j)
            p0 += entry(polynomial, k, query) * monomial
            p1 += entry(polynomial, k, query + 1) * monomial
            p2 += entry(polynomial, k, query + 2) * monomial
            p3 += entry(polynomial, k, query + 3) * monomial
        weight = load(block.offsets, len(block.offsets) - 1, j)
        store(weights, 0, j, load(weights, 0, j) * weight * (p0 * p0))
        store(weights, 1, j, load(weights, 1, j) * weight * (p1 * p1))
        store(weights, 2, j, load(weights, 2, j) * weight * (p2 * p2))
        store(weights, 3, j, load(weights, 3, j) * weight * (p3 * p3))


@inlined
def _gather(job: Any, block: Any, row: int, stop: int, ahead: int, side: Any, count: int) -> int:
    """Append those of the next LANES rows that matter to some window. Returns how many."""
    columns, axes, frame = job.tree.columns, len(job.per_unit), block.frame
    sign, limit, factor, low, high = side
    distance = splat(0.0)
    for a in range(axes):
        value = load(columns, a, row)
        prefetch(columns, a, ahead)
        gap = larger(entry(frame, low, a) - value, value - entry(frame, high, a))
        gap = larger(gap, 0.0) * job.per_bandwidth[a]
        distance += gap * gap
    room = if_above(stop - row, lane_numbers(), (limit - distance) * sign, 0.0)
    for a in range(axes):
        offset = (load(columns, a, row) - entry(frame, CENTRE, a)) * job.per_unit[a]
        store(block.offsets, a, count, packed(offset, room))
    prefetch(job.weights, 0, ahead)
    store(block.offsets, axes + 1, count, packed(load(job.weights, 0, row) * factor, room))
    return count_positive(room)


@inlined
def _add_gathered(job: Any, block: Any, start: int, queries: int, sign: float, count: int) -> None:
    offsets, axes, has_polynomial = block.offsets, len(job.per_unit), len(block.polynomial) > 0
    store(offsets, axes + 1, count, splat(0.0))
    for j in range(0, count, LANES):
        squared = splat(0.0)
        for a in range(axes):
            squared += load(offsets, a, j) * load(offsets, a, j) * job.stretch[a]
        store(offsets, axes, j, squared * sign)
        store(block.monomials, 0, j, splat(1.0) if has_polynomial else load(offsets, axes + 1, j))
    # A lone query has no one to share the monomials with, so they are summed as they are made.
    is_alone = queries == 1 and not has_polynomial
    if not is_alone:
        fill_monomials(block.monomials, offsets, job.tables.factors, count)
    for query in range(0, queries if count else 0, GROUP):
        picks = (2 << (count - 1) // LANES) - 1
        if job.cone:
            _cone_weights(block, job.stretch, job.windows.radii, start, query, count)
        else:
            picks &= _ball_weights(block, query, count)
        if job.power != 1:
            _raise_weights(block.weights, job.power, picks)
        if has_polynomial:
            _apply_polynomials(block, query, picks)
        if is_alone:
            for j in range(0, count, LANES):
                store(block.weights, 0, j, load(block.weights, 0, j) * load(offsets, axes + 1, j))
            sum_monomials(
                block.monomials, offsets, block.weights, job.tables.factors, count, block.sums
            )
        else:
            add_picked_products(block.weights, block.monomials, picks, block.sums, query)


@routine
def scan_ranges(
    job: Any, block: Any, ranges: Any, start: int, queries: int, back: int, limit: float
) -> int:
    """Add the rows of `ranges` to `block.sums`, a cache-sized run at a time. Returns how many.

    Rows beyond the squared distance `limit` from the whole block are left out. With `back`, what
    the kernel's polynomial gives outside the windows is taken off instead, and rows within `limit`
    of the whole block are left out. The caller must then have negated `block.kernel`.
    """
    count, scanned, sign = int64(0), 0, 1.0 - 2 * back
    side = sign, limit, 1.0 if job.power & 1 else sign, LOW + back, HIGH - back
    for i in range(0, len(ranges), 2):
        first, stop = int64(ranges[i]), int64(ranges[i + 1])
        lead = int64(ranges[min(i + 2, len(ranges) - 2)]) - first
        for row in range(first, stop, LANES):
            count += _gather(job, block, row, stop, row + lead, side, count)
            if count > job.run - LANES or (i + 2 == len(ranges) and row + LANES >= stop):
                _add_gathered(job, block, start, queries, sign, count)
                count, scanned = 0, scanned + count
    return scanned
