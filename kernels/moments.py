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
from .lanes import LANES, entry, load, splat, store
from .launch import Kernel
from .node_moments import Mover, Summaries, centre, collect, enqueue, flush
from .polynomials import Tables, shift_moments, shift_polynomial
from .products import GROUP
from .scan import CENTRE, HIGH, LOW, Block, scan_ranges
from .scratch import scratch
from .tree import AFTER, DEPTH, START, STOP, Tree, extent

BLOCK_CAPACITY = 128
_RIM = 1 - 1e-14  # a row exactly on the rim stays outside, whichever way it rounds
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
    per_unit: np.ndarray  # monomials are in (z - point) x per_unit
    stretch: np.ndarray  # (per_bandwidth / per_unit)^2
    tables: Tables
    power: int
    cone: int  # 1 where K is 1 - |u|, 0 where it is 1 - |u|^2
    polynomial: np.ndarray  # (terms, points + padding); no rows where there is none
    reach: float  # how far, in units, a shift may go before it loses digits
    grain: float  # a block much wider than this, in bandwidths, scans too thick a rim
    overhang: float  # how far, in radii squared, a leaf may reach and still be taken whole
    block_size: int
    run: int  # rows gathered at a time: at most MOST_PICKED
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
def _frame(job: Any, frame: Any, start: int, stop: int) -> tuple[float, float, float, bool]:
    """Box some queries: their least and greatest radius, squared half-diagonal, and if in reach."""
    least, greatest, _ = extent(job.windows.radii, int64(0), start, stop)
    size, in_reach = 0.0, True
    for a in range(len(job.per_unit)):
        low, high, _ = extent(job.windows.tree.columns, a, start, stop)
        half = 0.5 * (high - low)
        frame[LOW, a], frame[HIGH, a], frame[CENTRE, a] = low, high, 0.5 * (low + high)
        size += (half * job.per_bandwidth[a]) ** 2
        in_reach &= half * job.per_unit[a] <= job.reach * least
    return least, greatest, size, in_reach


@routine
def _sift(job: Any, walk: Any, frame: Any, level: int, shape: Any, is_block: bool) -> None:
    """Sort the parent's undecided nodes into outside, inside and still undecided."""
    _, nodes, boxes = job.tree
    slots, moments, tables, _ = job.summaries
    mover, axes, (least, greatest, size, overhang) = walk.mover, len(job.per_unit), shape
    inner, outer = least * least * (1 - 1e-9), greatest * greatest
    kept, filled, credit = walk.marks[level], int64(0), entry(walk.credits, 0, level - 1)
    half = len(walk.ranges) // 2
    walk.ends[0], walk.ends[1] = 0, half
    if walk.interiors[level - 1, 0] != 0:
        enqueue(mover, walk.interiors, level - 1, filled)
        for a in range(axes):
            mover.offsets[a, 0] = (walk.centres[level - 1, a] - frame[CENTRE, a]) * job.per_unit[a]
        filled += 1
    for i in range(walk.marks[level - 1], walk.marks[level]):
        node = int64(walk.pending[i])
        end = entry(nodes, node, AFTER)
        while node < end:
            near = far = width = 0.0
            for a in range(axes):
                low, high = entry(boxes, node, 2 * a), entry(boxes, node, 2 * a + 1)
                below, beyond = entry(frame, LOW, a), entry(frame, HIGH, a)
                scale = job.per_bandwidth[a]
                near += (max(max(below - high, low - beyond), 0.0) * scale) ** 2
                far += (max(beyond - low, high - below) * scale) ** 2
                width += ((high - low) * scale) ** 2
            after = entry(nodes, node, AFTER)
            is_inside, slot = far < inner, int64(slots[node])
            if near >= outer:
                pass
            elif (far >= inner) & (after > node + 1) & (is_block | (width > 4 * size)):
                after = node + 1
            elif is_block | (is_inside & (slot >= 0)):
                weight = entry(moments, slot, 0) if slot >= 0 else np.inf
                middle = 0.25 * (near + far) + 0.5 * np.sqrt(near * far)  # a squared distance
                is_mostly_inside = (middle < inner) & (far < overhang * inner)
                is_whole = (slot >= 0) & (is_inside | (is_mostly_inside & (abs(weight) < credit)))
                if is_whole:
                    credit += _CREDIT * weight * middle / inner if is_inside else -abs(weight)
                    enqueue(mover, moments, slot, filled)
                    for a in range(axes):
                        gap = centre(boxes, node, a) - entry(frame, CENTRE, a)
                        mover.offsets[a, filled] = gap * job.per_unit[a]
                    filled += 1
                    if filled == LANES:
                        flush(mover, tables.shifts, filled)
                        filled = 0
                if not is_whole & is_inside:
                    side, start = int64(is_whole), entry(nodes, node, START)
                    at = int64(walk.ends[side])
                    if at == side * half or walk.ranges[at - 1] != start:
                        walk.ranges[at] = start
                        at += 2
                    walk.ranges[at - 1], walk.ends[side] = entry(nodes, node, STOP), at
            else:
                walk.pending[kept] = node
                kept += 1
            node = after
    if filled:
        flush(mover, tables.shifts, filled)
    collect(mover, walk.interiors, level)
    walk.marks[level + 1], walk.credits[0, level] = kept, credit
    for a in range(axes):
        walk.centres[level, a] = frame[CENTRE, a]


