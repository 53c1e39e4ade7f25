"""Sums over the rows near a block of query points.

Rows are gathered a cache-sized run at a time, and their monomials are taken about the block's
centre, once for all its queries. Each vector of queries picks the rows that weigh something for it.
Its sums are then a matrix product of kernel weights and those rows' monomials.

A scan adds the rows inside each window. With `back`, it takes off instead what the kernel's
polynomial gives outside, and the kernel is negated so that the same steps serve.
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
from .picks import MOST_SCREENED, SCREENED, combine_picked, pick_rows, store_singles
from .polynomials import fill_monomials, sum_monomials
from .products import add_picked_products


class Block(NamedTuple):
    """Working memory. A matrix has one column for each query, or for each gathered row."""

    frame: np.ndarray  # (4, axes): LOW, HIGH and CENTRE of the block, and a factor TO_RADII
    query_offsets: np.ndarray  # centre minus query, in monomial units
    kernel: np.ndarray  # the kernel's factor for each axis, then for the squared length
    constants: np.ndarray  # (1, queries): the kernel at the block's centre
    polynomial: np.ndarray  # each query's polynomial, about the block's centre
    sums: np.ndarray
    vectors: np.ndarray  # (vectors, 2): the first row of each to scan, and the rows from there on
    rooms: np.ndarray  # (vectors in a batch, LANES): positive for the rows to gather
    offsets: np.ndarray  # row minus centre for each axis; its squared length; its weight
    monomials: np.ndarray
    rough_kernel: np.ndarray  # for `pick_rows`, in the block's greatest radius
    rough_offsets: np.ndarray  # likewise
    picks: np.ndarray  # the gathered rows that matter to one vector of queries
    weights: np.ndarray  # (1, rows x LANES): a vector for each pick
    values: np.ndarray  # likewise, of the polynomials


LOW, HIGH, CENTRE, TO_RADII = range(4)
BATCH = 128  # rows that are tested for gathering together
LONGEST_RUN = MOST_SCREENED // 2  # a run may end half a batch late, and longer ones gain nothing
SPARE_ROWS = BATCH // 2 + SCREENED + 8  # how far loops may run past the length of a run
_RIM = 1 - 1e-14  # a row exactly on the rim stays outside, whichever way it rounds
_ROUNDING = 1e-6  # bounds what each step of a sum in single precision adds to its relative error


@routine
def aim_kernel(job: Any, block: Any, start: int, queries: int, back: int, greatest: float) -> None:
    """Write each query's kernel as a polynomial about the block's centre."""
    axes, sign = len(job.per_scale), 1.0 - 2 * back
    for q in range(0, queries, LANES):
        radius = load(job.windows.radii, 0, start + q)
        constant = radius * radius * _RIM
        for a in range(axes):
            keep_rolled()
            offset, stretch = load(block.query_offsets, a, q), job.stretch[a]
            block.frame[TO_RADII, a] = scale = job.per_bandwidth[a] / job.per_scale[a] / greatest
            store(block.kernel, a, q, offset * (-2 * sign * stretch))
            store_singles(block.rough_kernel, a, q, offset * (-2 * sign * scale))
            constant -= offset * offset * stretch
        store(block.kernel, axes, q, splat(-sign))
        store(block.constants, 0, q, constant * sign)
        rough = constant * (sign / greatest / greatest)
        rough += (1.0 + larger(rough, 0.0 - rough)) * ((axes + 4) * _ROUNDING)
        rough = if_above(queries - q, lane_numbers(), rough, -np.inf)  # spare lanes pick nothing
        store_singles(block.rough_kernel, axes, q, rough)


@routine
def gather_run(job: Any, block: Any, first: int, end: int, back: int, limit: float) -> Any:
    """Gather rows from `block.vectors[first:end]`. Returns the next vector, and how many rows.

    Rows beyond the squared distance `limit` from the whole block are left out; with `back`, those
    within it. Each step has a loop of its own: short steps overlap, where a long chain would wait.
    """
    columns, axes, frame = job.tree.columns, len(job.per_scale), block.frame
    listed, rooms, sign, count = block.vectors, block.rooms, 1.0 - 2 * back, int64(0)
    factor = 1.0 if job.power & 1 else sign
    while first < end and count <= job.run - BATCH // 2:
        size = min(BATCH // LANES, end - first)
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
    for j in range(0, count, LANES):
        base = load(weights, 0, j)
        result = base if power else if_above(base, 0.0, 1.0, 0.0)
        for _ in range(power - 1):
            keep_rolled()
            result *= base
        store(weights, 0, j, result)


@routine
def add_for_one(job: Any, block: Any, start: int, count: int) -> None:
    """A lone query is its block's centre, and has no one to share monomials with."""
    offsets, weights, axes = block.offsets, block.weights, len(job.per_scale)
    radius, terms = entry(job.windows.radii, 0, start), len(block.polynomial)
    for j in range(0, count, LANES):
        squared = splat(0.0)
        for a in range(axes):
            keep_rolled()
            squared += load(offsets, a, j) * load(offsets, a, j) * job.stretch[a]
        room = radius * _RIM - root(squared) if job.cone else radius * radius * _RIM - squared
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
    """Work out what all the block's queries need of the gathered rows."""
    offsets, rough, axes = block.offsets, block.rough_offsets, len(job.per_scale)
    to_radii = (1.0 - 2 * back) / greatest / greatest
    for j in range(0, count, LANES):
        squared = splat(0.0)
        for a in range(axes):
            keep_rolled()
            offset = load(offsets, a, j)
            squared += offset * offset * job.stretch[a]
            store_singles(rough, a, j, offset * entry(block.frame, TO_RADII, a))
        store(offsets, axes, j, squared)
        store_singles(rough, axes, j, squared * to_radii)
        seed = splat(1.0) if len(block.polynomial) else load(offsets, axes + 1, j)
        store(block.monomials, 0, j, seed)
    for j in range(0, SCREENED, LANES):
        store_singles(rough, axes, count + j, splat(np.inf))  # no query picks what lies beyond
    fill_monomials(block.monomials, offsets, job.tables.factors, count)


@routine
def _combine(
    factors: Any, query: int, rows: Any, picks: Any, count: int, limits: Any, out: Any
) -> None:
    """One copy of the intrinsic's many loops, for both of its uses."""
    combine_picked(factors, query, rows, picks, count, limits, out)


@routine
def add_for_many(job: Any, block: Any, start: int, queries: int, count: int) -> None:
    offsets, picks, weights, axes = block.offsets, block.picks, block.weights, len(job.per_scale)
    for query in range(0, queries, LANES):
        picked = pick_rows(block.rough_kernel, query, block.rough_offsets, count, picks)
        if picked == 0:
            continue
        if job.cone:
            # The root would magnify the rounding in the kernel's polynomial.
            radius = load(job.windows.radii, 0, start + query) * _RIM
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
