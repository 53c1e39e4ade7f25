"""Builds KD-trees and cuts them into subtrees."""

import numpy as np

from ...kernels.lanes import LANES
from ...kernels.tree import (
    AFTER,
    DEPTH,
    START,
    STOP,
    LinkJob,
    PartitionJob,
    Tree,
    link_nodes,
    split_rows,
)

PADDING = 8  # Vector loads may run this far past the last row.
_PARALLEL_ROWS = 60_000
_LARGEST_UNSORTED_LEAF = 48  # A larger leaf holds queries, and is sorted into compact vectors.


def padded(matrix: np.ndarray, fill: float = 0.0) -> np.ndarray:
    """Returns a copy with a whole number of vectors in each row, and at least one to spare."""
    rows, count = matrix.shape
    copy = np.empty((rows, padded_width(count)))
    copy[:, :count], copy[:, count:] = matrix, fill
    return copy


def padded_width(count: int) -> int:
    return count + PADDING + -count % PADDING


def build_tree(
    columns: np.ndarray,
    metric: np.ndarray,
    leaf_size: int,
    workers: int,
    leaf_diameter: float = 0.0,
    offsets: np.ndarray | None = None,
) -> tuple[Tree, np.ndarray]:
    """Returns the tree of an (axes, rows) matrix, and the original position of each of its rows.

    `metric` multiplies the axes' widths when they are compared. A node becomes a leaf once it has
    at most `leaf_size` rows, or is narrower than `leaf_diameter`. With the `offsets` of groups,
    each group has a tree of its own.
    """
    axes, count = columns.shape
    columns, order = padded(columns), np.arange(count, dtype=np.uint32)
    cuts = np.zeros(count + 1, dtype=np.uint16)
    bounds = np.array([0, count]) if offsets is None else offsets
    cuts[bounds] = 1
    trees = len(bounds) - 1
    # Queries are scanned a vector at a time. Full vectors waste no lanes, and compact ones have
    # more rows to skip in common.
    for_blocks = axes > 1 and not leaf_diameter and min(count, leaf_size) > _LARGEST_UNSORTED_LEAF
    # This is not LANES, so that every machine builds the same nodes.
    multiple = PADDING if for_blocks else 1
    # The first cuts make the tasks that later ones share out. The tree is the same either way.
    stages = [3 * count // 4, count // 32] if count > _PARALLEL_ROWS else []
    for size in [*stages, leaf_size] if count > leaf_size else []:
        job = PartitionJob(
            columns, order, cuts, bounds, metric, max(size, leaf_size), leaf_diameter, multiple
        )
        split_rows(job, len(bounds) - 1, workers)
        bounds = (cuts > 0).nonzero()[0]
    if for_blocks:
        job = PartitionJob(columns, order, cuts.copy(), bounds, metric, LANES, leaf_diameter, LANES)
        split_rows(job, len(bounds) - 1, workers if stages else 1)
    size = 2 * (len(bounds) - 1) - trees
    tree = Tree(columns, np.empty((size, 4), dtype=np.uint32), np.empty((size, 2 * axes)))
    link_nodes(LinkJob(tree, cuts[bounds], bounds))
    return tree, order


def tree_roots(tree: Tree) -> np.ndarray:
    """Returns the root of each group's tree."""
    if tree.nodes[0, AFTER] == len(tree.nodes):
        return np.zeros(1, dtype=np.int64)
    return (tree.nodes[:, DEPTH] == 0).nonzero()[0]


def row_counts(tree: Tree) -> np.ndarray:
    return tree.nodes[:, STOP] - tree.nodes[:, START]


def is_leaf(tree: Tree) -> np.ndarray:
    return tree.nodes[:, AFTER] == np.arange(1, len(tree.nodes) + 1)


def topmost(tree: Tree, accepted: np.ndarray) -> np.ndarray:
    """Returns the accepted nodes that have no accepted ancestor, in order."""
    nodes = accepted.nonzero()[0]
    covered = np.maximum.accumulate(tree.nodes[nodes, AFTER])
    return nodes[np.concatenate(([True], nodes[1:] >= covered[:-1]))]


def partition(tree: Tree, most_rows: int) -> np.ndarray:
    """Returns the roots of the largest subtrees of at most `most_rows` rows, or of leaves."""
    if tree.nodes[-1, STOP] <= most_rows:
        return tree_roots(tree)
    return topmost(tree, (row_counts(tree) <= most_rows) | is_leaf(tree))


def row_starts(tree: Tree) -> np.ndarray:
    return tree.nodes[:, START].astype(np.intp)
