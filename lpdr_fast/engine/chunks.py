"""Cuts the points into chunks, few enough to bound the memory that their sums take."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..kernels.tree import AFTER, DEPTH, START, STOP, Tree
from .groups import Groups, sort_by_group
from .trees import build_tree, padded, partition
from .view import Points


class Chunk(NamedTuple):
    places: np.ndarray  # (axes, points + padding)
    groups: Groups
    tree: Tree | None
    positions: np.ndarray | slice  # of its points, among all


def _by_group(points: Points) -> tuple[np.ndarray | slice, Groups]:
    if points.groups is None:
        return slice(None), Groups.whole(len(points))
    return sort_by_group(points.groups)


def plain_chunks(points: Points, most: int) -> Iterator[Chunk]:
    """For sums that need no tree."""
    order, groups = _by_group(points)
    for start in range(0, len(points), most):
        part = slice(start, min(start + most, len(points)))
        positions = part if isinstance(order, slice) else order[part]
        own = groups if most >= len(points) else groups.between(part.start, part.stop)
        yield Chunk(padded(points.places[:, positions]), own, None, positions)


def tree_chunks(
    points: Points, most: int, metric: np.ndarray, leaf_size: int, workers: int
) -> Iterator[Chunk]:
    """Each is the nearby points of one group, or the whole of several groups."""
    by_group, groups = _by_group(points)
    places = points.places[:, by_group]
    tree, order = build_tree(places, metric, leaf_size, workers, offsets=groups.offsets)
    order = order.astype(np.intp) if isinstance(by_group, slice) else by_group[order]
    if len(points) <= most:
        yield Chunk(tree.columns, groups, tree, order)
        return
    roots = partition(tree, most)
    is_whole, stretch = tree.nodes[roots, DEPTH] == 0, tree.nodes[roots, START] // most
    joins_last = is_whole[1:] & is_whole[:-1] & (stretch[1:] == stretch[:-1])
    for run in np.split(roots, (~joins_last).nonzero()[0] + 1):
        (start, _, _, depth), last = tree.nodes[run[0]], tree.nodes[run[-1]]
        nodes = slice(run[0], last[AFTER])
        part = Tree(
            padded(tree.columns[:, start : last[STOP]]),
            tree.nodes[nodes] - np.array([start, start, run[0], depth], dtype=np.uint32),
            tree.boxes[nodes],
        )
        own = groups.between(int(start), int(last[STOP]))
        yield Chunk(part.columns, own, part, order[start : last[STOP]])
