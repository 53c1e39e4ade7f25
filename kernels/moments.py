"""Kernel-weighted moments of a sample about query points: a walk down two trees at once.

Each query node inherits from its parent the sample nodes still undecided, and the moments of
those inside all its windows. So a large node is shifted once for many queries, and a small
block of queries scans only a thin rim.

A leaf that lies mostly inside is also taken whole, and its rows are scanned only to take back
those that lie outside. Either way most pairs at the rim then count for nothing, and are skipped.
"""

from typing import Any, NamedTuple

import numpy as np

from .compiling import inlined, int64, routine
from .interior import add_interior
from .lanes import (
    LANES,
    entry,
    if_above,
    keep_rolled,
    lane_numbers,
    larger,
    load,
    splat,
    store,
    total,
)
from .launch import Kernel
from .node_moments import Mover, Summaries, centre, collect, enqueue, flush
from .polynomials import Tables, shift_moments, shift_polynomial
from .scan import (
    BATCH,
    CENTRE,
    HIGH,
    LOW,
    SPARE_ROWS,
    TO_RADII,
    Block,
    add_for_many,
    add_for_one,
    aim_kernel,
    expand_rows,
    gather_run,
)
from .scratch import scratch
from .tree import AFTER, DEPTH, START, STOP, Tree, extent

BLOCK_CAPACITY = 128
_FEW_QUERIES = 8  # so few would not repay the shift of a leaf that is only mostly inside
# What is taken back leaves its rounding behind, so it is limited to this many times the weight
# that is surely inside, where each row counts by its squared distance in radii.
_CREDIT = 64.0


class WindowTree(NamedTuple):
    tree: Tree
    radii: np.ndarray  # (1, points + padding), in bandwidths
    roots: np.ndarray  # each task does one subtree
    row_roots: np.ndarray  # for each task, the root of its group's rows, or -1 if it has none


class MomentJob(NamedTuple):
    """Sums of weight x K^power x polynomial^2 x monomial, with monomials about each point."""

    tree: Tree
    weights: np.ndarray  # (1, rows + padding)
    summaries: Summaries
    windows: WindowTree
    per_bandwidth: np.ndarray
    per_scale: np.ndarray  # monomials are in (z - point) x per_unit
    stretch: np.ndarray  # (per_bandwidth / per_unit)^2
    tables: Tables
    power: int
    cone: int  # 1 where K is 1 - |u|, 0 where it is 1 - |u|^2
    polynomial: np.ndarray  # (terms, points + padding); no rows where there is none
    reach: float  # how far, in units, a shift may go before it loses digits
    grain: float  # a block much wider than this, in bandwidths, scans too thick a rim
    leaf_grain: float  # the same for a leaf, whose points would otherwise go one at a time
    overhang: float  # how far, in radii squared, a leaf may reach and still be taken whole
    block_size: int
    run: int  # rows gathered at a time: at most LONGEST_RUN
    levels: int
    out: np.ndarray  # (monomials, points + padding)
    pairs: np.ndarray  # for each task, the pairs of row and point that it scanned


class _Walk(NamedTuple):
    """The state of each level of the path down the query tree."""

    pending: np.ndarray  # undecided nodes of level i are pending[marks[i] : marks[i + 1]]
    marks: np.ndarray
    centres: np.ndarray
    interiors: np.ndarray
    credits: np.ndarray  # (1, levels): see _CREDIT
    ranges: np.ndarray  # starts and stops of rows to add; in the second half, to take back
    ends: np.ndarray  # of what each half of `ranges` holds
    mover: Mover
    shifted: np.ndarray


@routine
def _frame(job: Any, block: Any, start: int, stop: int) -> tuple[float, float, float, bool]:
    """Box some queries: their least and greatest radius, squared half-diagonal, and if in reach."""
    least, greatest, _ = extent(job.windows.radii, int64(0), start, stop)
    frame, size, in_reach = block.frame, 0.0, True
    for a in range(len(job.per_scale)):
        keep_rolled()
        low, high, _ = extent(job.windows.tree.columns, a, start, stop)
        half = 0.5 * (high - low)
        frame[LOW, a], frame[HIGH, a], frame[CENTRE, a] = low, high, 0.5 * (low + high)
        size += (half * job.per_bandwidth[a]) ** 2
        in_reach &= half * job.per_scale[a] <= job.reach * least
    return least, greatest, size, in_reach


@routine
def _sure_weight(job: Any, frame: Any, start: int, stop: int, inner: float) -> float:
    """The weight of the rows inside every window, each times its squared distance."""
    weight = splat(0.0)
    for row in range(start, stop, LANES):
        far = middle = splat(0.0)
        for a in range(len(job.per_scale)):
            keep_rolled()
            value, scale = load(job.tree.columns, a, row), job.per_bandwidth[a]
            gap = larger(entry(frame, HIGH, a) - value, value - entry(frame, LOW, a)) * scale
            offset = (value - entry(frame, CENTRE, a)) * scale
            far, middle = far + gap * gap, middle + offset * offset
        counted = if_above(inner, far, load(job.weights, 0, row) * middle, 0.0)
        weight += if_above(stop - row, lane_numbers(), counted, 0.0)
    return total(weight)


