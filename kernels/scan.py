"""Sums over the rows near a block of query points, where no stored moments can serve.

Rows are gathered a cache-sized run at a time, and their monomials are taken about the block's
centre, once for all its queries. Each vector of queries picks the rows that weigh something for it.
Its sums are then a matrix product of kernel weights and those rows' monomials.

A scan adds the rows inside each window. With `back` set, it corrects for leaves that were taken
whole, by subtracting what the kernel's polynomial gives outside the window. The kernel is then
negated, so that the same steps serve. The `job` of every routine here is a `MomentJob`.
"""

from typing import Any, NamedTuple

import numpy as np

from .compiling import int64, routine
from .lanes import (
    LANES,
    count_positive,
    entry,
    if_above,
    keep_rolled,
    lane_numbers,
    larger,
    load,
    packed,
    prefetch,
    root,
    splat,
    store,
)
from .picks import MOST_TESTED, TESTED_TOGETHER, combine_picked, pick_rows, store_singles
from .polynomials import fill_monomials, sum_monomials
from .products import add_picked_products


class QueryBlock(NamedTuple):
    """The working memory of a block. A matrix has a column for each query or each gathered row."""

    # (4, axes): the rows are the block's LOW, HIGH and CENTRE, and a factor TO_RADII.
    frame: np.ndarray
    query_offsets: np.ndarray  # These are the centre minus each query, in the monomials' scale.
    # The kernel has a coefficient for each axis, and one for the squared length.
    kernel: np.ndarray
    constants: np.ndarray  # (1, queries): this is the kernel at the block's centre.
    polynomial: np.ndarray  # Each query's polynomial is expanded about the block's centre.
    sums: np.ndarray
    # (vectors, 2): each vector to scan has a first row, and a count of the rows left in its range.
    vectors: np.ndarray
    rooms: np.ndarray  # (vectors gathered together, LANES): it is positive for the rows to gather.
    # Each row has its offset from the centre on each axis, that offset's squared length, and a
    # weight.
    offsets: np.ndarray
    monomials: np.ndarray
    # This and `single_offsets` are for `pick_rows`. They are in single precision, and in units of
    # the block's greatest radius.
    single_kernel: np.ndarray
    single_offsets: np.ndarray
    picks: np.ndarray  # These are the gathered rows that matter to one vector of queries.
    weights: np.ndarray  # (1, rows x LANES): each pick has a vector of weights, one for each query.
    values: np.ndarray  # The queries' polynomials at the picks are laid out in the same way.


LOW, HIGH, CENTRE, TO_RADII = range(4)
GATHERED_TOGETHER = 128  # So many rows are tested for gathering at a time.
# This leaves room for a run to end late, and longer runs gain nothing.
LONGEST_RUN = MOST_TESTED // 2
# Loops may go this far past the length of a run.
SPARE_ROWS = GATHERED_TOGETHER // 2 + TESTED_TOGETHER + 8
# This keeps a row that is exactly on a window's rim outside, whichever way it rounds.
RIM = 1 - 1e-14
_ROUNDING = 1e-6  # Each step of a sum in single precision adds at most this relative error.


@routine
def aim_kernel(job: Any, block: Any, start: int, queries: int, back: int, greatest: float) -> None:
    """Writes each query's kernel, radius^2 - |u|^2, as a polynomial about the block's centre."""
    axes, sign = len(job.per_scale), 1.0 - 2 * back
    for q in range(0, queries, LANES):
        radius = load(job.windows.radii, 0, start + q)
        constant = radius * radius * RIM
        for a in range(axes):
            keep_rolled()
            offset, stretch = load(block.query_offsets, a, q), job.stretch[a]
            block.frame[TO_RADII, a] = scale = job.per_bandwidth[a] / job.per_scale[a] / greatest
            store(block.kernel, a, q, offset * (-2 * sign * stretch))
            store_singles(block.single_kernel, a, q, offset * (-2 * sign * scale))
            constant -= offset * offset * stretch
        store(block.kernel, axes, q, splat(-sign))
        store(block.constants, 0, q, constant * sign)
        single = constant * (sign / greatest / greatest)
        single += (1.0 + larger(single, 0.0 - single)) * ((axes + 4) * _ROUNDING)
        single = if_above(queries - q, lane_numbers(), single, -np.inf)  # Spare lanes pick nothing.
        store_singles(block.single_kernel, axes, q, single)


