"""Sums the moments of whole tree nodes, each about its own centre so that nothing cancels."""

from typing import Any, NamedTuple

import numpy as np

from .compiling import int64, routine
from .lanes import LANES, entry, if_above, keep_rolled, lane_numbers, load, splat, store, total
from .launch import Kernel
from .polynomials import Tables, fill_monomials, shift_moments
from .scratch import scratch
from .tree import AFTER, START, STOP, Tree


class NodeMoments(NamedTuple):
    """The stored moments of a tree's nodes, with the tables of their monomials."""

    slots: np.ndarray  # Each node has a row of `moments`, or -1 if scanning it is cheaper.
    moments: np.ndarray  # (stored nodes, monomials)
    tables: Tables
    above: np.ndarray  # above[k, a] is the index of monomial k times axis a.


class NodeMomentJob(NamedTuple):
    tree: Tree
    weights: np.ndarray  # (1, rows + padding)
    per_scale: np.ndarray  # The monomials are in (z - centre) * per_scale.
    node_moments: NodeMoments  # Its moments are filled in.
    roots: np.ndarray  # Each task does a subtree, down to the nodes that are `done`.
    done: np.ndarray


class ShiftQueue(NamedTuple):
    """Sets of moments that wait, one to a lane, to be shifted to a common centre and summed."""

    waiting: np.ndarray
    offsets: np.ndarray
    sums: np.ndarray


@routine
def flush(queue: Any, shifts: Any, filled: int) -> None:
    """Shifts the first `filled` lanes by their offsets, and adds them to the queue's sums."""
    shift_moments(queue.waiting, queue.offsets, shifts, int64(0))
    for k in range(len(queue.sums)):
        keep_rolled()
        moved = if_above(filled, lane_numbers(), load(queue.waiting, k, 0), 0.0)
        store(queue.sums, k, 0, load(queue.sums, k, 0) + moved)


@routine
def enqueue(queue: Any, moments: Any, slot: int, lane: int) -> None:
    """Copies row `slot` of `moments` into a lane of the queue. The caller sets its offsets."""
    for k in range(len(queue.waiting)):
        keep_rolled()
        queue.waiting[k, np.uint64(lane)] = entry(moments, slot, k)


@routine
def collect(queue: Any, moments: Any, slot: int) -> None:
    """Writes the total of the queue's sums to row `slot` of `moments`, and clears them."""
    for k in range(len(queue.sums)):
        keep_rolled()
        moments[slot, k] = total(load(queue.sums, k, 0))
        store(queue.sums, k, 0, splat(0.0))


@routine
def centre(boxes: Any, node: int, axis: int) -> float:
    return 0.5 * (entry(boxes, node, 2 * axis) + entry(boxes, node, 2 * axis + 1))


@routine
def _add_rows(job: Any, queue: Any, node: int, start: int, stop: int) -> None:
    """Adds the moments of some rows, about a node's centre, to the queue's sums."""
    for j in range(start, stop, LANES):
        for a in range(len(job.per_scale)):
            keep_rolled()
            gap = load(job.tree.columns, a, j) - centre(job.tree.boxes, node, a)
            offset = if_above(stop - j, lane_numbers(), gap * job.per_scale[a], 0.0)
            store(queue.offsets, a, 0, offset)
        store(queue.waiting, 0, 0, if_above(stop - j, lane_numbers(), load(job.weights, 0, j), 0.0))
        fill_monomials(queue.waiting, queue.offsets, job.node_moments.tables.factors, int64(LANES))
        for k in range(len(queue.sums)):
            keep_rolled()
            store(queue.sums, k, 0, load(queue.sums, k, 0) + load(queue.waiting, k, 0))


@routine
def _summarise(job: Any, queue: Any, node: int) -> None:
    """Stores a node's moments, from its children's where they are stored, and else from rows."""
    _, nodes, boxes = job.tree
    slots, moments, tables, _ = job.node_moments
    start, stop, filled = nodes[node, START], nodes[node, STOP], int64(0)
    left, right = node + 1, nodes[min(node + 1, len(nodes) - 1), AFTER]
    if nodes[node, AFTER] > left:
        for child in left, int64(right):
            if slots[child] >= 0:
                enqueue(queue, moments, int64(slots[child]), filled)
                for a in range(len(job.per_scale)):
                    keep_rolled()
                    gap = centre(boxes, child, a) - centre(boxes, node, a)
                    queue.offsets[a, filled] = gap * job.per_scale[a]
                filled += 1
        start = nodes[left, STOP] if slots[left] >= 0 else start
        stop = nodes[left, STOP] if slots[right] >= 0 else stop
    if filled:
        flush(queue, tables.shifts, filled)
    _add_rows(job, queue, node, start, stop)
    collect(queue, moments, int64(slots[node]))


@Kernel
def summarise_nodes(job: NodeMomentJob, first: int, last: int) -> None:
    size, axes = job.node_moments.moments.shape[1], len(job.per_scale)
    width = int64(LANES)
    queue = ShiftQueue(scratch(size, width), scratch(axes, width), scratch(size, width))
    for task in range(first, last):
        root = job.roots[task]
        for node in range(job.tree.nodes[root, AFTER] - 1, root - 1, -1):
            if job.node_moments.slots[node] >= 0 and not job.done[node]:
                _summarise(job, queue, node)
                job.done[node] = True
