"""Turns the features into test statistics, under many labellings at once.

Each family of features gives up to two statistics. The sparse one, a log Bayes factor, asks whether
a few of its terms moved a lot. The dense one, a sum of squares, asks whether many moved a little.
"""

from collections import defaultdict

import numpy as np

from .bundles import Bundles
from .features import FeatureBlock, Features

# Each family's sparse and dense statistics get these shares of the level. Simple changes are the
# commonest, so they get the most.
_SHARES = {
    "energy": (0, 16),
    "shifts": (1.5, 1),
    "curves": (3, 1.5),
    "intervals": (1.5, 0),
    "directions": (0.5, 1),
    "pairs": (1.5, 1),
    "quadratic": (0.5, 1),
    "boxes": (0.7, 0.3),
}
_MOVED_TERMS = 2  # The sparse statistic expects so many columns to move.
# Each variance gains that of so many rows. Otherwise features that hold only a row or two would set
# every maximum.
_PRIOR_ROWS = 2


def feature_statistics(
    features: Features, bundles: Bundles, contrasts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns statistics of shape (tests, labellings), and each test's share of the level."""
    sparse: dict[str, np.ndarray] = defaultdict(lambda: np.full(len(contrasts), -np.inf))
    dense: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(contrasts)))
    terms: dict[str, list[np.ndarray]] = defaultdict(list)
    for block in features.blocks():
        if not block.sums.shape[1]:
            continue
        gains = _gains(block, bundles, contrasts)
        dense[block.family] += gains.sum(0)
        if block.shrinkage is None:
            continue
        # A term's log Bayes factor, for a normal prior on its effect.
        gains += (np.log1p(-np.asarray(block.shrinkage)) / 2).astype(np.float32).reshape(-1, 1)
        if block.is_one_term:
            gains = gains.sum(0, keepdims=True)
        if block.family in ("shifts", "curves"):
            terms[block.family].append(gains)
        else:
            top = gains.max(0)
            gains -= top
            total = np.exp(np.maximum(gains, -30, out=gains), out=gains).sum(0)
            sparse[block.family] = np.logaddexp(sparse[block.family], top + np.log(total))
    for family, parts in terms.items():
        # Each column may have moved by itself, so two that did add their evidence.
        factors = np.vstack(parts) + np.log(_MOVED_TERMS / len(parts))
        sparse[family] = np.logaddexp(0, factors).sum(0)
    tests = [
        (statistics[family], share)
        for family in dense
        for statistics, share in zip((sparse, dense), _SHARES[family], strict=True)
        if share
    ]
    return np.array([values for values, _ in tests]), np.array([share for _, share in tests])


def _gains(block: FeatureBlock, bundles: Bundles, contrasts: np.ndarray) -> np.ndarray:
    """Returns half of each feature's shrunken, squared z score, as (features, labellings)."""
    differences, variances = bundles.differences(block.sums, contrasts)
    if block.shrinkage is None:
        scales = np.full(1, 1 / (2 * variances.max() + 1e-30))
    else:
        scales = block.shrinkage / (2 * (variances + _PRIOR_ROWS * bundles.heaviest**2))
    differences *= np.sqrt(scales).astype(np.float32)[:, None]
    return np.square(differences, out=differences)
