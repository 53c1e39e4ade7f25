"""The units whose labels are redrawn, and the differences in means that each labelling gives."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..permutation import relabel_counts

_UNSEEN_ROWS = 3  # the rule of three: a count of zero is likely up to this mean


@dataclass(frozen=True, eq=False)
class Units:
    """Rows in slabs of one length, padded with weight zero. A unit is a signed sum of slabs.

    Under any labelling, a feature's difference in means is a linear map of the units' sums.
    """

    rows: np.ndarray  # (slabs, length)
    weights: np.ndarray  # (slabs, length)
    pooling: np.ndarray  # (slabs,): turns the slabs' sums into the pooled mean
    merge: Any  # sparse (units, slabs), or None if each slab is a unit
    noise: np.ndarray  # turns squared sums into a variance: units' if exact, otherwise slabs'
    heaviest: float  # the most that one row, or one flipped cluster, moves a share
    # Unless signs are flipped: how many are alike in each unit, and how many are the numerator's.
    sizes: np.ndarray | None = None
    observed: np.ndarray | None = None
    outlier: int | None = None  # the unit of the heaviest row, if that stands out
    is_paired: bool = False  # each cluster is alike in both samples, so a flip swaps its halves
    edf: float = np.inf  # the degrees of freedom of the noise, if a heavy row stands out

    def __len__(self) -> int:
        return len(self.rows) if self.merge is None else self.merge.shape[0]

    @property
    def is_exact(self) -> bool:
        """Whether the labellings are equally likely if f = g, at any size."""
        return self.sizes is not None or self.is_paired

    def histograms(self, bins: np.ndarray, count: int) -> np.ndarray:
        """Each slab's weight in each of `count` bins, given the bins of `rows.ravel()`."""
        cells = bins.reshape(self.rows.shape) + count * np.arange(len(self.rows))[:, None]
        sums = np.bincount(cells.ravel(), self.weights.ravel(), count * len(self.rows))
        return sums.reshape(-1, count).astype(np.float32)

    def differences(self, sums: np.ndarray, contrasts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Differences in means, as (features, labellings), from sums of shape (slabs, features).

        Also gives each feature's variance, if f = g. The first labelling is the observed one.
        """
        sums, merged = self._centred(sums)
        differences = merged.T @ contrasts.T
        if self.sizes is not None:
            return differences, self.noise @ np.square(merged)
        own = np.einsum("uf,uf->f", merged, merged)
        if self.is_paired:
            return differences, own
        # Flips show none of the noise of a sample that happens to lack a rare feature. So both
        # samples' rows set a floor, which sinks where shared clusters cancel the noise, and the
        # draws are widened towards it by the few heavy rows that could have been missed.
        typical = self.noise @ np.square(sums)
        variances = np.maximum(own, typical * min(own.sum() / (typical.sum() + 1e-30), 1))
        widened = np.minimum(variances, own + _UNSEEN_ROWS * self.heaviest**2)
        differences[:, 1:] *= np.sqrt((widened + 1e-30) / (own + 1e-30))[:, None]
        return differences, variances

    def for_screen(self, sums: np.ndarray) -> tuple[np.ndarray, int, np.ndarray]:
        """From the slabs' sums, one pair's `sums`, `chosen` and `doubts` in a `SplitJob`."""
        centred, merged = self._centred(sums)
        doubts = np.zeros(merged.shape[1])
        if self.observed is not None:
            is_chosen = self.observed == (2 * self.observed.sum() <= len(self))
            return merged[np.argsort(~is_chosen, kind="stable")], int(is_chosen.sum()), doubts
        if not self.is_paired:
            # As in `differences`, but far in the tail only shared clusters may lower the floor.
            floor = self.noise @ np.square(centred)
            if (abs(self.merge).sum(1) > abs(self.merge.sum(1))).any():
                floor = self.differences(sums, np.ones((1, len(self))))[1]
            doubts = (floor - np.square(merged).sum(0)).clip(0)
            if self.outlier is not None:
                doubts += _UNSEEN_ROWS * merged[self.outlier] ** 2
        return merged, 0, doubts

    def _centred(self, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The slabs' sums about the pooled means, and the units'."""
        sums = sums - np.outer(self.weights.sum(1), self.pooling @ sums)
        return sums, sums if self.merge is None else self.merge @ sums

    def contrasts(self, draws: int, rng: np.random.Generator) -> np.ndarray:
        """The maps from centred sums to differences in means, as (1 + draws, units)."""
        if self.sizes is None or self.observed is None:
            signs = 2 * rng.integers(2, size=(draws, len(self))).astype(np.float32) - 1
            if self.outlier is not None:
                # A long tail of weights is usually under-sampled, so the heaviest row stands for
                # those that were missed too.
                signs[:, self.outlier] *= (1 + _UNSEEN_ROWS) ** 0.5
            return np.vstack([np.ones(len(self)), signs], dtype=np.float32)
        chosen = relabel_counts(self.sizes, int(self.observed.sum()), draws, rng)
        chosen = np.vstack([self.observed, chosen], dtype=float)
        mass = (chosen @ self._masses)[:, None]
        rest = self.sizes @ self._masses - mass
        return (chosen * (1 / mass + 1 / rest) - self.sizes / rest).astype(np.float32)

    @property
    def _masses(self) -> np.ndarray:
        masses = self.weights.sum(1, dtype=float)
        return masses if self.merge is None else self.merge @ masses
