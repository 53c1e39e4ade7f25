"""Units: groups of rows that depend on each other.

They are the user's clusters; or else rows that are repeated wholesale, or shared by both samples.
"""

from collections.abc import Sequence

import numpy as np

FEW_TIES = 0.05  # of the smaller sample: so many equal rows change no error by much
_MANY_ROWS = 100_000
_LEAST_DISPERSION = 0.02  # a sample against itself has no noise at all


def mixed(keys: np.ndarray) -> np.ndarray:
    """Scrambles whole numbers, by the multiplier of Fibonacci hashing."""
    keys = keys.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return keys ^ (keys >> np.uint64(29))


def row_keys(columns: np.ndarray) -> np.ndarray:
    """A number for each row, equal only for equal rows."""
    keys = np.zeros(columns.shape[1], dtype=np.uint64)
    for column in columns:
        bits = (column + 0.0).view(np.uint64)
        keys = mixed(keys + (bits ^ (bits >> np.uint64(32))))
    return keys


def _are_distinct(x: np.ndarray, y: np.ndarray) -> bool:
    keys = np.sort(np.concatenate([row_keys(x), row_keys(y)]))
    return np.count_nonzero(keys[1:] == keys[:-1]) < FEW_TIES * min(x.shape[1], y.shape[1])


def _some_with_copies(columns: np.ndarray) -> np.ndarray:
    """Those rows whose first cell ends in four given bits. Equal rows are taken together."""
    return columns[:, columns[0].view(np.uint8)[::8] & 15 == 5]


def find_units(x: np.ndarray, y: np.ndarray) -> list[np.ndarray] | None:
    """Units of equal rows, where there are more of those than chance explains."""
    n, smaller = x.shape[1], min(x.shape[1], y.shape[1])
    if smaller > _MANY_ROWS and _are_distinct(_some_with_copies(x), _some_with_copies(y)):
        return None
    if _are_distinct(x, y):
        return None
    keys = np.concatenate([row_keys(x), row_keys(y)])
    distinct, groups = np.unique(keys, return_inverse=True)
    sides = [groups[:n], groups[n:]]
    a, b = (np.bincount(side, minlength=len(distinct)).astype(float) for side in sides)
    # Equal rows of a few whole numbers or levels need be no copies, whichever sample has them.
    is_detailed = len(x) > 2 or bool(np.nan_to_num(x % 1).any())
    if is_detailed and (most := max(_most_copies(a, b), _most_copies(b, a))):
        return [side + len(distinct) * (occurrence(side) // most) for side in sides]
    # Ties across the samples are, by Cauchy and Schwarz, no likelier than ties within them.
    chance = np.sqrt((a * (a - 1)).sum() * (b * (b - 1)).sum())
    if (a * b).sum() - chance < max(0.8 * np.minimum(a, b).sum(), 4 * np.sqrt(chance + 1)):
        return None
    return [side + len(distinct) * occurrence(side) for side in sides]


def _most_copies(own: np.ndarray, other: np.ndarray) -> int:
    """Of a row that is repeated wholesale, or 0. A larger group is a heap of independent rows.

    Discrete data tie across the samples too. Many ties within one alone come of a join.
    """
    alone = own[(own > 0) & (other == 0)]
    if len(alone) < 10 or alone.sum() < 0.5 * own.sum() or np.mean(alone > 1) < 0.1:
        return 0
    return 0 if np.median(alone) > len(alone) else 2 * int(np.quantile(alone, 0.95))


def occurrence(groups: np.ndarray) -> np.ndarray:
    """How many earlier rows are in each row's group."""
    order, earlier = np.argsort(groups, kind="stable"), np.empty_like(groups)
    earlier[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return earlier


def noise_sums(
    effects: np.ndarray,
    weights: np.ndarray,
    units: np.ndarray | None,
    masses: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The variance of each weighted sum of `effects`, and what it would be for so many rows.

    `effects` has shape (sums, rows). The rows of a unit must be next to each other. Each row
    counts as its `masses`, or else as the size of its weight.
    """
    weighted = effects * weights
    if units is not None:
        weighted = np.add.reduceat(weighted, np.flatnonzero(np.diff(units, prepend=-1)), axis=1)
    plain = np.einsum("kr,kr,r->k", effects, effects, np.abs(weights) if masses is None else masses)
    return np.einsum("ku,ku->k", weighted, weighted), plain


def dispersion(sums: Sequence[np.ndarray] | np.ndarray, weights: np.ndarray) -> float:
    """The design effect of a group of sums, from their `noise_sums`."""
    total = float(sums[1].sum())
    ratio = float(sums[0].sum()) / total if total > 0 else 1.0
    return max(ratio, _LEAST_DISPERSION * float(np.abs(weights).min()))


def window_copies(
    places: np.ndarray, weights: np.ndarray, split: int, units: np.ndarray, kept_share: float = 1.0
) -> float:
    """How many rows tell a local fit as much as an independent one, for `places` in windows.

    The first `split` rows are the numerator's. A subsample that holds `kept_share` of the rows
    meets only that share of the others in each row's unit.
    """
    turns = np.arange(1, 9)[:, None] * (1 + np.arange(len(places))) ** 0.5
    phases = np.einsum("wa,ar->wr", 2 * np.sin(2.4 * turns), places)
    effects, order = np.vstack([np.cos(phases), np.sin(phases)]), np.argsort(units, kind="stable")
    for own, sign in (slice(split), 1), (slice(split, None), -1):
        effects[:, own] -= np.average(effects[:, own], axis=1, weights=weights[own])[:, None]
        effects[:, own] *= sign / weights[own].sum()
    actual = noise_sums(effects[:, order], weights[order], units[order])[0]
    ratio = dispersion([actual, noise_sums(effects, weights, None)[0]], np.ones(1))
    return ratio + max(ratio - 1, 0) * (1 / kept_share - 1)
