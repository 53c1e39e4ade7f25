"""Samples, and the one seam through which their rows are reached: `Sample.total`."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")


@dataclass(eq=False)
class Shard:
    """Rows held in memory, and whatever has been built from them."""

    columns: np.ndarray  # (axes, rows)
    weights: np.ndarray | None  # positive
    _built: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return self.columns.shape[1]

    def __reduce__(self) -> tuple[Any, ...]:
        return shard_of, (self.columns, self.weights)

    def cached(self, key: Hashable, build: Callable[[], T]) -> T:
        # Two threads may both build; they get equal results, so either may win.
        if key not in self._built:
            self._built[key] = build()
        return self._built[key]

    def forget(self) -> None:
        self._built.clear()

    def thinned(self, most: int) -> "Shard":
        if len(self) <= most:
            return self
        rows = _spread_rows(len(self), most)
        return Shard(
            self.columns.take(rows, axis=1), None if self.weights is None else self.weights[rows]
        )


@lru_cache(maxsize=16)
def _spread_rows(rows: int, wanted: int) -> np.ndarray:
    """Evenly spread positions, jittered so that no period in the rows' order is hit in step."""
    steps = np.arange(wanted)
    edges = np.arange(wanted + 1) * rows // wanted
    return edges[:-1] + (steps * 0.6180339887 % 1 * np.diff(edges)).astype(np.intp)


def shard_of(columns: np.ndarray, weights: np.ndarray | None) -> Shard:
    """Rows of weight zero are left out. Kernels are compiled for writable C-ordered arrays."""
    if weights is not None:
        if not weights.all():
            columns, weights = columns[:, weights > 0], weights[weights > 0]
        weights = np.require(weights, requirements=["C", "W", "E"])
    return Shard(np.require(columns, requirements=["C", "W", "E"]), weights)


@dataclass(frozen=True, eq=False)
class Sample:
    """A sample in memory. A distributed one overrides `total` and keeps a subsample as `pilot`."""

    pilot: Shard
    is_numerator: bool
    rows: int
    low: np.ndarray  # least value in each column
    high: np.ndarray
    weight: float  # the sum of the row weights
    square_weight: float
    row_weight: float  # what counts as one row
    copies: float = 1.0  # how many times a typical row has been repeated

    def total(self, function: Callable[..., T], *args: Any) -> T:
        """The sum over shards of `function(shard, *args)`, an array or a tuple of arrays."""
        return function(self.pilot, *args)

    @property
    def size(self) -> float:
        """The effective number of independent rows."""
        return self.weight**2 / (self.square_weight * self.copies)

    @property
    def is_whole(self) -> bool:
        return len(self.pilot) == self.rows

    def of_pilot(self) -> "Sample":
        if self.is_whole and type(self) is Sample:
            return self
        return replace(sample_of(self.pilot, self.is_numerator), copies=self.copies)


def sample_of(shard: Shard, is_numerator: bool) -> Sample:
    rows, weights = len(shard), shard.weights
    sums = float(rows), float(rows), 1.0
    if weights is not None:
        # Whole-number weights count rows, so they act exactly as repeated rows would.
        counts = weights.max() < 2**53 and (weights == np.rint(weights)).all()
        one = 1 if counts else weights.mean()
        sums = float(weights.sum()), float(np.square(weights).sum()), float(one)
    return Sample(shard, is_numerator, rows, shard.columns.min(1), shard.columns.max(1), *sums)


def total_of_both(
    samples: tuple[Sample, Sample], function: Callable[..., T], *args: Any
) -> tuple[T, T]:
    """Totals of `function(shard, is_numerator, *args)`, for the numerator and the denominator."""
    numerator, denominator = samples
    return numerator.total(function, True, *args), denominator.total(function, False, *args)
