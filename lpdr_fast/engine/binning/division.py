"""Merges rows, or fine cells, into coarser cells along the nodes of a KD-tree."""

from functools import cached_property

import numpy as np

from ...data.people import PeopleByPlace
from ...kernels.tree import DEPTH, START, STOP
from ..moments.trees import build_tree, is_leaf, topmost, tree_roots


class CellTree:
    """A KD-tree over some items, from which cells of any coarseness can be cut.

    A cell is a run of the items in `order`. With `offsets`, each group has a tree and cells of its
    own.
    """

    def __init__(
        self,
        places: np.ndarray,
        sizes: np.ndarray,
        holders: PeopleByPlace,
        leaf_size: int,
        offsets: np.ndarray | None = None,
    ) -> None:
        """Builds the tree from each item's place, its absolute weight, and the people behind it."""
        self.tree, self.order = build_tree(
            places, np.ones(len(places)), leaf_size, 1, 1e-9, offsets
        )
        self._sizes = np.append(0, sizes.take(self.order).cumsum())
        ranks = np.empty(len(sizes), dtype=np.intp)
        ranks[self.order] = np.arange(len(sizes))
        self._holders = holders.moved(ranks, len(sizes))
        self.widths = self.tree.boxes[:, 1::2] - self.tree.boxes[:, ::2]
        self.is_leaf = is_leaf(self.tree)

    @property
    def leaves(self) -> int:
        return int(np.count_nonzero(self.is_leaf))

    @property
    def centres(self) -> np.ndarray:
        return ((self.tree.boxes[:, 1::2] + self.tree.boxes[:, ::2]) / 2).T.copy()

    @cached_property
    def _bulk(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns each node's bulk, its group, and a table of each group's bulks in falling order.

        Bulk is weight times volume. Cells of equal bulk resolve both peaks and tails.
        """
        nodes, roots = self.tree.nodes, tree_roots(self.tree)
        volume = np.einsum("na,na->n", self.widths, self.widths) ** (self.widths.shape[1] / 2)
        sizes = self._sizes[nodes[:, STOP]] - self._sizes[nodes[:, START]]
        bulk, counts = np.where(self.is_leaf, 0, sizes * volume), np.diff(roots, append=len(nodes))
        groups, table = np.arange(len(roots)).repeat(counts), np.zeros((len(roots), counts.max()))
        table[groups, np.arange(len(nodes)) - roots[groups]] = bulk
        return bulk, groups, np.sort(table)[:, ::-1]

    def about(self, count: int) -> np.ndarray:
        """Returns where each cell starts in `order`, for about `count` cells in each group."""
        bulk, groups, ranked = self._bulk
        limits = ranked[:, min(count, ranked.shape[1]) - 1] * (1 + 1e-6)
        return self.starts(bulk <= limits[groups])

    def starts(self, accepted: np.ndarray) -> np.ndarray:
        """Returns where each of the largest `accepted` nodes starts in `order`.

        A node with too few people for privacy joins its nearer neighbour in the tree.
        """
        nodes = topmost(self.tree, accepted | self.is_leaf)
        starts = self.tree.nodes[nodes, START].astype(np.intp)
        # The depth of the cut before a node is the least among the nodes that start there.
        depths = np.minimum.reduceat(self.tree.nodes[:, DEPTH], np.append(0, nodes[:-1] + 1))
        while len(starts) > 1 and (small := ~self._holders.are_enough(starts)).any():
            joins_later = np.append(depths[1:], 0) > depths
            joins_later[0] = True
            dropped = (small & ~joins_later) | np.append(False, (small & joins_later)[:-1])
            starts, depths = starts[~dropped], depths[~dropped]
        return starts
