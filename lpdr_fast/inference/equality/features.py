"""The features whose means are compared, in families, as sums over slabs of rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...engine.trees import build_tree, is_leaf, row_counts
from .clusters import Units
from .columns import Binned, bin_levels, bin_numbers

_PILOT_ROWS = 20_000
_BLOCK_VALUES = 4_000_000
_MOST_BINS = 1024  # of a categorical column, and leaves of the tree
_PAIRED_FORMS = 64  # in all, unless the columns are more
_MOST_PAIRS = 32_768
_MOST_LINEAR = 512
_DIRECTIONS = 32  # in the quadratic family
_LANDMARKS = 96  # of the energy distance
_TREE_AXES = 6
_LEAF_ROWS = 4  # of the smaller sample


class Block(NamedTuple):
    """Some features of one family."""

    family: str
    sums: np.ndarray  # (slabs, features)
    # The share of an estimate that would be signal, if it moved. None keeps the features' scales.
    shrinkage: np.ndarray | float | None
    is_one_term: bool = False  # the features move together


class Features:
    """The pooled rows, prepared once and blind to the labels."""

    def __init__(
        self, columns: np.ndarray, is_category: np.ndarray, cluster_ids: Units, workers: int
    ) -> None:
        self._units, self._workers = cluster_ids, workers
        slabs, length = cluster_ids.rows.shape
        # Slabs hold their rows in a random order, so their first rows are a fair sample.
        pilot = np.arange(slabs * length).reshape(slabs, -1)[:, : _PILOT_ROWS // slabs + 1].ravel()
        self._pilot = pilot = pilot[cluster_ids.weights.ravel()[pilot] != 0]
        shares = (
            np.abs(cluster_ids.weights * cluster_ids.pooling[:, None]).ravel()[pilot].astype(float)
        )
        self._shares = shares = shares / shares.sum()
        self._most_bins = int(np.clip(4 * _BLOCK_VALUES // slabs, 16, _MOST_BINS))
        self._columns: list[Binned] = []
        linear: list[np.ndarray] = []
        for column, is_coded in zip(columns, is_category, strict=True):
            values = column[cluster_ids.rows.ravel()]
            if is_coded:
                binned = bin_levels(values, pilot, shares, self._most_bins)
            else:
                binned = bin_numbers(values, pilot, shares)
            if binned.curves.shape[1]:
                most = max(_MOST_LINEAR // len(columns), 1)
                linear += [form.astype(np.float32) for form in binned.linear[:most]]
                self._columns.append(binned._replace(linear=[]))
        self._directions, self._variances = self._whiten(linear)

    def __len__(self) -> int:
        """The columns that vary."""
        return len(self._columns)

    def standardised(self, most: int | None = None) -> np.ndarray:
        """The clipped columns and flags at unit variance, on their principal axes: (axes, rows)."""
        return self._directions[:most] * (2 * np.sqrt(self._variances[:most, None]))

    def blocks(self) -> Iterator[Block]:
        """Every feature, a bounded number at a time."""
        for column in self._columns:
            counts = self._units.histograms(column.bins, len(column.curves))
            curves = counts @ column.curves.astype(np.float32)
            yield Block("shifts", counts @ column.forms[:, :1].astype(np.float32), 0.85)
            yield Block("curves", curves, column.shrinkage, is_one_term=True)
            yield Block("intervals", counts @ column.intervals.astype(np.float32), 0.9)
        if len(self._columns) > 1:
            yield from self._pairs()
        if len(self._directions):
            yield self._energy()
        if len(self._directions) > 1:
            weights = self._units.weights
            slabbed = self._directions.reshape(-1, *weights.shape)
            yield Block("directions", np.einsum("fsl,sl->sf", slabbed, weights), 0.85)
            ends = np.unique(np.r_[: _DIRECTIONS * 3 // 4, -_DIRECTIONS // 4 : 0] % len(slabbed))
            yield from self._products("quadratic", slabbed[ends], None, np.full(len(ends), 0.92))
        yield self._boxes()

    def _whiten(self, linear: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Principal components, the widest first: a change can hide among correlated columns."""
        if not linear:
            return np.empty((0, 0)), np.empty(0)
        matrix = np.array(linear)
        linear.clear()
        matrix -= (matrix[:, self._pilot] @ self._shares).astype(np.float32)[:, None]
        pilot = matrix[:, self._pilot] * np.sqrt(self._shares)
        spread = np.linalg.norm(pilot, axis=1, keepdims=True)
        spread[spread < 1e-6] = np.inf
        variances, vectors = np.linalg.eigh((pilot / spread) @ (pilot / spread).T)
        kept = np.flatnonzero(variances > 1e-9)[::-1]
        turn = (vectors[:, kept] / spread / np.sqrt(variances[kept])).T.astype(np.float32)
        directions = turn / 2 @ matrix
        return directions.clip(-2, 2, out=directions), variances[kept]

    def _pairs(self) -> Iterator[Block]:
        """Products of two columns' forms. Each column's first form is used, then its second..."""
        wanted = sorted(
            (order, i) for i, c in enumerate(self._columns) for order in range(c.forms.shape[1])
        )[: max(len(self._columns), _PAIRED_FORMS)]
        forms = np.empty((len(wanted), *self._units.rows.shape), np.float32)
        for form, (order, i) in zip(forms, wanted, strict=True):
            form.ravel()[:] = self._columns[i].forms[:, order][self._columns[i].bins]
        orders, owners = np.array(wanted).T
        return self._products("pairs", forms, owners, 0.92 * 0.6**orders)

    def _products(
        self, family: str, forms: np.ndarray, owners: np.ndarray | None, shrinkage: np.ndarray
    ) -> Iterator[Block]:
        """Of forms of shape (forms, slabs, length), but for two with one owner."""
        count, slabs, _ = forms.shape
        reach = count if count**2 <= 2 * _MOST_PAIRS else _MOST_PAIRS // count
        step = int(np.clip(_BLOCK_VALUES // (slabs * reach), 1, 32))
        for first in range(0, count, step):
            left = np.arange(first, min(first + step, count))
            right = np.arange(first, min(left[-1] + reach + 1, count))
            weighted = forms[first : left[-1] + 1] * self._units.weights
            sums = weighted.transpose(1, 0, 2) @ forms[first : right[-1] + 1].transpose(1, 2, 0)
            wanted = left[:, None] <= right
            if owners is not None:
                wanted &= owners[left, None] != owners[right]
            if wanted.any():
                both = np.outer(shrinkage[left], shrinkage[right])[wanted]
                yield Block(family, sums.reshape(slabs, -1).compress(wanted.ravel(), 1), both)

    def _energy(self) -> Block:
        """Nystrom's features for the energy distance: distances to landmarks, decorrelated."""
        weights, scales = self._units.weights, np.sqrt(self._variances, dtype=np.float32)
        marks = self._directions[:, self._pilot[:: len(self._pilot) // _LANDMARKS + 1]].T * scales
        lengths = np.square(marks).sum(1)

        def distances(points: np.ndarray) -> np.ndarray:
            squares = points @ (-2 * marks.T)
            squares += lengths
            squares += np.square(points).sum(-1, keepdims=True)
            return np.sqrt(np.maximum(squares, 0, out=squares), out=squares)

        among = distances(marks.astype(float))
        values, vectors = np.linalg.eigh(
            among.mean(0) + among.mean(1)[:, None] - among.mean() - among
        )
        kept = values > 1e-4 * values[-1] + 1e-2
        points = self._directions.T.reshape(*weights.shape, -1)
        step = _BLOCK_VALUES // (weights.shape[1] * (len(marks) + len(scales))) + 1
        sums = [
            (weights[i : i + step, None] @ distances(points[i : i + step] * scales))[:, 0]
            for i in range(0, len(weights), step)
        ]
        turn = (vectors[:, kept] / np.sqrt(values[kept])).astype(np.float32)
        return Block("energy", np.vstack(sums) @ turn, None)

    def _boxes(self) -> Block:
        """A tree's nodes, at every depth: clumps, holes and patterns in three columns or more."""
        if len(self._columns) <= _TREE_AXES or not len(self._directions):
            # Bins are equal steps of the normal score, and tell all the levels apart.
            axes = np.array([c.bins / len(c.curves) for c in self._columns[:_TREE_AXES]])
        else:
            axes = self.standardised(_TREE_AXES)
        leaves = np.clip(1 / (_LEAF_ROWS * self._units.heaviest), 4, self._most_bins / 2)
        leaf, (first, stop) = tree_leaves(axes, leaves, self._workers)
        below = np.pad(self._units.histograms(leaf, stop[0]).cumsum(1), [(0, 0), (1, 0)])
        return Block("boxes", below[:, stop] - below[:, first], 0.85)


def tree_leaves(points: np.ndarray, leaves: float, workers: int) -> tuple[np.ndarray, np.ndarray]:
    """Cuts (axes, points) in about so many leaves. Gives each point's, and each node's range."""
    leaf_size = int(points.shape[1] / leaves) + 1
    tree, order = build_tree(points, np.ones(len(points)), leaf_size, workers, 1e-9)
    leaf, sizes, is_end = (
        np.empty(len(order), np.intp),
        row_counts(tree).astype(np.intp),
        is_leaf(tree),
    )
    leaf[order] = np.repeat(np.arange(is_end.sum()), sizes[is_end])
    # Nodes are listed depth first, so a node's leaves follow those of all nodes before it.
    first, bounds = is_end.cumsum() - is_end, np.r_[0, sizes[is_end].cumsum()]
    return leaf, np.array([first, np.searchsorted(bounds, bounds[first] + sizes)])
