"""Moments of whole tree nodes, each about its own centre so that nothing cancels."""

from typing import Any, NamedTuple

import numpy as np

from .compiling import int64, routine
from .lanes import LANES, entry, if_above, keep_rolled, lane_numbers, load, splat, store, total
from .launch import Kernel
from .polynomials import Tables, fill_monomials, shift_moments
from .scratch import scratch
from .tree import AFTER, START, STOP, Tree


class Summaries(NamedTuple):
    slots: np.ndarray  # each node's row of `moments`, or -1 where scanning it is cheaper
    moments: np.ndarray
    tables: Tables
    above: np.ndarray  # above[k, a]: the monomial k times axis a


class SummaryJob(NamedTuple):
    tree: Tree
    weights: np.ndarray  # (1, rows + padding)
    per_scale: np.ndarray  # monomials are in (z - centre) x per_unit
    summaries: Summaries  # moments are filled in
    roots: np.ndarray  # each task does a subtree, down to the nodes already done
    done: np.ndarray


class Mover(NamedTuple):
    """Moments that wait, one to a lane, to be moved to a common centre and summed."""

    waiting: np.ndarray
    offsets: np.ndarray
    sums: np.ndarray


@routine
def flush(mover: Any, shifts: Any, filled: int) -> None:
    shift_moments(mover.waiting, mover.offsets, shifts, int64(0))
    for k in range(len(mover.sums)):
        keep_rolled()
        moved = if_above(filled, lane_numbers(), load(mover.waiting, k, 0), 0.0)
        store(mover.sums, k, 0, load(mover.sums, k, 0) + moved)


@routine
def enqueue(mover: Any, moments: Any, slot: int, lane: int) -> None:
    for k in range(len(mover.waiting)):
        keep_rolled()
        mover.waiting[k, np.uint64(lane)] = entry(moments, slot, k)


@routine
def collect(mover: Any, moments: Any, slot: int) -> None:
    for k in range(len(mover.sums)):
        keep_rolled()
        moments[slot, k] = total(load(mover.sums, k, 0))
        store(mover.sums, k, 0, splat(0.0))


@routine
def centre(boxes: Any, node: int, axis: int) -> float:
    return 0.5 * (entry(boxes, node, 2 * axis) + entry(boxes, node, 2 * axis + 1))


@routine
def _add_rows(job: Any, mover: Any, node: int, start: int, stop: int) -> None:
    for j in range(start, stop, LANES):
        for a in range(len(job.per_scale)):
            keep_rolled()
            gap = load(job.tree.columns, a, j) - centre(job.tree.boxes, node, a)
            offset = if_above(stop - j, lane_numbers(), gap * job.per_scale[a], 0.0)
            store(mover.offsets, a, 0, offset)
        store(mover.waiting, 0, 0, if_above(stop - j, lane_numbers(), load(job.weights, 0, j), 0.0))
        fill_monomials(mover.waiting, mover.offsets, job.summaries.tables.factors, int64(LANES))
        for k in range(len(mover.sums)):
            keep_rolled()
            store(mover.sums, k, 0, load(mover.sums, k, 0) + load(mover.waiting, k, 0))


@routine
def _summarise(job: Any, mover: Any, node: int) -> None:
    _, nodes, boxes = job.tree
    slots, moments, tables, _ = job.summaries
    start, stop, filled = nodes[node, START], nodes[node, STOP], int64(0)
    left, right = node + 1, nodes[min(node + 1, len(nodes) - 1), AFTER]
    if nodes[node, AFTER] > left:
        for child in left, int64(right):
            if slots[child] >= 0:
                enqueue(mover, moments, int64(slots[child]), filled)
                for a in range(len(job.per_scale)):
                    keep_rolled()
                    gap = centre(boxes, child, a) - centre(boxes, node, a)
                    mover.offsets[a, filled] = gap * job.per_scale[a]
                filled += 1
        start = nodes[left, STOP] if slots[left] >= 0 else start
        stop = nodes[left, STOP] if slots[right] >= 0 else stop
    if filled:
        flush(mover, tables.shifts, filled)
    _add_rows(job, mover, node, start, stop)
    collect(mover, moments, int64(slots[node]))


@Kernel
def summarise_nodes(job: SummaryJob, first: int, last: int) -> None:
    size, axes = job.summaries.moments.shape[1], len(job.per_scale)
    width = int64(LANES)
    mover = Mover(scratch(size, width), scratch(axes, width), scratch(size, width))
    for task in range(first, last):
        root = job.roots[task]
        for node in range(job.tree.nodes[root, AFTER] - 1, root - 1, -1):
            if job.summaries.slots[node] >= 0 and not job.done[node]:
                _summarise(job, mover, node)
                job.done[node] = True
