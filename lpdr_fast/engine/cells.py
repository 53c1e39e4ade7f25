"""Cells: both samples' rows, summed over small regions. An automatic local fit needs nothing else."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..data.samples import Samples, Shard, total_of_both
from ..kernels import binning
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
from ..kernels.lanes import LANES
from ..kernels.launch import task_count
from ..kernels.tree import DEPTH, START, STOP, Tree
from .rows import Request
from .sums import WeightedTree, Windows, workers_for
from .trees import build_tree, is_leaf, padded, topmost
from .view import Points, View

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

_CHUNK = 131_072
_LEAF_SIZE = 24
_BY_POWERS = {(0, 0): COUNT, (1, 1): TILTED, (2, 1): SQUARE_TILTED, (2, 2): SQUARE}


@dataclass(frozen=True, eq=False)
class Cells:
    """Weights add up to each sample's effective rows; a tilt is the chance of the other sample."""

    sums: np.ndarray  # (2 samples, TOTALS + 2 x axes, cells), as in kernels.binning
    metric: np.ndarray | None = None  # shapes their tree, where the axes are not standardised
    _trees: dict[Any, WeightedTree] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return self.sums.shape[2]

    def __reduce__(self) -> tuple[Any, ...]:
        return Cells, (self.sums, self.metric)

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
        return build_tree(
            self.places, np.ones(self.axes) if self.metric is None else self.metric, _LEAF_SIZE, 1
        )

    def rows(self, is_numerator: bool, column: int) -> WeightedTree:
        if (key := (is_numerator, column)) not in self._trees:
            tree, order = self.tree
            self._trees[key] = WeightedTree(
                tree, self.sums[1 - is_numerator, column, order], summarise=self.metric is not None
            )
        return self._trees[key]

    def moments(
        self, is_numerator: bool, windows: Windows, request: Request, workers: int
    ) -> np.ndarray:
        rows = self.rows(is_numerator, _BY_POWERS[request.weight_power, request.tilt_power])
        return rows.moments(windows, request.moments, workers)


class Lattice(NamedTuple):
    """Views with the same axes, and the edges along each axis. With none, each row is a cell."""

    views: list[View]
    edges: list[np.ndarray]


def _bin_shard(
    shard: Shard, is_numerator: bool, lattices: list[Lattice], workers: int
) -> tuple[np.ndarray, ...]:
    found = []
    for views, cuts in lattices:
        edges = np.full(
            (len(cuts), (max(map(len, cuts), default=0) // LANES**2 + 1) * LANES**2), np.inf
        )
        for row, own in zip(edges, cuts, strict=True):
            row[: len(own)] = own
        strides = np.cumprod([1, *(len(own) + 1 for own in cuts)])
        tasks, chunk = (1 + (len(shard) > 4 * strides[-1]), _CHUNK) if cuts else (1, len(shard))
        sums = np.zeros(
            (
                len(views),
                tasks,
                strides[-1] if cuts else len(shard),
                TOTALS + 2 * len(views[0].metric),
            )
        )
        for first in range(0, len(shard), chunk):
            part = shard.take(slice(first, first + chunk))
            places = np.ascontiguousarray(views[0].axes.values(part.columns, workers))
            layout = (
                edges,
                edges[:, LANES - 1 :: LANES].copy(),
                strides,
                task_count(len(part), int(tasks)),
            )
            for view, own in zip(views, sums, strict=True):
                ratio = (
                    np.ones(len(part))
                    if view.start is None
                    else view.start.ratio(part.columns, workers)
                )
                tilts = view.tilts(ratio, is_numerator) * (1 if is_numerator else view.odds)
                job = binning.BinJob(places, part.row_weights, np.asarray(tilts), *layout, own)
                binning.bin_rows(job, int(tasks), workers_for(1000 * len(part), workers))
        found.append(sums[:, 0] if tasks == 1 else sums.sum(1))
    return tuple(found)


def bin_samples(samples: Samples, lattices: list[Lattice], workers: int) -> list[list[Cells]]:
    """The occupied cells of each lattice, as each of its views sees them, from one pass over the rows."""
    found = []
    for (_, edges), x, y in zip(
        lattices, *total_of_both(samples, _bin_shard, lattices, workers), strict=True
    ):
        if edges:
            occupied = (x[0, :, COUNT] + y[0, :, COUNT]).nonzero()[0]
            sums = np.stack([side.take(occupied, axis=1).swapaxes(1, 2) for side in (x, y)], axis=1)
        else:
            sums = np.zeros((len(x), 2, x.shape[2], x.shape[1] + y.shape[1]))
            sums[:, 0, :, : x.shape[1]], sums[:, 1, :, x.shape[1] :] = (
                x.swapaxes(1, 2),
                y.swapaxes(1, 2),
            )
        for own, sample in zip(sums.swapaxes(0, 1), samples, strict=True):
            if sample.counts:
                own[:, SQUARE_TILTED], own[:, SQUARE] = (
                    own[:, SIZE_TILTED],
                    own[:, SIZE_TILTED_TWICE],
                )
            if (scale := sample.size / sample.weight) != 1:
                own[:, WEIGHT:] *= scale
                own[:, SQUARE_TILTED:TOTALS] *= scale
        found.append(list(map(Cells, sums)))
    return found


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
        """The largest accepted nodes. One with too few rows joins its nearer neighbour in the tree."""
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
