"""Sums kernel-weighted moments of a sample about query points, by a walk down two trees.

For each query point x, and each monomial p up to some order, the moment is

    the sum over rows z of  weight x K(u)^power x p((z - x) / scale)

Here u is z - x in units of the window's radius, and K(u) is 1 - |u|^2, or 1 - |u| for a cone,
inside the unit ball. The entries of S and V in the local system S theta = V are such moments. For
the variance, each row may also be weighted by the square of a polynomial that belongs to the point.

Both the rows and the queries are in KD-trees. Each query node inherits from its parent the row
nodes that are still undecided, and the moments of those inside all its windows. So a large node is
shifted once for many queries (see `interior`), and a small block of queries scans only a thin rim
(see `scan`).

A leaf that lies mostly inside is also taken whole, and its rows are scanned only to take back those
that lie outside. Either way most pairs at the rim then count for nothing, and are skipped.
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
from .node_moments import NodeMoments, ShiftQueue, centre, collect, enqueue, flush
from .polynomials import Tables, shift_moments, shift_polynomial
from .scan import (
    CENTRE,
    GATHERED_TOGETHER,
    HIGH,
    LOW,
    SPARE_ROWS,
    TO_RADII,
    QueryBlock,
    add_for_many,
    add_for_one,
    aim_kernel,
    expand_rows,
    gather_run,
)
from .scratch import scratch
from .tree import AFTER, DEPTH, START, STOP, Tree, extent

BLOCK_CAPACITY = 128
_FEW_QUERIES = 8  # So few queries would not repay the shift of a leaf that is only mostly inside.
# Rows that are taken back leave their rounding behind. So their weight is limited to this many
# times the weight that is surely inside, where each row counts by its squared distance in radii.
_CREDIT = 64.0


class WindowTree(NamedTuple):
    """The query points in a tree, cut into tasks."""

    tree: Tree
    radii: np.ndarray  # (1, points + padding), in bandwidths
    roots: np.ndarray  # Each task does one subtree.
    row_roots: np.ndarray  # Each task reads the rows under this root, or none if it is -1.


class MomentJob(NamedTuple):
    """The rows, the windows, the moments to sum, and the limits that steer the walk."""

    tree: Tree
    weights: np.ndarray  # (1, rows + padding)
    node_moments: NodeMoments
    windows: WindowTree
    per_bandwidth: np.ndarray
    per_scale: np.ndarray  # The monomials are in (z - point) * per_scale.
    stretch: np.ndarray  # (per_bandwidth / per_scale)^2
    tables: Tables
    power: int
    cone: int  # This is 1 where K is 1 - |u|, and 0 where it is 1 - |u|^2.
    polynomial: np.ndarray  # (terms, points + padding), or no rows
    reach: float  # A shift longer than this, in scales times the radius, would lose digits.
    grain: float  # A block much wider than this, in radii, would scan too thick a rim.
    leaf_grain: float  # This is the grain of a leaf, whose points would otherwise go one by one.
    overhang: float  # A leaf may reach this far, in squared radii, and still be taken whole.
    block_size: int
    run: int  # So many rows are gathered at a time. It is at most LONGEST_RUN.
    levels: int  # No task goes deeper than this.
    out: np.ndarray  # (monomials, points + padding)
    pairs: np.ndarray  # Each task writes how many pairs of a row and a point it scanned.


class _Walk(NamedTuple):
    """The state of each level of the path down the query tree."""

    pending: np.ndarray  # The undecided nodes of level i are pending[marks[i] : marks[i + 1]].
    marks: np.ndarray
    centres: np.ndarray
    # These are the moments of the nodes taken whole, about each level's centre.
    interiors: np.ndarray
    credits: np.ndarray  # (1, levels): this much weight may still be taken back. See _CREDIT.
    # The first half holds the starts and stops of rows to add, and the second half those of rows to
    # take back.
    ranges: np.ndarray
    ends: np.ndarray  # Each half of `ranges` is filled up to here.
    queue: ShiftQueue
    shifted: np.ndarray


@routine
def _frame(job: Any, block: Any, start: int, stop: int) -> tuple[float, float, float, bool]:
    """Puts the bounding box of some queries in `block.frame`.

    Returns their least and greatest radius, the box's squared half-diagonal in bandwidths, and
    whether moments can safely be shifted from its centre to all of them.
    """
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
    """Returns the weight of the rows inside every window, each times its squared distance."""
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
    """Sorts the parent's undecided nodes into those outside, inside and still undecided.

    The nodes inside join this level's interior moments. For a block, which is not split further,
    the rows of the remaining nodes are listed in `walk.ranges` to be scanned.
    """
    (_, nodes, boxes), frame = job.tree, block.frame
    slots, moments, tables, _ = job.node_moments
    queue, axes = walk.queue, len(job.per_scale)
    least, greatest, size, overhang = shape
    inner, outer = least * least * (1 - 1e-9), greatest * greatest
    kept, filled, credit = walk.marks[level], int64(0), entry(walk.credits, 0, level - 1)
    half = len(walk.ranges) // 2
    walk.ends[0], walk.ends[1] = 0, half
    if walk.interiors[level - 1, 0] != 0:
        enqueue(queue, walk.interiors, level - 1, filled)
        for a in range(axes):
            keep_rolled()
            queue.offsets[a, 0] = (walk.centres[level - 1, a] - frame[CENTRE, a]) * job.per_scale[a]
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
                # This makes it the mean squared distance, if rows and queries are spread evenly.
                middle += (width + 4 * size) / 12
                start, stop = int64(entry(nodes, node, START)), int64(entry(nodes, node, STOP))
                is_mostly_inside = (slot >= 0) & (middle < inner) & (far < overhang * inner)
                if is_mostly_inside & (not is_inside) & (abs(weight) >= credit):
                    # With many axes few leaves lie wholly inside, so single rows must earn the
                    # credit.
                    credit += _CREDIT * _sure_weight(job, frame, start, stop, inner) / inner
                is_whole = (slot >= 0) & (is_inside | (is_mostly_inside & (abs(weight) < credit)))
                if is_whole:
                    credit += _CREDIT * weight * middle / inner if is_inside else -abs(weight)
                    enqueue(queue, moments, slot, filled)
                    for a in range(axes):
                        keep_rolled()
                        gap = centre(boxes, node, a) - entry(frame, CENTRE, a)
                        queue.offsets[a, filled] = gap * job.per_scale[a]
                    filled += 1
                    if filled == LANES:
                        flush(queue, tables.shifts, filled)
                        filled = 0
                if not (is_whole & is_inside):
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
        flush(queue, tables.shifts, filled)
    collect(queue, walk.interiors, level)
    walk.marks[level + 1], walk.credits[0, level] = kept, credit
    for a in range(axes):
        keep_rolled()
        walk.centres[level, a] = frame[CENTRE, a]


@routine
def _open_block(job: Any, block: Any, start: int, queries: int) -> None:
    """Clears a block's sums, and expresses its queries and their polynomials about its centre."""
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
    """Cuts the ranges of rows to add, or to take back, into vectors. Returns how many."""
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
    """Adds the interior, shifts the sums from the centre to each query, and writes them out."""
    for q in range(0, queries, LANES):
        if walk.interiors[level, 0] != 0:
            add_interior(job, block, walk.interiors[level], walk.queue.waiting, walk.shifted, q)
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
    """Sums the moments of the queries under `root`, and returns how many pairs were scanned.

    The loop leaves all other arrays to routines, which do not count references to them.
    """
    nodes = job.windows.tree.nodes
    # In a leaf that is too wide to be a block, `single` is the point whose turn it is.
    node, single, pairs = root, -1, 0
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
    axes, size, stored = len(job.per_scale), len(job.out), job.node_moments.moments.shape[1]
    queries, width, one = int64(BLOCK_CAPACITY), int64(LANES), int64(1)
    rows, leaves = job.run + SPARE_ROWS, len(job.tree.nodes) // 2 + 1
    block = QueryBlock(
        scratch(int64(TO_RADII + 1), axes),
        scratch(axes, queries),
        scratch(axes + 1, queries),
        scratch(one, queries),
        scratch(len(job.polynomial), queries),
        scratch(size, queries),
        np.empty((job.weights.size // LANES + len(job.tree.nodes), 2), np.uint32),
        scratch(int64(GATHERED_TOGETHER // LANES), width),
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
        ShiftQueue(scratch(stored, width), scratch(axes, width), scratch(stored, width)),
        np.empty(size, np.uint32),
    )
    for task in range(first, last):
        row_root = job.windows.row_roots[task]
        walk.pending[0], walk.marks[0], walk.marks[1] = row_root, 0, row_root >= 0
        job.pairs[task] = _walk_subtree(job, block, walk, job.windows.roots[task])