@routine
def _sift(job: Any, block: Any, walk: Any, level: int, shape: Any, is_block: bool) -> None:
    """Sort the parent's undecided nodes into outside, inside and still undecided."""
    (_, nodes, boxes), frame = job.tree, block.frame
    slots, moments, tables, _ = job.summaries
    mover, axes, (least, greatest, size, overhang) = walk.mover, len(job.per_scale), shape
    inner, outer = least * least * (1 - 1e-9), greatest * greatest
    kept, filled, credit = walk.marks[level], int64(0), entry(walk.credits, 0, level - 1)
    half = len(walk.ranges) // 2
    walk.ends[0], walk.ends[1] = 0, half
    if walk.interiors[level - 1, 0] != 0:
        enqueue(mover, walk.interiors, level - 1, filled)
        for a in range(axes):
            keep_rolled()
            mover.offsets[a, 0] = (walk.centres[level - 1, a] - frame[CENTRE, a]) * job.per_scale[a]
        filled += 1
    for i in range(walk.marks[level - 1], walk.marks[level]):
        node = int64(walk.pending[i])
        end = entry(nodes, node, AFTER)
        while node < end:
            near = far = width = middle = 0.0
            for a in range(axes):
                keep_rolled()
                low, high = entry(boxes, node, 2 * a), entry(boxes, node, 2 * a + 1)
                below, beyond = entry(frame, LOW, a), entry(frame, HIGH, a)
                scale = job.per_bandwidth[a]
                near += (max(max(below - high, low - beyond), 0.0) * scale) ** 2
                far += (max(beyond - low, high - below) * scale) ** 2
                middle += (0.5 * (low + high - below - beyond) * scale) ** 2
                width += ((high - low) * scale) ** 2
            after = entry(nodes, node, AFTER)
            is_inside, slot = far < inner, int64(slots[node])
            if near >= outer:
                pass
            elif (far >= inner) & (after > node + 1) & (is_block | (width > 4 * size)):
                after = node + 1
            elif is_block | (is_inside & (slot >= 0)):
                weight = entry(moments, slot, 0) if slot >= 0 else np.inf
                middle += (width + 4 * size) / 12  # the mean squared distance, for an even spread
                start, stop = int64(entry(nodes, node, START)), int64(entry(nodes, node, STOP))
                is_mostly_inside = (slot >= 0) & (middle < inner) & (far < overhang * inner)
                if is_mostly_inside & (not is_inside) & (abs(weight) >= credit):
                    # With many axes few leaves lie wholly inside, so single rows must vouch.
                    credit += _CREDIT * _sure_weight(job, frame, start, stop, inner) / inner
                is_whole = (slot >= 0) & (is_inside | (is_mostly_inside & (abs(weight) < credit)))
                if is_whole:
                    credit += _CREDIT * weight * middle / inner if is_inside else -abs(weight)
                    enqueue(mover, moments, slot, filled)
                    for a in range(axes):
                        keep_rolled()
                        gap = centre(boxes, node, a) - entry(frame, CENTRE, a)
                        mover.offsets[a, filled] = gap * job.per_scale[a]
                    filled += 1
                    if filled == LANES:
                        flush(mover, tables.shifts, filled)
                        filled = 0
                if not is_whole & is_inside:
                    side = int64(is_whole)
                    at = int64(walk.ends[side])
                    if at == side * half or walk.ranges[at - 1] != start:
                        walk.ranges[at] = start
                        at += 2
                    walk.ranges[at - 1], walk.ends[side] = stop, at
            else:
                walk.pending[kept] = node
                kept += 1
            node = after
    if filled:
        flush(mover, tables.shifts, filled)
    collect(mover, walk.interiors, level)
    walk.marks[level + 1], walk.credits[0, level] = kept, credit
    for a in range(axes):
        keep_rolled()
        walk.centres[level, a] = frame[CENTRE, a]


@routine
def _open_block(job: Any, block: Any, start: int, queries: int) -> None:
    for q in range(0, queries, LANES):
        for a in range(len(job.per_scale)):
            keep_rolled()
            point = load(job.windows.tree.columns, a, start + q)
            store(block.query_offsets, a, q, (block.frame[CENTRE, a] - point) * job.per_scale[a])
        for k in range(len(block.sums)):
            keep_rolled()
            store(block.sums, k, q, splat(0.0))
        if len(block.polynomial):
            for k in range(len(block.polynomial)):
                keep_rolled()
                store(block.polynomial, k, q, load(job.polynomial, k, start + q))
            shift_polynomial(block.polynomial, block.query_offsets, job.tables.shifts, q)