@routine
def gather_run(job: Any, block: Any, first: int, end: int, back: int, limit: float) -> Any:
    """Gathers rows from `block.vectors[first:end]`. Returns the next vector and the rows' count.

    Rows beyond the squared distance `limit` from the whole block are left out, or with `back` those
    within it. Each step has a loop of its own, since short steps overlap where a long chain would
    wait.
    """
    columns, axes, frame = job.tree.columns, len(job.per_scale), block.frame
    listed, rooms, sign, count = block.vectors, block.rooms, 1.0 - 2 * back, int64(0)
    factor = 1.0 if job.power & 1 else sign
    while first < end and count <= job.run - GATHERED_TOGETHER // 2:
        size = min(GATHERED_TOGETHER // LANES, end - first)
        ahead = min(first + size, end - size)
        for i in range(size):
            keep_rolled()
            prefetch(job.weights, 0, entry(listed, ahead + i, 0))
            left = entry(listed, first + i, 1)
            store(rooms, i, 0, if_above(left, lane_numbers(), limit * sign, -np.inf))
        for a in range(axes):
            low, high = entry(frame, LOW + back, a), entry(frame, HIGH - back, a)
            scale = job.per_bandwidth[a]
            for i in range(size):
                keep_rolled()
                prefetch(columns, a, entry(listed, ahead + i, 0))
                value = load(columns, a, entry(listed, first + i, 0))
                gap = larger(larger(low - value, value - high), 0.0) * scale
                store(rooms, i, 0, load(rooms, i, 0) - gap * (gap * sign))
        for a in range(axes):
            middle, scale, filled = entry(frame, CENTRE, a), job.per_scale[a], count
            for i in range(size):
                keep_rolled()
                offset = (load(columns, a, entry(listed, first + i, 0)) - middle) * scale
                room = load(rooms, i, 0)
                store(block.offsets, a, filled, packed(offset, room))
                filled += count_positive(room)
        for i in range(size):
            keep_rolled()
            room, weight = load(rooms, i, 0), load(job.weights, 0, entry(listed, first + i, 0))
            store(block.offsets, axes + 1, count, packed(weight * factor, room))
            count += count_positive(room)
        first += size
    return first, count


@routine
def _raise_weights(weights: Any, power: int, count: int) -> None:
    """Raises the kernel weights to `power`, in place. A weight of zero stays zero."""
    for j in range(0, count, LANES):
        base = load(weights, 0, j)
        result = base if power else if_above(base, 0.0, 1.0, 0.0)
        for _ in range(power - 1):
            keep_rolled()
            result *= base
        store(weights, 0, j, result)


@routine
def add_for_one(job: Any, block: Any, start: int, count: int) -> None:
    """Adds the gathered rows for a lone query, which is its block's centre."""
    offsets, weights, axes = block.offsets, block.weights, len(job.per_scale)
    radius, terms = entry(job.windows.radii, 0, start), len(block.polynomial)
    for j in range(0, count, LANES):
        squared = splat(0.0)
        for a in range(axes):
            keep_rolled()
            squared += load(offsets, a, j) * load(offsets, a, j) * job.stretch[a]
        room = radius * RIM - root(squared) if job.cone else radius * radius * RIM - squared
        store(weights, 0, j, larger(room, 0.0))
        store(block.monomials, 0, j, splat(1.0))
    if job.power != 1:
        _raise_weights(weights, job.power, count)
    fill_monomials(block.monomials[:terms], offsets, job.tables.factors, count)
    for j in range(0, count, LANES):
        value = splat(0.0 if terms else 1.0)
        for k in range(terms):
            keep_rolled()
            value += entry(block.polynomial, k, 0) * load(block.monomials, k, j)
        store(weights, 0, j, load(weights, 0, j) * load(offsets, axes + 1, j) * (value * value))
    sum_monomials(block.monomials, offsets, weights, job.tables.factors, count, block.sums)


@routine
def expand_rows(job: Any, block: Any, back: int, greatest: float, count: int) -> None:
    """Computes the gathered rows' lengths and monomials, which all the block's queries share."""
    offsets, single, axes = block.offsets, block.single_offsets, len(job.per_scale)
    to_radii = (1.0 - 2 * back) / greatest / greatest
    for j in range(0, count, LANES):
        squared = splat(0.0)
        for a in range(axes):
            keep_rolled()
            offset = load(offsets, a, j)
            squared += offset * offset * job.stretch[a]
            store_singles(single, a, j, offset * entry(block.frame, TO_RADII, a))
        store(offsets, axes, j, squared)
        store_singles(single, axes, j, squared * to_radii)
        seed = splat(1.0) if len(block.polynomial) else load(offsets, axes + 1, j)
        store(block.monomials, 0, j, seed)
    for j in range(0, TESTED_TOGETHER, LANES):
        store_singles(single, axes, count + j, splat(np.inf))  # No query picks what lies beyond.
    fill_monomials(block.monomials, offsets, job.tables.factors, count)


@routine
def _combine(
    factors: Any, query: int, rows: Any, picks: Any, count: int, limits: Any, out: Any
) -> None:
    """Wraps `combine_picked`, so that its many loops are compiled once for both of its uses."""
    combine_picked(factors, query, rows, picks, count, limits, out)


@routine
def add_for_many(job: Any, block: Any, start: int, queries: int, count: int) -> None:
    """Adds the gathered rows to the sums of each vector of queries."""
    offsets, picks, weights, axes = block.offsets, block.picks, block.weights, len(job.per_scale)
    for query in range(0, queries, LANES):
        picked = pick_rows(block.single_kernel, query, block.single_offsets, count, picks)
        if picked == 0:
            continue
        if job.cone:
            # The distance is found afresh, as a root would magnify the rounding in the kernel's
            # polynomial.
            radius = load(job.windows.radii, 0, start + query) * RIM
            for i in range(picked):
                squared = splat(0.0)
                for a in range(axes):
                    keep_rolled()
                    gap = entry(offsets, a, picks[i]) + load(block.query_offsets, a, query)
                    squared += gap * gap * job.stretch[a]
                store(weights, 0, i * LANES, larger(radius - root(squared), 0.0))
        else:
            limits = load(block.constants, 0, query), splat(0.0)
            _combine(block.kernel, query, offsets, picks, picked, limits, weights)
        if job.power != 1:
            _raise_weights(weights, job.power, picked * LANES)
        if len(block.polynomial):
            limits = splat(0.0), splat(-np.inf)
            _combine(block.polynomial, query, block.monomials, picks, picked, limits, block.values)
            for i in range(picked):
                keep_rolled()
                weight = load(weights, 0, i * LANES) * entry(offsets, axes + 1, picks[i])
                value = load(block.values, 0, i * LANES)
                store(weights, 0, i * LANES, weight * (value * value))
        store(weights, 0, picked * LANES, splat(0.0))
        add_picked_products(weights, block.monomials, picked, block.sums, query, picks)