@routine
def _open_block(job: Any, block: Any, start: int, queries: int) -> None:
    axes = len(job.per_unit)
    for q in range(0, queries, LANES):
        radius = load(job.windows.radii, 0, start + q)
        constant = radius * radius * _RIM
        for a in range(axes):
            point = load(job.windows.tree.columns, a, start + q)
            offset = (block.frame[CENTRE, a] - point) * job.per_unit[a]
            store(block.query_offsets, a, q, offset)
            store(block.kernel, a, q, offset * (-2 * job.stretch[a]))
            constant -= offset * offset * job.stretch[a]
        store(block.kernel, axes, q, constant)
        for k in range(len(block.sums)):
            store(block.sums, k, q, splat(0.0))
        if len(block.polynomial):
            for k in range(len(block.polynomial)):
                store(block.polynomial, k, q, load(job.polynomial, k, start + q))
            shift_polynomial(block.polynomial, block.query_offsets, job.tables.shifts, q)


@inlined
def _close_block(job: Any, block: Any, walk: Any, level: int, start: int, queries: int) -> None:
    for q in range(0, queries, LANES):
        if walk.interiors[level, 0] != 0:
            add_interior(job, block, walk.interiors[level], walk.mover.waiting, walk.shifted, q)
        shift_moments(block.sums, block.query_offsets, job.tables.shifts, q)
        radius = load(job.windows.radii, 0, start + q)
        step, factor = 1.0 / (radius if job.cone else radius * radius), splat(1.0)
        for _ in range(job.power):
            factor *= step
        for k in range(len(block.sums)):
            store(block.sums, k, q, load(block.sums, k, q) * factor)
    for k in range(len(block.sums)):
        for q in range(queries):
            job.out[k, np.uint64(start + q)] = entry(block.sums, k, q)


@inlined
def _walk_subtree(job: Any, block: Any, walk: Any, root: int) -> int:
    nodes = job.windows.tree.nodes
    node, single, pairs = root, -1, 0  # single >= 0: a loose leaf, taken one point at a time
    while node < nodes[root, AFTER]:
        level = nodes[node, DEPTH] - nodes[root, DEPTH] + 1
        start, stop = int64(nodes[node, START]), int64(nodes[node, STOP])
        if single >= 0:
            level, start, stop = level + 1, single, single + 1
        least, greatest, size, in_reach = _frame(job, block.frame, start, stop)
        is_leaf = nodes[node, AFTER] == node + 1
        grain = job.grain * least * (2 if is_leaf else 1)
        is_block = (
            in_reach and size <= grain * grain and (is_leaf or stop - start <= job.block_size)
        )
        queries = stop - start
        overhang = job.overhang if queries > 2 * GROUP else 0.0  # a few would not repay the shift
        _sift(job, walk, block.frame, level, (least, greatest, size, overhang), is_block)
        if is_block:
            _open_block(job, block, start, queries)
            half = len(walk.ranges) // 2
            takes_back = int64(walk.ends[1] > half)
            for side in range(1 + takes_back):
                ranges = walk.ranges[side * half : walk.ends[side]]
                limit = least * least * (1 - 1e-9) if side else greatest * greatest
                pairs += queries * scan_ranges(job, block, ranges, start, queries, side, limit)
                for a in range(takes_back * len(block.kernel)):  # negated, and then restored
                    for q in range(0, queries, LANES):
                        store(block.kernel, a, q, 0.0 - load(block.kernel, a, q))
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
    axes, size, stored = len(job.per_unit), len(job.out), job.summaries.moments.shape[1]
    queries, rows, width = int64(BLOCK_CAPACITY), job.run + 5 * 8, int64(LANES)
    group, leaves = int64(GROUP), len(job.tree.nodes) // 2 + 1
    block = Block(
        scratch(int64(CENTRE + 1), axes),
        scratch(axes, queries),
        scratch(axes + 1, queries),
        scratch(len(job.polynomial), queries),
        scratch(size, queries),
        scratch(axes + 2, rows),
        scratch(size, rows),
        scratch(group, rows),
    )
    walk = _Walk(
        np.empty(job.levels * leaves, np.uint32),
        np.empty(job.levels + 1, np.uint32),
        scratch(job.levels, axes),
        scratch(job.levels, stored),
        scratch(int64(1), job.levels),
        np.empty(4 * leaves, np.uint32),
        np.empty(2, np.uint32),
        Mover(scratch(stored, width), scratch(axes, width), scratch(stored, width)),
        np.empty(size, np.uint32),
    )
    for task in range(first, last):
        row_root = job.windows.row_roots[task]
        walk.pending[0], walk.marks[0], walk.marks[1] = row_root, 0, row_root >= 0
        job.pairs[task] = _walk_subtree(job, block, walk, job.windows.roots[task])
