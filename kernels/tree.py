"""Builds KD-trees: `split_rows` orders the rows and marks the cuts, and `link_nodes` adds nodes.

Ranges are cut at the mean of their widest axis. That needs no selection, keeps tied values
together, isolates outliers at once, and does not depend on the order of the rows. In a tree of
queries, a cut then moves past a few values, so that its nodes hold whole vectors.
"""

from typing import Any, NamedTuple

import numpy as np

from .compiling import inlined, int64, routine
from .lanes import (
    LANES,
    count_positive,
    if_above,
    keep_rolled,
    lane_numbers,
    larger,
    largest,
    load,
    smaller,
    smallest,
    splat,
    total,
)
from .launch import Kernel

START, STOP, AFTER, DEPTH = range(4)  # These are the columns of `Tree.nodes`.


class Tree(NamedTuple):
    """A KD-tree, whose nodes are in preorder and each hold the rows from START up to STOP.

    A node's subtree runs from itself up to its AFTER, so a leaf's AFTER is the next node. Rows in
    several groups have a tree each. Those follow one another, each from a node of depth 0.
    """

    columns: np.ndarray  # (axes, rows + padding), with the rows in tree order
    nodes: np.ndarray  # (nodes, 4)
    boxes: np.ndarray  # (nodes, 2 x axes): each axis in turn has its low and its high end.


class PartitionJob(NamedTuple):
    columns: np.ndarray  # The rows are reordered in place.
    order: np.ndarray  # This is reordered with them.
    cuts: np.ndarray  # Before each row, this holds the depth of the cut there, or 0 for none.
    bounds: np.ndarray  # Task i splits the rows from bounds[i] up to bounds[i + 1].
    metric: np.ndarray  # These factors make the axes' widths comparable.
    leaf_size: int
    leaf_diameter: float  # A range narrower than this is a leaf, however many rows it has.
    multiple: int  # Where it can, a cut leaves a multiple of this many rows before it.


class LinkJob(NamedTuple):
    tree: Tree  # Its nodes and boxes are filled in.
    cuts: np.ndarray  # This is the depth of the cut at each bound, which is 1 between two groups.
    bounds: np.ndarray  # Each leaf's rows begin here.


@routine
def extent(columns: Any, axis: int, start: int, stop: int) -> tuple[float, float, float]:
    """Returns the least, the greatest and the mean value of some rows along one axis."""
    origin = columns[axis, start]
    low, high, offsets = splat(origin), splat(origin), splat(0.0)
    for j in range(start, stop, LANES):
        keep_rolled()
        value = if_above(stop - j, lane_numbers(), load(columns, axis, j), origin)
        low, high, offsets = smaller(low, value), larger(high, value), offsets + (value - origin)
    return smallest(low), largest(high), origin + total(offsets) / (stop - start)


@routine
def _partition(job: Any, axis: int, cut: float, start: int, stop: int, strays: Any) -> int:
    """Moves the rows below `cut` to the front, and returns where the others begin.

    No branch depends on the data: the misplaced rows are first listed in `strays`, and then
    swapped.
    """
    key = job.columns[axis]
    middle = int64(start)
    for j in range(np.uint64(start), np.uint64(stop)):
        middle += key[j] < cut
    listed = np.uint64(0)
    for j in range(np.uint64(start), np.uint64(middle)):
        strays[listed] = j
        listed += np.uint64(key[j] >= cut)
    swaps = listed
    for j in range(np.uint64(middle), np.uint64(stop)):
        strays[listed] = j
        listed += np.uint64(key[j] < cut)
    for a in range(len(job.columns)):
        column = job.columns[a]
        for i in range(swaps):
            left, right = strays[i], strays[swaps + i]
            column[left], column[right] = column[right], column[left]
    for i in range(swaps):
        left, right = strays[i], strays[swaps + i]
        job.order[left], job.order[right] = job.order[right], job.order[left]
    return middle


