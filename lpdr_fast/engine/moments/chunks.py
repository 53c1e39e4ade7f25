"""Cuts the query points into chunks, to bound the memory that their sums take."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...kernels.tree import AFTER, DEPTH, START, STOP, Tree
from .groups import Groups, sort_by_group
from .trees import build_tree, padded, partition
from .view import Points


class Chunk(NamedTuple):
    """Some query points, sorted by group, and in tree order if they have a tree."""

    places: np.ndarray  # (axes, points + padding)
    groups: Groups
    tree: Tree | None
    positions: np.ndarray | slice  # These are its points' positions among all the points.


def _by_group(points: Points) -> tuple[np.ndarray | slice, Groups]:
    if points.groups is None:
        return slice(None), Groups.whole(len(points))
    return sort_by_group(points.groups)


def plain_chunks(points: Points, most: int) -> Iterator[Chunk]:
    """Yields chunks of at most `most` points, for sums that need no tree."""
    order, groups = _by_group(points)
    for start in range(0, len(points), most):
        part = slice(start, min(start + most, len(points)))
        positions = part if isinstance(order, slice) else order[part]
        part_groups = groups if most >= len(points) else groups.between(part.start, part.stop)
        yield Chunk(padded(points.places[:, positions]), part_groups, None, positions)


def tree_chunks(
    points: Points, most: int, metric: np.ndarray, leaf_size: int, workers: int
) -> Iterator[Chunk]:
    """Yields chunks with trees. Each is some nearby points of a group, or several whole groups."""
    by_group, groups = _by_group(points)
    places = points.places[:, by_group]
    tree, order = build_tree(places, metric, leaf_size, workers, offsets=groups.offsets)
    order = order.astype(np.intp) if isinstance(by_group, slice) else by_group[order]
    if len(points) <= most:
        yield Chunk(tree.columns, groups, tree, order)
        return
    roots = partition(tree, most)
    # Whole groups share a chunk if they begin in the same stretch of `most` points.
    is_group = tree.nodes[roots, DEPTH] == 0
    stretch = tree.nodes[roots, START] // most
    joins_last = is_group[1:] & is_group[:-1] & (stretch[1:] == stretch[:-1])
    for run in np.split(roots, (~joins_last).nonzero()[0] + 1):
        (start, _, _, depth), last = tree.nodes[run[0]], tree.nodes[run[-1]]
        nodes = slice(run[0], last[AFTER])
        part = Tree(
            padded(tree.columns[:, start : last[STOP]]),
            tree.nodes[nodes] - np.array([start, start, run[0], depth], dtype=np.uint32),
            tree.boxes[nodes],
        )
        part_groups = groups.between(int(start), int(last[STOP]))
        yield Chunk(part.columns, part_groups, part, order[start : last[STOP]])
