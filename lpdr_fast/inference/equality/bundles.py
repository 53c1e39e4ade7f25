"""The bundles of rows whose labels are redrawn, and the differences in means that they give.

There are two ways to redraw. If the bundles are exchangeable, their labels are permuted, which is
exact. Otherwise the sign of each bundle's contribution is flipped, which is a wild bootstrap.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..permutation import relabel_counts

_UNSEEN_ROWS = 3  # By the rule of three, a count of zero is plausible up to this mean.


@dataclass(frozen=True, eq=False)
class Bundles:
    """Rows in bundles, and the rule by which the bundles are relabelled.

    The rows are stored in slabs, which are lists of one length, padded with weight zero. A bundle
    is a signed sum of slabs. Under any labelling, a feature's difference in means is a linear
    function of its sums over the bundles.
    """

    rows: np.ndarray  # (slabs, length); these are positions in the pooled samples.
    weights: np.ndarray  # (slabs, length)
    pooling: np.ndarray  # (slabs,); this turns the slabs' sums into the pooled mean.
    merge: Any  # This is a sparse matrix (bundles, slabs), or None if each slab is a bundle.
    # This turns squared sums into a variance: the bundles' if permuted, and the slabs' if flipped.
    noise: np.ndarray
    heaviest: float  # One row, or one flipped cluster, moves a share by at most this much.
    # The next two are None if signs are flipped. Under counts, a bundle stands for many equal rows.
    sizes: np.ndarray | None = None  # Each bundle stands for so many.
    observed: np.ndarray | None = None  # So many of those are in the numerator.
    outlier: int | None = None  # This bundle holds the heaviest row, if that row stands out.
    is_paired: bool = False  # Each cluster has two equal halves, so a flip swaps them.
    dof: float = np.inf  # The variance has so many degrees of freedom, if there is an outlier.

    def __len__(self) -> int:
        return len(self.rows) if self.merge is None else self.merge.shape[0]

    @property
    def is_exact(self) -> bool:
        """Whether the labellings are equally likely if f = g, at any size."""
        return self.sizes is not None or self.is_paired

    @property
    def row_shares(self) -> np.ndarray:
        """The absolute weight of each of `rows.ravel()` in the pooled distribution."""
        return np.abs(self.weights * self.pooling[:, None]).ravel()

    def histograms(self, bins: np.ndarray, count: int) -> np.ndarray:
        """Returns each slab's weight in each of `count` bins, given the bins of `rows.ravel()`."""
        cells = bins.reshape(self.rows.shape) + count * np.arange(len(self.rows))[:, None]
        sums = np.bincount(cells.ravel(), self.weights.ravel(), count * len(self.rows))
        return sums.reshape(-1, count).astype(np.float32)

    def differences(self, sums: np.ndarray, contrasts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the features' differences in means, and their variances if f = g.

        `sums` has the shape (slabs, features), and the differences (features, labellings). The
        first labelling is the observed one.
        """
        sums, merged = self._centred(sums)
        differences = merged.T @ contrasts.T
        if self.sizes is not None:
            return differences, self.noise @ np.square(merged)
        of_flips = np.einsum("uf,uf->f", merged, merged)
        if self.is_paired:
            return differences, of_flips
        # If a sample happens to lack a rare feature, flips show none of that sample's noise. So the
        # pooled rows set a floor on the variance, which is lowered where shared clusters cancel the
        # noise. The draws are widened towards that floor, by at most the few heavy rows that could
        # have been missed.
        pooled = self.noise @ np.square(sums)
        variances = np.maximum(of_flips, pooled * min(of_flips.sum() / (pooled.sum() + 1e-30), 1))
        widened = np.minimum(variances, of_flips + _UNSEEN_ROWS * self.heaviest**2)
        differences[:, 1:] *= np.sqrt((widened + 1e-30) / (of_flips + 1e-30))[:, None]
        return differences, variances

    def for_splitting(self, sums: np.ndarray) -> tuple[np.ndarray, int, np.ndarray]:
        """Converts the slabs' sums to the form that `kernels.splitting` takes.

        Returns the bundles' centred sums, with the smaller sample's first; that sample's number of
        bundles, or 0 to flip signs; and each feature's variance beyond what flips show.
        """
        centred, merged = self._centred(sums)
        extra_variances = np.zeros(merged.shape[1])
        if self.observed is not None:
            is_chosen = self.observed == (2 * self.observed.sum() <= len(self))
            return (
                merged[np.argsort(~is_chosen, kind="stable")],
                int(is_chosen.sum()),
                extra_variances,
            )
        if not self.is_paired:
            # As in `differences`, but far in the tail only shared clusters may lower the floor.
            floor = self.noise @ np.square(centred)
            has_shared_clusters = (abs(self.merge).sum(1) > abs(self.merge.sum(1))).any()
            if has_shared_clusters:
                floor = self.differences(sums, np.ones((1, len(self))))[1]
            extra_variances = (floor - np.square(merged).sum(0)).clip(0)
            if self.outlier is not None:
                extra_variances += _UNSEEN_ROWS * merged[self.outlier] ** 2
        return merged, 0, extra_variances

    def _centred(self, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the slabs' sums about the pooled means, and then the bundles'."""
        sums = sums - np.outer(self.weights.sum(1), self.pooling @ sums)
        return sums, sums if self.merge is None else self.merge @ sums

    def contrasts(self, draws: int, rng: np.random.Generator) -> np.ndarray:
        """Returns the coefficients that turn the bundles' centred sums into differences in means.

        The shape is (1 + draws, bundles): the observed labelling, and then random ones.
        """
        if self.sizes is None or self.observed is None:
            signs = 2 * rng.integers(2, size=(draws, len(self))).astype(np.float32) - 1
            if self.outlier is not None:
                # A long tail of weights is usually under-sampled, so the heaviest row stands for
                # those that were missed too.
                signs[:, self.outlier] *= (1 + _UNSEEN_ROWS) ** 0.5
            return np.vstack([np.ones(len(self)), signs], dtype=np.float32)
        chosen = relabel_counts(self.sizes, int(self.observed.sum()), draws, rng)
        chosen = np.vstack([self.observed, chosen], dtype=float)
        x_mass = (chosen @ self._masses)[:, None]
        y_mass = self.sizes @ self._masses - x_mass
        return (chosen * (1 / x_mass + 1 / y_mass) - self.sizes / y_mass).astype(np.float32)

    @property
    def _masses(self) -> np.ndarray:
        masses = self.weights.sum(1, dtype=float)
        return masses if self.merge is None else self.merge @ masses