@inlined
def _nudged(job: Any, axis: int, cut: float, width: float, start: int, stop: int) -> float:
    """Returns a nearby cut with a multiple of `job.multiple` rows below it, or else `cut`."""
    below = 0
    for j in range(start, stop, LANES):
        keep_rolled()
        room = cut - load(job.columns, axis, j)
        below += count_positive(if_above(stop - j, lane_numbers(), room, 0.0))
    wanted = max((below + job.multiple // 2) // job.multiple, 1) * job.multiple
    wanted -= job.multiple if wanted >= stop - start else 0
    # The cut steps from value to value. Going down is going up among the negated values.
    sign = 1.0 if wanted > below else -1.0
    moved = cut * sign
    for _ in range(abs(wanted - below) + (wanted > below)):
        nearest = splat(np.inf)
        for j in range(start, stop, LANES):
            keep_rolled()
            value = if_above(stop - j, lane_numbers(), load(job.columns, axis, j) * sign, np.inf)
            nearest = smaller(nearest, if_above(value, moved, value, np.inf))
        moved = smallest(nearest)
    is_close = abs(moved * sign - cut) * (stop - start) < 2 * job.multiple * width
    return moved * sign if is_close else cut


@routine
def _choose_cut(job: Any, start: int, stop: int) -> tuple[int, float, float]:
    """Returns the axis to cut (-1 if all rows are equal), the cut, and the squared diameter."""
    widest, axis, cut, diameter, least, most = 0.0, int64(-1), 0.0, 0.0, 0.0, 0.0
    for a in range(len(job.columns)):
        low, high, mean = extent(job.columns, a, start, stop)
        diameter += ((high - low) * job.metric[a]) ** 2
        # The margins keep rounding from deciding ties, which are common in gridded data.
        if (high - low) * job.metric[a] > widest * (1 + 1e-6):
            widest, axis, cut = (high - low) * job.metric[a], a, mean + 1e-6 * (high - low)
            least, most = low, high
            if not low < cut <= high:
                cut = high
    if (job.multiple > 1) & (axis >= 0):
        nudged = _nudged(job, axis, cut, most - least, start, stop)
        cut = nudged if nudged > least else cut
    return axis, cut, diameter


@Kernel
def split_rows(job: PartitionJob, first: int, last: int) -> None:
    cuts = job.cuts
    for task in range(first, last):
        start, end = job.bounds[task], job.bounds[task + 1]
        strays = np.empty(end - start + 1, np.uint32)
        stop = end
        while start < end:
            middle = start
            if stop - start > job.leaf_size:
                axis, cut, diameter = _choose_cut(job, start, stop)
                if not diameter < job.leaf_diameter**2:
                    middle = (start + stop) // 2
                    if axis >= 0:
                        middle = _partition(job, axis, cut, start, stop, strays)
            if middle > start:
                cuts[middle] = max(cuts[start], cuts[stop]) + 1
                stop = middle
            else:
                start, stop = stop, stop + 1
                while stop < end and cuts[stop] == 0:
                    stop += 1


@Kernel
def link_nodes(job: LinkJob, first: int, last: int) -> None:
    columns, nodes, boxes = job.tree
    # START and STOP count leaves on the way down, and become rows on the way up.
    root = begin = 0
    for end in range(1, len(job.bounds)):
        if job.cuts[end] == 1:
            nodes[root, START], nodes[root, STOP], nodes[root, DEPTH] = begin, end, 0
            root, begin = root + 2 * (end - begin) - 1, end
    for node in range(len(nodes)):
        start, stop, depth = nodes[node, START], nodes[node, STOP], nodes[node, DEPTH] + 1
        nodes[node, AFTER] = node + 2 * (stop - start) - 1
        if stop - start > 1:
            middle = start + 1
            while job.cuts[middle] != depth + 1:
                middle += 1
            left, right = node + 1, node + 2 * (middle - start)
            nodes[left, START], nodes[left, STOP], nodes[left, DEPTH] = start, middle, depth
            nodes[right, START], nodes[right, STOP], nodes[right, DEPTH] = middle, stop, depth
    for node in range(len(nodes) - 1, -1, -1):
        start, stop = job.bounds[nodes[node, START]], job.bounds[nodes[node, STOP]]
        nodes[node, START], nodes[node, STOP] = start, stop
        for a in range(len(columns)):
            if nodes[node, AFTER] == node + 1:
                low, high, _ = extent(columns, a, start, stop)
            else:
                left, right = node + 1, nodes[node + 1, AFTER]
                low = min(boxes[left, 2 * a], boxes[right, 2 * a])
                high = max(boxes[left, 2 * a + 1], boxes[right, 2 * a + 1])
            boxes[node, 2 * a], boxes[node, 2 * a + 1] = low, high
