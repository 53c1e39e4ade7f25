"""The features whose means the equality test compares, in families, summed over slabs of rows.

`docs/equality.md` lists the families. Each is built from the pooled rows, without their labels.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...engine.moments.trees import build_tree, is_leaf, row_counts
from .bundles import Bundles
from .columns import BinnedColumn, bin_levels, bin_numbers

_SUBSAMPLE_ROWS = 20_000  # Ranks, correlations and landmarks come from about so many rows.
_BLOCK_VALUES = 4_000_000  # This bounds the memory of one block of features.
_MOST_BINS = 1024  # This bounds a categorical column's bins, and twice the tree's leaves.
_PAIRED_FORMS = 64  # So many forms enter products, or one for each column if that is more.
_MOST_PAIRS = 32_768
_MOST_LINEAR = 512
_DIRECTIONS = 32  # So many principal components enter the quadratic family.
_LANDMARKS = 96  # The energy distance is approximated through so many rows.
_TREE_AXES = 6
_LEAF_ROWS = 4  # A leaf of the tree holds about so many rows of the smaller sample.
# These are values of `FeatureBlock.shrinkage`. A product's is that of its two factors multiplied.
_SHRINKAGE = 0.85
_INTERVAL_SHRINKAGE = 0.9
_FACTOR_SHRINKAGE = 0.92
_FORM_DECAY = 0.6  # Each of a column's forms has this share of the shrinkage of the one before.


class FeatureBlock(NamedTuple):
    """Some features of one family."""

    family: str
    sums: np.ndarray  # (slabs, features)
    # If a feature's mean moved, this share of its estimate would be signal. None means that the
    # features keep their own scales, and are not standardised.
    shrinkage: np.ndarray | float | None
    is_one_term: bool = False  # If true, the features are expected to move together.


class Features:
    """Prepares the pooled rows once, and then builds their features on demand."""

    def __init__(
        self, columns: np.ndarray, is_category: np.ndarray, bundles: Bundles, workers: int
    ) -> None:
        self._bundles, self._workers = bundles, workers
        slabs, length = bundles.rows.shape
        # Slabs hold their rows in a random order, so their first rows are a fair sample.
        places = np.arange(slabs * length).reshape(slabs, -1)
        subsample = places[:, : _SUBSAMPLE_ROWS // slabs + 1].ravel()
        subsample = subsample[bundles.weights.ravel()[subsample] != 0]
        shares = bundles.row_shares[subsample].astype(float)
        shares /= shares.sum()
        self._subsample, self._shares = subsample, shares
        self._most_bins = int(np.clip(4 * _BLOCK_VALUES // slabs, 16, _MOST_BINS))
        self._columns: list[BinnedColumn] = []
        linear: list[np.ndarray] = []
        for column, is_coded in zip(columns, is_category, strict=True):
            values = column[bundles.rows.ravel()]
            if is_coded:
                binned = bin_levels(values, subsample, shares, self._most_bins)
            else:
                binned = bin_numbers(values, subsample, shares)
            if binned.curves.shape[1]:
                most = max(_MOST_LINEAR // len(columns), 1)
                linear += [form.astype(np.float32) for form in binned.linear[:most]]
                self._columns.append(binned._replace(linear=[]))
        self._directions, self._variances = self._whiten(linear)

    def __len__(self) -> int:
        """Returns the number of columns that vary."""
        return len(self._columns)

    def standardised(self, most: int | None = None) -> np.ndarray:
        """Returns the standardised linear features on their principal axes, as (axes, rows)."""
        return self._directions[:most] * (2 * np.sqrt(self._variances[:most, None]))

    def blocks(self) -> Iterator[FeatureBlock]:
        """Yields every feature, a bounded number at a time."""
        for column in self._columns:
            counts = self._bundles.histograms(column.bins, len(column.curves))
            shifts = counts @ column.forms[:, :1].astype(np.float32)
            curves = counts @ column.curves.astype(np.float32)
            intervals = counts @ column.intervals.astype(np.float32)
            yield FeatureBlock("shifts", shifts, _SHRINKAGE)
            yield FeatureBlock("curves", curves, column.shrinkage, is_one_term=True)
            yield FeatureBlock("intervals", intervals, _INTERVAL_SHRINKAGE)
        if len(self._columns) > 1:
            yield from self._pairs()
        if len(self._directions):
            yield self._energy()
        if len(self._directions) > 1:
            weights = self._bundles.weights
            slabbed = self._directions.reshape(-1, *weights.shape)
            yield FeatureBlock("directions", np.einsum("fsl,sl->sf", slabbed, weights), _SHRINKAGE)
            # The quadratic family takes the widest components, and a few of the narrowest.
            ends = np.unique(np.r_[: _DIRECTIONS * 3 // 4, -_DIRECTIONS // 4 : 0] % len(slabbed))
            yield from self._products(
                "quadratic", slabbed[ends], None, np.full(len(ends), _FACTOR_SHRINKAGE)
            )
        yield self._boxes()

    def _whiten(self, linear: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Returns the principal components, as (components, rows), and their variances.

        The widest comes first. Each is scaled to a deviation of 1/2 and clipped, so that a change
        cannot hide in a narrow direction among correlated columns. `linear` is emptied to save
        memory.
        """
        if not linear:
            return np.empty((0, 0)), np.empty(0)
        matrix = np.array(linear)
        linear.clear()
        matrix -= (matrix[:, self._subsample] @ self._shares).astype(np.float32)[:, None]
        subsample = matrix[:, self._subsample] * np.sqrt(self._shares)
        spread = np.linalg.norm(subsample, axis=1, keepdims=True)
        spread[spread < 1e-6] = np.inf
        variances, vectors = np.linalg.eigh((subsample / spread) @ (subsample / spread).T)
        kept = np.flatnonzero(variances > 1e-9)[::-1]
        projection = (vectors[:, kept] / spread / np.sqrt(variances[kept])).T.astype(np.float32)
        directions = projection / 2 @ matrix
        return directions.clip(-2, 2, out=directions), variances[kept]

    def _pairs(self) -> Iterator[FeatureBlock]:
        """Yields products of two columns' forms, taking all first forms before any second one."""
        candidates = sorted(
            (order, i)
            for i, column in enumerate(self._columns)
            for order in range(column.forms.shape[1])
        )
        wanted = candidates[: max(len(self._columns), _PAIRED_FORMS)]
        forms = np.empty((len(wanted), *self._bundles.rows.shape), np.float32)
        for form, (order, i) in zip(forms, wanted, strict=True):
            form.ravel()[:] = self._columns[i].forms[:, order][self._columns[i].bins]
        orders, owners = np.array(wanted).T
        return self._products("pairs", forms, owners, _FACTOR_SHRINKAGE * _FORM_DECAY**orders)

    def _products(
        self, family: str, forms: np.ndarray, owners: np.ndarray | None, shrinkage: np.ndarray
    ) -> Iterator[FeatureBlock]:
        """Yields the products of `forms`, of shape (forms, slabs, length), two at a time.

        Two forms with the same owner are not multiplied. If there would be too many products, only
        forms that are near each other in the list are.
        """
        count, slabs, _ = forms.shape
        reach = count if count**2 <= 2 * _MOST_PAIRS else _MOST_PAIRS // count
        step = int(np.clip(_BLOCK_VALUES // (slabs * reach), 1, 32))
        for first in range(0, count, step):
            left = np.arange(first, min(first + step, count))
            right = np.arange(first, min(left[-1] + reach + 1, count))
            weighted = forms[first : left[-1] + 1] * self._bundles.weights
            sums = weighted.transpose(1, 0, 2) @ forms[first : right[-1] + 1].transpose(1, 2, 0)
            wanted = left[:, None] <= right
            if owners is not None:
                wanted &= owners[left, None] != owners[right]
            if wanted.any():
                both = np.outer(shrinkage[left], shrinkage[right])[wanted]
                yield FeatureBlock(
                    family, sums.reshape(slabs, -1).compress(wanted.ravel(), 1), both
                )

    def _energy(self) -> FeatureBlock:
        """Returns Nyström features for the energy distance: decorrelated distances to landmarks."""
        weights, scales = self._bundles.weights, np.sqrt(self._variances, dtype=np.float32)
        chosen = self._subsample[:: len(self._subsample) // _LANDMARKS + 1]
        landmarks = self._directions[:, chosen].T * scales
        lengths = np.square(landmarks).sum(1)

        def distances(points: np.ndarray) -> np.ndarray:
            squares = points @ (-2 * landmarks.T)
            squares += lengths
            squares += np.square(points).sum(-1, keepdims=True)
            return np.sqrt(np.maximum(squares, 0, out=squares), out=squares)

        among = distances(landmarks.astype(float))
        # Doubly centred distances, negated, are a positive semidefinite kernel.
        gram = among.mean(0) + among.mean(1)[:, None] - among.mean() - among
        values, vectors = np.linalg.eigh(gram)
        kept = values > 1e-4 * values[-1] + 1e-2
        points = self._directions.T.reshape(*weights.shape, -1)
        step = _BLOCK_VALUES // (weights.shape[1] * (len(landmarks) + len(scales))) + 1
        sums = [
            (weights[i : i + step, None] @ distances(points[i : i + step] * scales))[:, 0]
            for i in range(0, len(weights), step)
        ]
        projection = (vectors[:, kept] / np.sqrt(values[kept])).astype(np.float32)
        return FeatureBlock("energy", np.vstack(sums) @ projection, None)

    def _boxes(self) -> FeatureBlock:
        """Returns indicators of a tree's nodes, which find clumps, holes and joint patterns."""
        if len(self._columns) <= _TREE_AXES or not len(self._directions):
            # Bins are equal steps of the normal score, and tell all the levels apart.
            axes = np.array([c.bins / len(c.curves) for c in self._columns[:_TREE_AXES]])
        else:
            axes = self.standardised(_TREE_AXES)
        leaves = np.clip(1 / (_LEAF_ROWS * self._bundles.heaviest), 4, self._most_bins / 2)
        leaf, (first, stop) = tree_leaves(axes, leaves, self._workers)
        below = np.pad(self._bundles.histograms(leaf, stop[0]).cumsum(1), [(0, 0), (1, 0)])
        return FeatureBlock("boxes", below[:, stop] - below[:, first], _SHRINKAGE)


def tree_leaves(points: np.ndarray, leaves: float, workers: int) -> tuple[np.ndarray, np.ndarray]:
    """Cuts `points`, of shape (axes, points), into about so many `leaves` of a KD-tree.

    Returns each point's leaf, and an array (2, nodes) of each node's first leaf and its stop.
    """
    leaf_size = int(points.shape[1] / leaves) + 1
    tree, order = build_tree(points, np.ones(len(points)), leaf_size, workers, 1e-9)
    sizes, is_end = row_counts(tree).astype(np.intp), is_leaf(tree)
    leaf = np.empty(len(order), np.intp)
    leaf[order] = np.repeat(np.arange(is_end.sum()), sizes[is_end])
    # Nodes are listed depth first, so a node's leaves follow those of all nodes before it.
    first = is_end.cumsum() - is_end
    bounds = np.r_[0, sizes[is_end].cumsum()]
    return leaf, np.array([first, np.searchsorted(bounds, bounds[first] + sizes)])
