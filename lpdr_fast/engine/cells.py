"""Cells: both samples' rows, summed over small regions. They stand in for the rows."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..data.pooled import runs_of
from ..kernels.binning import (
    CLASS_WEIGHTED,
    COUNT,
    SIZE,
    SIZE_CLASS_WEIGHTED,
    SIZE_CLASS_WEIGHTED_TWICE,
    SQUARE,
    SQUARE_CLASS_WEIGHTED,
    TOTALS,
    WEIGHT,
)
from ..kernels.tree import Tree
from .direct import direct_moments, kernel_rows
from .groups import Groups
from .requests import Answer, Nest, Request, Sums
from .sums import WeightedTree
from .trees import PADDING, build_tree
from .view import Points

__all__ = [
    "CLASS_WEIGHTED",
    "COUNT",
    "SIZE",
    "SIZE_CLASS_WEIGHTED",
    "SIZE_CLASS_WEIGHTED_TWICE",
    "SQUARE",
    "TOTALS",
    "WEIGHT",
]

_LEAF_SIZE = 24
_CLASS_WEIGHT_STEP = 0.01  # in log r0; the error of rounding is far under any cell's noise
_BY_POWERS = {(0, 0): COUNT, (1, 1): CLASS_WEIGHTED, (2, 1): SQUARE_CLASS_WEIGHTED, (2, 2): SQUARE}


@dataclass(frozen=True, eq=False)
class Cells:
    """Weights add up to each sample's effective rows; a tilt is the chance of the other sample."""

    sums: np.ndarray  # (2 samples, TOTALS + 2 x axes, cells), as in kernels.binning
    offsets: np.ndarray | None = None  # in a batch: where each pair's begin, then their number
    _trees: dict[Any, WeightedTree] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return self.sums.shape[2]

    def __reduce__(self) -> tuple[Any, ...]:
        return Cells, (self.sums, self.offsets)

    @property
    def axes(self) -> int:
        return (self.sums.shape[1] - TOTALS) // 2

    @property
    def counts(self) -> np.ndarray:
        """Of each pair's cells."""
        return np.diff([0, len(self)] if self.offsets is None else self.offsets)

    def _moments(self, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        means, squares = np.split(sums[TOTALS:] / sums[SIZE], 2)
        return means, np.maximum(squares - means**2, 0)

    @cached_property
    def _pooled(self) -> np.ndarray:
        return self.sums[0] + self.sums[1]

    @cached_property
    def places(self) -> np.ndarray:
        return self._pooled[TOTALS : TOTALS + self.axes] / self._pooled[SIZE]

    @cached_property
    def side_by_side(self) -> "Cells":
        """With an axis for the pairs, before that of the cells. Copies of no weight pad each."""
        offsets, most = np.append(0, self.counts.cumsum()), int(self.counts.max())
        places, last = offsets[:-1, None] + np.arange(most + -most % PADDING), offsets[1:, None] - 1
        sums = self.sums.take(np.minimum(places, last), axis=2)
        return Cells(np.multiply(sums, np.where(places > last, 1e-40, 1), out=sums))

    @property
    def sides(self) -> np.ndarray:
        """For cells side by side: the width of a cube as large as each pair's typical cell."""
        variances, sizes = self._moments(self._pooled)[1].mean(0), self._pooled[SIZE]
        return np.average((12 * variances) ** 0.25, -1, sizes) ** 2

    def take(self, pairs: np.ndarray) -> "Cells":
        assert self.offsets is not None
        places, offsets = runs_of(self.offsets[pairs], self.offsets[pairs + 1])
        return Cells(self.sums.take(places, axis=2), offsets)

    def merged(self, starts: np.ndarray) -> "Cells":
        """The sum of each run of cells. Each pair's first cell is among the `starts`."""
        offsets = None if self.offsets is None else starts.searchsorted(self.offsets)
        return Cells(np.add.reduceat(self.sums, starts, axis=2), offsets)

    @cached_property
    def chance(self) -> np.ndarray:
        """That a row in each cell is the numerator's, by the start."""
        x, y = self.sums
        chance = (y[SIZE_CLASS_WEIGHTED] + x[SIZE] - x[SIZE_CLASS_WEIGHTED]) / self._pooled[SIZE]
        return chance.clip(1e-15, 1 - 1e-15)

    @property
    def odds(self) -> np.ndarray:
        return self.chance / (1 - self.chance)

    def pooled(self) -> "Cells":
        """The same cells, blurred so that a sample's only row in one cannot be read from it.

        Both samples lie at the cell's one place, and each one's mean tilt is rounded, in steps
        from the cell's. Where the start depends on one column, an exact tilt would tell its value.
        """
        sums, sizes = self.sums.copy(), self.sums[:, SIZE]
        sums[:, TOTALS:] = self._pooled[TOTALS:] / self._pooled[SIZE] * sizes[:, None]
        chance, class_weighted = self.chance, sums[:, SIZE_CLASS_WEIGHTED]
        usual, steps = (
            sizes * [1 - chance, chance],
            sizes * (_CLASS_WEIGHT_STEP * chance * (1 - chance)),
        )
        rounded = (usual + np.rint((class_weighted - usual) / (steps + 1e-300)) * steps).clip(
            0, sizes
        )
        factors = (rounded / (class_weighted + 1e-300))[:, None]
        sums[:, [CLASS_WEIGHTED, SIZE_CLASS_WEIGHTED, SQUARE_CLASS_WEIGHTED]] *= factors
        sums[:, [SIZE_CLASS_WEIGHTED_TWICE, SQUARE]] *= factors**2
        return Cells(sums, self.offsets)

    def points(self, odds: float) -> Points:
        return Points(self.places, self.odds / odds)

    @property
    def denominator(self) -> np.ndarray:
        """The cells' means and variances, and then their denominator rows."""
        return np.concatenate([*self._moments(self._pooled), self.sums[1, WEIGHT, None].clip(0)])

    @cached_property
    def tree(self) -> tuple[Tree, np.ndarray]:
        return build_tree(self.places, np.ones(self.axes), _LEAF_SIZE, 1, offsets=self.offsets)

    def rows(self, is_numerator: bool, column: int) -> WeightedTree:
        if (key := (is_numerator, column)) not in self._trees:
            tree, order = self.tree
            groups = None if self.offsets is None else Groups(self.offsets, are_numbered=True)
            weights = self.sums[1 - is_numerator, column, order]
            self._trees[key] = WeightedTree(tree, weights, groups, summarise=False)
        return self._trees[key]

    def tree_for(self, is_numerator: bool, sums: Sums) -> WeightedTree:
        return self.rows(is_numerator, _BY_POWERS[sums.weight_power, sums.class_power])

    def direct_moments(
        self, is_numerator: bool, nest: Nest, request: Request, class_weight: Any, workers: int
    ) -> Answer:
        """As `Request.from_trees`, for one window about the points of a batch, with no tree."""
        assert self.offsets is not None
        groups, [windows], found = Groups(self.offsets, are_numbered=True), nest.windows, []
        for own in request.sums:
            column = _BY_POWERS[own.weight_power, own.class_power]
            rows = kernel_rows(self.places, self.sums[1 - is_numerator, column])
            plain = request._replace(
                sums=(own._replace(weight_power=1, class_power=0),), weight=1.0
            )
            [[sums]] = direct_moments(rows, groups, False, nest, plain, workers, windows.radii)
            found.append(np.multiply(sums, request.factor(nest, own, class_weight), out=sums))
        return [found]
