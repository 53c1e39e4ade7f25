"""Cells: both samples' rows, summed over small regions. They stand in for the rows."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..kernels.binning import (
    COUNT,
    SIZE,
    SIZE_TILTED,
    SIZE_TILTED_TWICE,
    SQUARE,
    SQUARE_TILTED,
    TILTED,
    TOTALS,
    WEIGHT,
)
from ..kernels.tree import DEPTH, START, STOP, Tree
from .requests import Sums
from .sums import WeightedTree
from .trees import build_tree, is_leaf, padded, topmost
from .view import Points

__all__ = [
    "COUNT",
    "SIZE",
    "SIZE_TILTED",
    "SIZE_TILTED_TWICE",
    "SQUARE",
    "TILTED",
    "TOTALS",
    "WEIGHT",
]

_LEAF_SIZE = 24
_BY_POWERS = {(0, 0): COUNT, (1, 1): TILTED, (2, 1): SQUARE_TILTED, (2, 2): SQUARE}


@dataclass(frozen=True, eq=False)
class Cells:
    """Weights add up to each sample's effective rows; a tilt is the chance of the other sample."""

    sums: np.ndarray  # (2 samples, TOTALS + 2 x axes, cells), as in kernels.binning
    _trees: dict[Any, WeightedTree] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return self.sums.shape[2]

    def __reduce__(self) -> tuple[Any, ...]:
        return Cells, (self.sums,)

    @property
    def axes(self) -> int:
        return (self.sums.shape[1] - TOTALS) // 2

    def _moments(self, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        means, squares = np.split(sums[TOTALS:] / sums[SIZE], 2)
        return means, np.maximum(squares - means**2, 0)

    @cached_property
    def _pooled(self) -> np.ndarray:
        return self.sums[0] + self.sums[1]

    @cached_property
    def places(self) -> np.ndarray:
        return self._pooled[TOTALS : TOTALS + self.axes] / self._pooled[SIZE]

    @property
    def blur(self) -> float:
        """The mean squared distance of a row from its cell's place."""
        return float(np.average(self._moments(self._pooled)[1].sum(0), weights=self._pooled[SIZE]))

    @cached_property
    def chance(self) -> np.ndarray:
        """That a row in each cell is the numerator's, by the start."""
        x, y = self.sums
        chance = (y[SIZE_TILTED] + x[SIZE] - x[SIZE_TILTED]) / self._pooled[SIZE]
        return chance.clip(1e-15, 1 - 1e-15)

    @property
    def odds(self) -> np.ndarray:
        return self.chance / (1 - self.chance)

    def pooled(self) -> "Cells":
        """With both samples at each cell's one place, so that a lone row cannot be read from it."""
        sums = self.sums.copy()
        sums[:, TOTALS:] = self._pooled[TOTALS:] / self._pooled[SIZE] * sums[:, SIZE, None]
        return Cells(sums)

    def points(self, odds: float) -> Points:
        return Points(self.places, self.odds / odds)

    @cached_property
    def denominator(self) -> np.ndarray:
        """As `Widening` takes it."""
        y = self.sums[1][:, self.sums[1, WEIGHT] > 0]
        return padded(np.vstack([*self._moments(y), y[WEIGHT]]))

    @cached_property
    def tree(self) -> tuple[Tree, np.ndarray]:
        return build_tree(self.places, np.ones(self.axes), _LEAF_SIZE, 1)

    def rows(self, is_numerator: bool, column: int) -> WeightedTree:
        if (key := (is_numerator, column)) not in self._trees:
            tree, order = self.tree
            self._trees[key] = WeightedTree(
                tree, self.sums[1 - is_numerator, column, order], summarise=False
            )
        return self._trees[key]

    def tree_for(self, is_numerator: bool, sums: Sums) -> WeightedTree:
        return self.rows(is_numerator, _BY_POWERS[sums.weight_power, sums.tilt_power])


class CellTree:
    """Fine cells in a tree, from which coarser ones are cut without reading a row again."""

    def __init__(self, views: list[Cells], leaf_size: int, counts: bool = False) -> None:
        """`views` holds the same cells under different starts."""
        self.tree, order = build_tree(views[0].places, np.ones(views[0].axes), leaf_size, 1, 1e-9)
        self.views = [cells.sums.take(order, axis=2) for cells in views]
        self.sums, self.counts = self.views[0], counts
        self.widths = self.tree.boxes[:, 1::2] - self.tree.boxes[:, ::2]
        self.is_leaf = is_leaf(self.tree)

    @cached_property
    def _bulk(self) -> np.ndarray:
        """Rows times volume. Cells of equal bulk resolve both peaks and tails."""
        upto = np.append(0, (self.sums[0, SIZE] + self.sums[1, SIZE]).cumsum())
        rows = upto[self.tree.nodes[:, STOP]] - upto[self.tree.nodes[:, START]]
        volume = np.einsum("na,na->n", self.widths, self.widths) ** (self.widths.shape[1] / 2)
        return np.where(self.is_leaf, 0, rows * volume)

    @property
    def leaves(self) -> int:
        return (len(self.is_leaf) + 1) // 2

    @property
    def centres(self) -> np.ndarray:
        return ((self.tree.boxes[:, 1::2] + self.tree.boxes[:, ::2]) / 2).T.copy()

    def about(self, view: int, count: int, fewest_rows: int = 0) -> Cells:
        limit = np.partition(self._bulk, -count)[-count] if count < self.leaves else 0.0
        return self.cut(view, self._bulk <= limit * (1 + 1e-6), fewest_rows)

    def cut(self, view: int, accepted: np.ndarray, fewest_rows: int) -> Cells:
        """The largest accepted nodes. One with too few rows joins its nearer neighbour."""
        nodes = topmost(self.tree, accepted | self.is_leaf)
        starts = self.tree.nodes[nodes, START].astype(np.intp)
        if fewest_rows:
            rows = np.maximum(self.sums[:, COUNT], self.counts * self.sums[:, SIZE]).sum(0)
            upto = np.append(0, rows.cumsum())
            # The depth of the cut before each node: the least among the nodes that start there.
            depths = np.minimum.reduceat(self.tree.nodes[:, DEPTH], np.append(0, nodes[:-1] + 1))
            while len(starts) > 1:
                small = np.diff(upto[starts], append=upto[-1]) < fewest_rows
                if not small.any():
                    break
                joins_later = np.append(depths[1:], 0) > depths
                joins_later[0] = True
                dropped = (small & ~joins_later) | np.append(False, (small & joins_later)[:-1])
                starts, depths = starts[~dropped], depths[~dropped]
        return Cells(np.add.reduceat(self.views[view], starts, axis=2))
