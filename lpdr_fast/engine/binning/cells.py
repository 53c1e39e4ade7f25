"""Holds cells: the sums of both samples' rows over small regions, which stand in for the rows."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from ...data.pooled import runs_of
from ...kernels.binning import (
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
from ...kernels.tree import Tree
from ..moments.circles import summed_around
from ..moments.direct import direct_moments, kernel_rows
from ..moments.groups import Groups
from ..moments.requests import MomentRequest, MomentSpec, MomentSums, WindowSet
from ..moments.sums import WeightedTree
from ..moments.trees import PADDING, build_tree
from ..moments.view import LocalView, Points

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
_CLASS_WEIGHT_STEP = 0.01  # This step in log r0 gives a rounding error far under any cell's noise.
_NEGLIGIBLE = 1e-40  # Padding has this weight, since a weight of zero would have no mean place.
# This gives the sum that a cell keeps for each power of the row weight and of the class weight.
_BY_POWERS = {(0, 0): COUNT, (1, 1): CLASS_WEIGHTED, (2, 1): SQUARE_CLASS_WEIGHTED, (2, 2): SQUARE}


@dataclass(frozen=True, eq=False)
class Cells:
    """The cells of one pair of samples or of a batch, as one start sees them.

    Row weights are scaled to add up to each sample's effective number of rows. A row's class weight
    is its chance, by the start, of belonging to the other sample. The numerator comes first in
    `sums`.
    """

    sums: np.ndarray  # (2 samples, TOTALS + 2 x axes, cells), as in kernels.binning
    # In a batch, each pair's cells begin here. The last entry is their number.
    offsets: np.ndarray | None = None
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
        """Returns the number of cells of each pair."""
        return np.diff([0, len(self)] if self.offsets is None else self.offsets)

    def _moments(self, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the mean and the variance of each cell's rows along each axis."""
        means, squares = np.split(sums[TOTALS:] / sums[SIZE], 2)
        return means, np.maximum(squares - means**2, 0)

    @cached_property
    def _pooled(self) -> np.ndarray:
        return self.sums[0] + self.sums[1]

    @cached_property
    def places(self) -> np.ndarray:
        """Returns the mean place of both samples' rows in each cell, of shape (axes, cells)."""
        return self._pooled[TOTALS : TOTALS + self.axes] / self._pooled[SIZE]

    @cached_property
    def side_by_side(self) -> "Cells":
        """Returns the cells with sums of shape (2, sums, pairs, cells).

        Each pair is padded to one length by repeats of its last cell, of negligible weight.
        """
        offsets, most = np.append(0, self.counts.cumsum()), int(self.counts.max())
        positions = offsets[:-1, None] + np.arange(most + -most % PADDING)
        last = offsets[1:, None] - 1
        sums = self.sums.take(np.minimum(positions, last), axis=2)
        sums *= np.where(positions > last, _NEGLIGIBLE, 1)
        return Cells(sums)

    @property
    def sides(self) -> np.ndarray:
        """Returns the width of a cube like each pair's typical cell, for cells side by side."""
        variances, sizes = self._moments(self._pooled)[1].mean(0), self._pooled[SIZE]
        return np.average((12 * variances) ** 0.25, -1, sizes) ** 2

    def take(self, pairs: np.ndarray) -> "Cells":
        """Returns the cells of some pairs of a batch."""
        assert self.offsets is not None
        places, offsets = runs_of(self.offsets[pairs], self.offsets[pairs + 1])
        return Cells(self.sums.take(places, axis=2), offsets)

    def merged(self, starts: np.ndarray) -> "Cells":
        """Returns the sum of each run of cells. Each pair's first cell must be among `starts`."""
        offsets = None if self.offsets is None else starts.searchsorted(self.offsets)
        return Cells(np.add.reduceat(self.sums, starts, axis=2), offsets)

    @cached_property
    def chance(self) -> np.ndarray:
        """Returns the start's chance that a row in each cell is the numerator's."""
        x, y = self.sums
        chance = (y[SIZE_CLASS_WEIGHTED] + x[SIZE] - x[SIZE_CLASS_WEIGHTED]) / self._pooled[SIZE]
        return chance.clip(1e-15, 1 - 1e-15)

    @property
    def odds(self) -> np.ndarray:
        return self.chance / (1 - self.chance)

    def pooled(self) -> "Cells":
        """Returns the cells blurred, so that a sample's only row in one cannot be read from it.

        Both samples are put at the cell's mean place, and each one's mean class weight is rounded,
        in steps from the cell's. If the start depends on one column, an exact class weight would
        tell its value.
        """
        sums, sizes = self.sums.copy(), self.sums[:, SIZE]
        sums[:, TOTALS:] = self._pooled[TOTALS:] / self._pooled[SIZE] * sizes[:, None]
        chance, class_weighted = self.chance, sums[:, SIZE_CLASS_WEIGHTED]
        usual = sizes * [1 - chance, chance]
        steps = sizes * (_CLASS_WEIGHT_STEP * chance * (1 - chance))
        rounded = usual + np.rint((class_weighted - usual) / (steps + 1e-300)) * steps
        rounded = rounded.clip(0, sizes)
        factors = (rounded / (class_weighted + 1e-300))[:, None]
        sums[:, [CLASS_WEIGHTED, SIZE_CLASS_WEIGHTED, SQUARE_CLASS_WEIGHTED]] *= factors
        sums[:, [SIZE_CLASS_WEIGHTED_TWICE, SQUARE]] *= factors**2
        return Cells(sums, self.offsets)

    def points(self, odds: float) -> Points:
        """Returns the cells as query points. `odds` is the ratio of the samples' sizes."""
        return Points(self.places, self.odds / odds)

    @property
    def denominator(self) -> np.ndarray:
        """Returns rows for the cells' means, their variances, and their denominator weight."""
        return np.concatenate([*self._moments(self._pooled), self.sums[1, WEIGHT, None].clip(0)])

    @cached_property
    def tree(self) -> tuple[Tree, np.ndarray]:
        return build_tree(self.places, np.ones(self.axes), _LEAF_SIZE, 1, offsets=self.offsets)

    @property
    def _groups(self) -> Groups | None:
        return None if self.offsets is None else Groups(self.offsets, are_numbered=True)

    def _weights(self, is_numerator: bool, spec: MomentSpec) -> np.ndarray:
        """Returns each cell's sum of one sample's weights, under the powers that `spec` names."""
        return self.sums[0 if is_numerator else 1, _BY_POWERS[spec.weight_power, spec.class_power]]

    def _weighted_tree(self, is_numerator: bool, spec: MomentSpec) -> WeightedTree:
        key = is_numerator, spec.weight_power, spec.class_power
        if key not in self._trees:
            tree, order = self.tree
            weights = self._weights(is_numerator, spec)[order]
            self._trees[key] = WeightedTree(tree, weights, self._groups, summarise=False)
        return self._trees[key]

    def _direct_moments(
        self,
        is_numerator: bool,
        window_set: WindowSet,
        request: MomentRequest,
        class_scale: Any,
        workers: int,
    ) -> MomentSums:
        """Returns the sums with no tree, for windows of one bandwidth in a batch."""
        groups, [windows] = self._groups, window_set.windows
        assert groups is not None
        results = []
        for spec in request.sums:
            # The cells' sums hold the powers of the weights already.
            rows = kernel_rows(self.places, self._weights(is_numerator, spec))
            plain = request._replace(
                sums=(spec._replace(weight_power=1, class_power=0),), weight=1.0
            )
            [[sums]] = direct_moments(
                rows, groups, False, window_set, plain, workers, windows.radii
            )
            sums *= request.factor(window_set, spec, class_scale)
            results.append(sums)
        return [results]

    def moments(
        self,
        is_numerator: bool,
        view: LocalView,
        window_set: WindowSet,
        request: MomentRequest,
        is_direct: bool,
        workers: int,
    ) -> MomentSums:
        """Returns one sample's sums over the windows, as `shard_moments` does from its rows."""
        # The denominator's chances are `view.class_weights` times the odds.
        class_scale = 1.0 if is_numerator else view.odds

        def sums_over(image: WindowSet) -> MomentSums:
            if is_direct:
                return self._direct_moments(is_numerator, image, request, class_scale, workers)
            trees = partial(self._weighted_tree, is_numerator)
            return request.from_trees(image, trees, workers, class_scale)

        return summed_around(window_set, view.periods, sums_over)
