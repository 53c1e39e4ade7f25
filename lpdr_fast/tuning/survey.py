"""A first look at the pooled rows: scales, quantiles, redundant columns and repeated rows."""

from dataclasses import dataclass, replace

import numpy as np

from ..data.samples import Shard
from ..engine.scaling import Scaling

_KNOTS = 1024
_REDUNDANT = 1e-7  # a column is redundant if earlier ones leave this share of its variance
_CHUNK = 65_536


@dataclass(frozen=True, eq=False)
class Survey:
    scaling: Scaling
    knots: np.ndarray  # (axes, knots): evenly spaced quantiles
    distinct: np.ndarray  # how many values each column takes
    axes: np.ndarray  # the columns that are neither constant nor redundant
    correlation: np.ndarray  # of all the columns

    def with_one_spread(self) -> "Survey":
        spread = self.scaling.spread
        common = np.exp(np.log(spread[self.axes]).mean()) if len(self.axes) else 1.0
        return replace(self, scaling=replace(self.scaling, spread=np.full_like(spread, common)))

    def edges(self, axis: int, bins: int) -> np.ndarray:
        """Cuts with density sqrt(the data's), which resolves both peaks and tails."""
        knots = self.knots[axis]
        gaps = knots[1:] - knots[:-1]
        if np.count_nonzero(gaps) < bins:
            return (knots[:-1] + gaps / 2)[gaps > 0]
        measure = np.concatenate(([0], np.sqrt(gaps).cumsum()))
        # The odd offset keeps a cut from landing on a value, where rounding would pick its side.
        return np.interp((np.arange(1, bins) + 0.0137) / bins * measure[-1], measure, knots)


def survey(numerator: Shard, denominator: Shard) -> Survey:
    # A small sample that lies apart from a large one is not wild.
    most_wild = min(4, min(len(numerator), len(denominator)) // 6)
    described = [
        _describe(np.concatenate(pair), most_wild)
        for pair in zip(numerator.columns, denominator.columns, strict=True)
    ]
    table, knots, distinct = (np.array(part) for part in zip(*described, strict=True))
    scaling = Scaling(*table.T.copy())
    axes = (distinct > 1).nonzero()[0]
    correlation = np.eye(len(distinct))
    if len(axes) > 1:
        products = _products(axes, scaling, (numerator, denominator))
        covariance = products[1:, 1:] - np.outer(products[0, 1:], products[0, 1:] / products[0, 0])
        deviations = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
        correlation[np.ix_(axes, axes)] = covariance / deviations / deviations[:, None]
        axes = axes[_are_independent(products)[1:]]
    return Survey(scaling, knots, distinct, axes, correlation)


def _describe(values: np.ndarray, most_wild: int) -> tuple[tuple[float, ...], np.ndarray, int]:
    values.sort()
    count = len(values)
    # A few wild rows are pulled in to just beyond the rest, so that they change nothing else.
    wild = min(most_wild, count // 20)
    margin = 0.25 * (values[-1 - wild] - values[wild]) or np.inf
    low, high = max(values[0], values[wild] - margin), min(values[-1], values[-1 - wild] + margin)
    knots = values[np.linspace(0, count - 1, min(count, _KNOTS) + 1).astype(np.intp)].clip(
        low, high
    )
    distinct = 1 + np.count_nonzero(values[1:] != values[:-1])
    tail = max(count // 100, wild)
    if values[tail] < values[-1 - tail]:
        values.clip(values[tail], values[-1 - tail], out=values)
    centre = values.mean()
    values -= centre
    values /= (scale := max(-values[0], values[-1]) or 1.0)  # tiny values would square to zero
    spread = scale * np.sqrt(np.einsum("i,i", values, values) / count) if distinct > 1 else 1.0
    return (low, high, centre, spread), knots, int(distinct)


def _products(axes: np.ndarray, scaling: Scaling, shards: tuple[Shard, ...]) -> np.ndarray:
    """Sums of products of 1 and the scaled columns."""
    products = np.zeros((len(axes) + 1, len(axes) + 1))
    for shard in shards:
        for start in range(0, len(shard), _CHUNK):
            rows = shard.columns[axes, start : start + _CHUNK] - scaling.centre[axes, None]
            rows = np.vstack([np.ones(rows.shape[1]), rows / scaling.spread[axes, None]])
            # Shrinking a whole row keeps any linear relation, and tames an outlier.
            rows /= np.abs(rows).max(0)
            products += rows @ rows.T
    return products


def _are_independent(products: np.ndarray) -> np.ndarray:
    """Which columns the earlier ones do not determine."""
    floors, kept = _REDUNDANT * products.diagonal(), np.zeros(len(products), dtype=bool)
    for i in range(len(products)):
        kept[i] = products[i, i] > floors[i]
        if kept[i]:
            products = products - np.outer(products[i], products[i] / products[i, i])
    return kept


def count_copies(shards: tuple[Shard, Shard], scaling: Scaling) -> list[float]:
    """How many times the typical row of each sample appears in it, other than by chance.

    Discrete data tie across the samples too. Ties within one sample alone are copies, as
    resampling or a join makes, and add no information.
    """
    keys = [np.sort(row_keys(shard.columns, scaling)) for shard in shards]
    copies = []
    for own, other in keys, keys[::-1]:
        changes = own[1:] != own[:-1]
        if np.count_nonzero(changes) > 0.98 * len(changes):
            copies.append(1.0)
            continue
        starts = np.concatenate(([0], changes.nonzero()[0] + 1))
        counts = np.diff(starts, append=len(own))
        alone = other[np.searchsorted(other, own[starts]).clip(max=len(other) - 1)] != own[starts]
        counts = np.sort(counts[alone])
        if len(counts) < 10 or counts.sum() < 0.5 * len(own):
            copies.append(1.0)
        else:
            counts = counts.clip(max=counts[int(0.95 * len(counts))])
            copies.append(float(counts @ counts / counts.sum()))
    return copies


def row_keys(columns: np.ndarray, scaling: Scaling) -> np.ndarray:
    """A number for each row, equal only for equal rows, whose order ignores the units."""
    keys = np.zeros(columns.shape[1])
    for axis, column in enumerate(columns):
        keys += (column - scaling.centre[axis]) * (np.exp(np.sin(axis)) / scaling.spread[axis])
    return keys
