"""The statistic of `Fits.test`, whose features are waves in the columns' ranks, and products.

Each feature has a z score and a prior share. It adds max(share^(3/4) z², z² + 2 log share) to the
statistic. That is a little while it may be noise, and all of z² less a penalty for the search once
it stands out.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ...engine.pair_tests import FORMS, tail_pvalues, wave_sums
from .columns import WAVES, bin_levels, waves_at

_RANKS = 4096  # The waves are tabulated at so many ranks.
_MOST_LEVELS = 64  # A column's rarer levels share indicators, so that it has at most so many.
_MOST_PRODUCTS = 64  # There are at most so many, or one for each column if that is more.
_PRODUCTS_SHARE = 0.5  # The products of first waves share this, where the first waves share 1.
_SLOPE_POWER = 0.75


@cache
def _wave_table() -> np.ndarray:
    return np.ascontiguousarray(waves_at((np.arange(_RANKS) + 0.5) / _RANKS).T)


class WaveStatistic(NamedTuple):
    """The features of some columns, in the order of `kernels.waves`, with their prior shares."""

    widths: np.ndarray  # Each column has so many waves.
    products: np.ndarray  # (products, 2)
    shares: np.ndarray  # (features,)

    @classmethod
    def of(cls, widths: np.ndarray, owners: np.ndarray) -> "WaveStatistic":
        """Chooses the features for columns with these `widths`.

        `owners` holds the user's column that each came from. One of those may give several
        indicators, for its levels or its missing values.
        """
        columns = np.arange(len(widths)).repeat(widths)
        waves = np.concatenate([np.arange(width) for width in widths])
        owner_count = owners.max() + 1
        siblings = np.bincount(owners)[owners]
        shares = np.where(widths > 1, 1, 1 / siblings)[columns] / (1 + waves) ** 2

        [factors] = (waves < FORMS).nonzero()
        left, right = (factors[index] for index in np.triu_indices(len(factors), 1))
        distance = owners[columns[right]] - owners[columns[left]]
        product_shares = shares[left] * shares[right]
        # Products with the greatest shares come first, and among those, of the nearest columns.
        order = np.lexsort([distance, -product_shares])
        kept = order[distance[order] > 0][: max(_MOST_PRODUCTS, owner_count)]
        products = (FORMS * columns + waves)[np.column_stack([left[kept], right[kept]])]
        pair_count = max(min(owner_count * (owner_count - 1) // 2, len(kept)), 1)
        product_shares = product_shares[kept] * _PRODUCTS_SHARE / pair_count
        return cls(widths, products, np.r_[shares / owner_count, product_shares])

    @classmethod
    def of_numbers(cls, count: int) -> "WaveStatistic":
        """Chooses the features for `count` numeric columns with no missing values."""
        return cls.of(np.full(count, WAVES), np.arange(count))

    def sums(self, columns: np.ndarray, workers: int, **rows: np.ndarray) -> np.ndarray:
        """Returns the sums, of shape (slots, features). `rows` holds a `WaveJob`'s other fields."""
        tables = {"waves": _wave_table(), "widths": self.widths, "products": self.products}
        return wave_sums(columns, workers=workers, **tables, **rows)

    def share_explained(self, columns: np.ndarray, values: np.ndarray, workers: int) -> float:
        """Returns about what share of the variance of the rows' `values` the features explain."""
        rows = len(values)
        correlations = self.sums(
            columns,
            workers,
            shares=np.full(rows, 1 / rows),
            weights=values / (rows * values.std()),
            slots=np.zeros(rows, dtype=np.int64),
            offsets=np.array([0, rows]),
        )
        return float(np.square(correlations).sum().clip(1 / rows, 1))

    def pvalues(self, sums: np.ndarray, workers: int, **pairs: Any) -> np.ndarray:
        """Returns each pair's p-value. `pairs` holds the kernel's other fields."""
        slopes, penalties = self.shares**_SLOPE_POWER, -2 * np.log(self.shares)
        return tail_pvalues(sums, workers=workers, slopes=slopes, penalties=penalties, **pairs)


def as_numbers(
    columns: np.ndarray, is_category: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, WaveStatistic]:
    """Turns levels and missing values into indicators. Returns the columns and their statistic.

    An indicator needs only one wave.
    """
    parts: list[tuple[np.ndarray, int, int]] = []  # Each has its values, its width and its owner.
    for owner, (values, is_coded) in enumerate(zip(columns, is_category, strict=True)):
        if is_coded:
            binned = bin_levels(values, np.arange(len(values)), shares, _MOST_LEVELS)
            levels = range(max(binned.curves.shape[1], 1))
            parts += [(binned.bins == level, 1, owner) for level in levels]
        else:
            parts.append((values, WAVES, owner))
            if np.isnan(values).any():
                parts.append((np.isnan(values), 1, owner))
    numbers, widths, owners = map(np.array, zip(*parts, strict=True))
    return numbers.astype(float, copy=False), WaveStatistic.of(widths, owners)
