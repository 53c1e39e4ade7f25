"""The statistic of a screen: which features it compares, and what each one counts for.

Each feature has a z score, and a prior share. It adds max(share^(3/4) z², z² + 2 log share): a
little while it may be noise, and all of z² less the price of the search once it stands out.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ...engine.screening import FORMS, tail_pvalues, wave_sums
from .columns import WAVES, bin_levels, waves_at

_RANKS = 4096  # at which the waves are tabulated
_MOST_LEVELS = 64  # of a column, beyond which the rarer ones share indicators
_MOST_PRODUCTS = 64  # unless the columns are more
_PRODUCTS_SHARE = 0.5  # of all the products' first waves, where all the columns' have 1
_SLOPE_POWER = 0.75


@cache
def _wave_table() -> np.ndarray:
    return np.ascontiguousarray(waves_at((np.arange(_RANKS) + 0.5) / _RANKS).T)


class Scores(NamedTuple):
    """The features of some columns, as `kernels.waves` lists them."""

    widths: np.ndarray
    products: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(cls, widths: np.ndarray, owners: np.ndarray) -> "Scores":
        """For columns with so many waves. Those with one owner are its levels, or its gaps."""
        columns = np.arange(len(widths)).repeat(widths)
        waves = np.concatenate([np.arange(width) for width in widths])
        siblings = np.bincount(owners)[owners]
        within = np.where(widths > 1, 1, 1 / siblings)[columns] / (1 + waves) ** 2
        # Products of the likeliest forms come first, and among those, of the nearest columns.
        [forms] = (waves < FORMS).nonzero()
        left, right = (forms[own] for own in np.triu_indices(len(forms), 1))
        distance, count = owners[columns[right]] - owners[columns[left]], owners.max() + 1
        both = within[left] * within[right]
        order = np.lexsort([distance, -both])
        kept = order[distance[order] > 0][: max(_MOST_PRODUCTS, count)]
        products = (FORMS * columns + waves)[np.column_stack([left[kept], right[kept]])]
        pairs = max(min(count * (count - 1) // 2, len(kept)), 1)
        return cls(widths, products, np.r_[within / count, both[kept] * _PRODUCTS_SHARE / pairs])

    @classmethod
    def of_numbers(cls, count: int) -> "Scores":
        """For so many columns, with no gaps."""
        return cls.of(np.full(count, WAVES), np.arange(count))

    def sums(self, columns: np.ndarray, workers: int, **rows: np.ndarray) -> np.ndarray:
        """Of each feature over each slot, for the other fields of a `WaveJob`."""
        tables = {"waves": _wave_table(), "widths": self.widths, "products": self.products}
        return wave_sums(columns, workers=workers, **tables, **rows)

    def share_explained(self, columns: np.ndarray, values: np.ndarray, workers: int) -> float:
        """About how much of the variance of some values at the rows the features account for."""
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

    def pvalues(self, sums: np.ndarray, workers: int, **cluster_ids: Any) -> np.ndarray:
        """Of each pair, for the other fields of a `SplitJob`."""
        slopes, prices = self.shares**_SLOPE_POWER, -2 * np.log(self.shares)
        return tail_pvalues(sums, workers=workers, slopes=slopes, prices=prices, **cluster_ids)


def as_numbers(
    columns: np.ndarray, is_category: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, Scores]:
    """One pair's columns with levels and gaps as indicators, which need only one wave each."""
    found: list[tuple[np.ndarray, int, int]] = []
    for owner, (values, is_coded) in enumerate(zip(columns, is_category, strict=True)):
        if is_coded:
            binned = bin_levels(values, np.arange(len(values)), shares, _MOST_LEVELS)
            levels = range(max(binned.curves.shape[1], 1))
            found += [(binned.bins == level, 1, owner) for level in levels]
        else:
            found.append((values, WAVES, owner))
            found += [(np.isnan(values), 1, owner)] * bool(np.isnan(values).any())
    numbers, widths, owners = map(np.array, zip(*found, strict=True))
    return numbers.astype(float, copy=False), Scores.of(widths, owners)