@routine
def _list_vectors(block: Any, walk: Any, back: int) -> int:
    """Cut the ranges of rows to add, or to take back, into vectors. Returns how many."""
    count = 0
    for i in range(back * len(walk.ranges) // 2, int64(walk.ends[back]), 2):
        stop = int64(walk.ranges[i + 1])
        for row in range(int64(walk.ranges[i]), stop, LANES):
            keep_rolled()
            block.vectors[np.uint64(count), 0], block.vectors[np.uint64(count), 1] = row, stop - row
            count += 1
    return count


@routine
def _close_block(job: Any, block: Any, walk: Any, level: int, start: int, queries: int) -> None:
    for q in range(0, queries, LANES):
        if walk.interiors[level, 0] != 0:
            add_interior(job, block, walk.interiors[level], walk.mover.waiting, walk.shifted, q)
        shift_moments(block.sums, block.query_offsets, job.tables.shifts, q)
        radius = load(job.windows.radii, 0, start + q)
        step, factor = 1.0 / (radius if job.cone else radius * radius), splat(1.0)
        for _ in range(job.power):
            keep_rolled()
            factor *= step
        for k in range(len(block.sums)):
            keep_rolled()
            store(block.sums, k, q, load(block.sums, k, q) * factor)
    for k in range(len(block.sums)):
        for q in range(queries):
            keep_rolled()
            job.out[k, np.uint64(start + q)] = entry(block.sums, k, q)


@inlined
def _walk_subtree(job: Any, block: Any, walk: Any, root: int) -> int:
    """The loop leaves all other arrays to routines, which do not count references to them."""
    nodes = job.windows.tree.nodes
    node, single, pairs = root, -1, 0  # single >= 0: a loose leaf, taken one point at a time
    while node < nodes[root, AFTER]:
        level = nodes[node, DEPTH] - nodes[root, DEPTH] + 1
        start, stop = int64(nodes[node, START]), int64(nodes[node, STOP])
        if single >= 0:
            level, start, stop = level + 1, single, single + 1
        least, greatest, size, in_reach = _frame(job, block, start, stop)
        is_leaf, queries = nodes[node, AFTER] == node + 1, stop - start
        grain = least * (job.leaf_grain if is_leaf else job.grain)
        is_block = in_reach & (size <= grain * grain) & (is_leaf | (queries <= job.block_size))
        overhang = job.overhang if queries > _FEW_QUERIES else 0.0
        _sift(job, block, walk, level, (least, greatest, size, overhang), is_block)
        if is_block:
            _open_block(job, block, start, queries)
            # Adding comes last, even of no rows, since the interior needs the kernel not negated.
            for back in range(1, -1, -1):
                first, end = int64(0), _list_vectors(block, walk, back)
                if end or not back:
                    aim_kernel(job, block, start, queries, back, greatest)
                limit = least * least * (1 - 1e-9) if back else greatest * greatest
                while first < end:
                    first, count = gather_run(job, block, first, end, back, limit)
                    pairs += queries * count
                    if queries == 1:
                        add_for_one(job, block, start, count)
                    else:
                        expand_rows(job, block, back, greatest, count)
                        add_for_many(job, block, start, queries, count)
            _close_block(job, block, walk, level, start, queries)
            if stop == nodes[node, STOP]:
                node, single = nodes[node, AFTER], -1
            else:
                single = stop
        elif is_leaf:
            single = start
        else:
            node += 1
    return pairs


@Kernel
def sum_moments(job: MomentJob, first: int, last: int) -> None:
    axes, size, stored = len(job.per_scale), len(job.out), job.summaries.moments.shape[1]
    queries, width, one = int64(BLOCK_CAPACITY), int64(LANES), int64(1)
    rows, leaves = job.run + SPARE_ROWS, len(job.tree.nodes) // 2 + 1
    block = Block(
        scratch(int64(TO_RADII + 1), axes),
        scratch(axes, queries),
        scratch(axes + 1, queries),
        scratch(one, queries),
        scratch(len(job.polynomial), queries),
        scratch(size, queries),
        np.empty((job.weights.size // LANES + len(job.tree.nodes), 2), np.uint32),
        scratch(int64(BATCH // LANES), width),
        scratch(axes + 2, rows),
        scratch(size, rows),
        scratch(axes + 1, queries // 2),
        scratch(axes + 1, (rows + 15) // 16 * 8),
        np.empty(rows, np.uint32),
        scratch(one, rows * LANES),
        scratch(min(len(job.polynomial), one), rows * LANES),
    )
    walk = _Walk(
        np.empty(job.levels * leaves, np.uint32),
        np.empty(job.levels + 1, np.uint32),
        scratch(job.levels, axes),
        scratch(job.levels, stored),
        scratch(one, job.levels),
        np.empty(4 * leaves, np.uint32),
        np.empty(2, np.uint32),
        Mover(scratch(stored, width), scratch(axes, width), scratch(stored, width)),
        np.empty(size, np.uint32),
    )
    for task in range(first, last):
        row_root = job.windows.row_roots[task]
        walk.pending[0], walk.marks[0], walk.marks[1] = row_root, 0, row_root >= 0
        job.pairs[task] = _walk_subtree(job, block, walk, job.windows.roots[task])
