"""From features to statistics, under many labellings at once.

Each family asks two questions: did a few of its terms move a lot, and did many move a little?
"""

from collections import defaultdict

import numpy as np

from .clusters import Units
from .features import Block, Features

# Of the level, for a few terms and for many. Simple changes are the common ones.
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
_MOVED_TERMS = 2  # that "a few" expects
_PRIOR_ROWS = (
    2  # added to each variance, or features that hold a row or two would set every maximum
)


def feature_statistics(
    features: Features, cluster_ids: Units, contrasts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Statistics of shape (tests, labellings), and each test's share of the level."""
    few: dict[str, np.ndarray] = defaultdict(lambda: np.full(len(contrasts), -np.inf))
    many: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(contrasts)))
    terms: dict[str, list[np.ndarray]] = defaultdict(list)
    for block in features.blocks():
        if not block.sums.shape[1]:
            continue
        gains = _gains(block, cluster_ids, contrasts)
        many[block.family] += gains.sum(0)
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
            few[block.family] = np.logaddexp(few[block.family], top + np.log(total))
    for family, parts in terms.items():
        # Each column may have moved by itself, so two that did add their evidence.
        factors = np.vstack(parts) + np.log(_MOVED_TERMS / len(parts))
        few[family] = np.logaddexp(0, factors).sum(0)
    tests = [
        (found[family], share)
        for family in many
        for found, share in zip((few, many), _SHARES[family], strict=True)
        if share
    ]
    return np.array([values for values, _ in tests]), np.array([share for _, share in tests])


def _gains(block: Block, cluster_ids: Units, contrasts: np.ndarray) -> np.ndarray:
    """Half of each feature's shrunken, squared z score, as (features, labellings)."""
    differences, variances = cluster_ids.differences(block.sums, contrasts)
    if block.shrinkage is None:
        scales = np.full(1, 1 / (2 * variances.max() + 1e-30))
    else:
        scales = block.shrinkage / (2 * (variances + _PRIOR_ROWS * cluster_ids.heaviest**2))
    differences *= np.sqrt(scales).astype(np.float32)[:, None]
    return np.square(differences, out=differences)
