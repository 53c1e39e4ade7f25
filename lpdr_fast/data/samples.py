"""Samples, and the one seam through which their rows are reached: `Sample.total`."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .clusters import mixed

T = TypeVar("T")


@dataclass(eq=False)
class Shard:
    """Rows held in memory, and whatever has been built from them."""

    columns: np.ndarray  # (columns, rows)
    weights: np.ndarray | None  # none is zero, except in a batch
    cluster_ids: np.ndarray | None = (
        None  # rows of one unit, in either sample, depend on each other
    )
    offsets: np.ndarray | None = None  # in a batch: where each fit's rows begin, then their number
    built: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return self.columns.shape[1]

    def __reduce__(self) -> tuple[Any, ...]:
        return shard_of, (self.columns, self.weights, self.cluster_ids)

    def __sizeof__(self) -> int:
        return sum(
            own.nbytes for own in (self.columns, self.weights, self.cluster_ids) if own is not None
        )

    @property
    def row_weights(self) -> np.ndarray:
        return np.ones(len(self)) if self.weights is None else self.weights

    def cached(self, key: Hashable, build: Callable[[], T]) -> T:
        # Two threads may both build; they get equal results, so either may win.
        if (found := self.built.get(key)) is None:
            found = self.built[key] = build()
        return found

    def take(self, rows: np.ndarray | slice) -> "Shard":
        weights, cluster_ids = (
            None if part is None else part[rows] for part in (self.weights, self.cluster_ids)
        )
        if isinstance(rows, slice):
            return Shard(np.ascontiguousarray(self.columns[:, rows]), weights, cluster_ids)
        return Shard(self.columns.take(rows, axis=1), weights, cluster_ids)

    def thinned(self, most: int) -> "Shard":
        return self if len(self) <= most else self.take(spread_rows(len(self), most))


class NoRows(Shard):
    """Stands for rows that were left behind. Whatever reaches for them is told so."""

    def __init__(self) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        if name not in ("columns", "weights", "built"):
            raise AttributeError(name)
        raise ValueError(
            "this needs the samples' rows, and the model was saved without them. Use predict for "
            "the weights of any rows, or fit it again and save it with rows=True"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return NoRows, ()

    def __sizeof__(self) -> int:
        return 0

    def __repr__(self) -> str:
        return "NoRows()"


def jitter(count: int) -> np.ndarray:
    """How far along its own part of the rows each of `spread_rows` lies."""
    return np.arange(count) * 0.6180339887 % 1


@lru_cache(maxsize=16)
def spread_rows(rows: int, wanted: int) -> np.ndarray:
    """Evenly spread positions, jittered so that no period in the rows' order is hit in step."""
    edges = np.arange(wanted + 1) * rows // wanted
    return edges[:-1] + (jitter(wanted) * np.diff(edges)).astype(np.intp)


def _dense(array: np.ndarray) -> np.ndarray:
    return array if type(array) is np.ndarray and array.flags.carray else np.array(array, order="C")


def shard_of(
    columns: np.ndarray, weights: np.ndarray | None, cluster_ids: np.ndarray | None = None
) -> Shard:
    """Rows of weight zero are left out. Kernels are compiled for writable C-ordered arrays."""
    shard = Shard(_dense(columns), None if weights is None else _dense(weights), cluster_ids)
    return shard if weights is None or weights.all() else shard.take(weights.nonzero()[0])


def joined(shards: Sequence[Shard]) -> Shard:
    """The rows of each in turn. All have weights or none has, and likewise units."""
    weights, cluster_ids = (
        None if parts[0] is None else np.concatenate(parts)
        for parts in zip(*((own.weights, own.cluster_ids) for own in shards), strict=True)
    )
    return Shard(np.hstack([own.columns for own in shards]), weights, cluster_ids)


def split_shard(
    shard: Shard, counts: bool, fold: int, folds: int, seed: int, rng: np.random.Generator
) -> list[Shard]:
    """As `Sample.split`. `seed` places the units, and `rng` all other rows."""
    if counts:
        whole, signs = np.abs(shard.row_weights).astype(np.int64), np.sign(shard.row_weights)
        held = signs * rng.multinomial(whole, np.full(folds, 1 / folds))[:, fold]
        held += (shard.row_weights - signs * whole) / folds
    elif shard.cluster_ids is None:
        held = shard.row_weights * (rng.permutation(len(shard)) % folds == fold)
    else:
        # Each sample sees the same number for a unit that they share.
        held = shard.row_weights * (
            mixed(mixed(shard.cluster_ids + seed)) % np.uint64(folds) == fold
        )
    parts = [
        shard_of(shard.columns, own, shard.cluster_ids) for own in (shard.row_weights - held, held)
    ]
    if shard.weights is None and not counts:
        return [Shard(part.columns, None, part.cluster_ids) for part in parts]
    return parts


@dataclass(frozen=True, eq=False)
class Sample:
    """A sample in memory. A distributed one overrides `total` and keeps a subsample as `pilot`.

    In a batch, `rows` and the three weights are arrays, with a value for each fit, if those differ.
    """

    pilot: Shard
    is_numerator: bool
    rows: Any
    low: np.ndarray  # least value in each column; NaN where all are gaps
    high: np.ndarray
    weight: Any  # the sum of the row weights
    square_weight: Any  # of their squares; or of their sizes, where they are counts
    row_weight: Any  # what counts as one row
    counts: bool = False  # the weights count independent rows
    design_effect: float = 1.0  # how many rows tell as much as an independent one

    def total(self, function: Callable[..., T], *args: Any) -> T:
        """The sum over shards of `function(shard, *args)`, an array or a tuple of arrays."""
        return function(self.pilot, *args)

    @property
    def size(self) -> float:
        """The effective number of independent rows."""
        return self.weight**2 / (self.square_weight * self.design_effect)

    @property
    def has_equal_weights(self) -> bool:
        is_equal = (self.weight == self.square_weight) & (
            self.weight == self.rows * self.row_weight
        )
        return is_equal if isinstance(is_equal, bool) else bool(is_equal.all())

    @property
    def is_whole(self) -> bool:
        return len(self.pilot) == self.rows

    def of_pilot(self) -> "Sample":
        if self.is_whole and type(self) is Sample:
            return self
        return replace(
            sample_of(self.pilot, self.is_numerator, self.counts), design_effect=self.design_effect
        )

    @property
    def cluster_count(self) -> float:
        """Of the groups of rows that are independent of each other."""
        cluster_ids = self.pilot.cluster_ids
        return (
            self.weight
            if self.counts
            else self.rows
            if cluster_ids is None
            else len(np.unique(cluster_ids))
        )

    def split(self, fold: int, folds: int, seed: int) -> tuple["Sample", "Sample | None"]:
        """The rows outside a fold, and those in it, if any. A unit is never parted."""
        rng = np.random.default_rng([seed, self.is_numerator])
        parts = split_shard(self.pilot, self.counts, fold, folds, seed, rng)
        rest, inside = (
            sample_of(p, self.is_numerator, self.counts) if len(p) else None for p in parts
        )
        return (self, inside) if rest is None or rest.weight <= 0 else (rest, inside)

    def without_rows(self) -> "Sample":
        return Sample(NoRows(), **self.totals())

    def totals(self) -> dict[str, Any]:
        """The fields of a `Sample`, all but its rows."""
        return {item.name: getattr(self, item.name) for item in fields(Sample)[1:]}


Samples = tuple[Sample, Sample]  # the numerator, then the denominator


class Totals(NamedTuple):
    """Of some rows, none of weight zero. Those of a sample's parts can be merged."""

    rows: int
    low: np.ndarray
    high: np.ndarray
    weight: float
    size: float  # the sum of the weights' sizes
    square: float

    @classmethod
    def of(cls, shard: Shard) -> "Totals":
        rows, weights = len(shard), shard.weights
        low = np.fmin.reduce(shard.columns, axis=1, initial=np.nan)
        high = np.fmax.reduce(shard.columns, axis=1, initial=np.nan)
        if weights is None:
            return cls(rows, low, high, float(rows), float(rows), float(rows))
        with np.errstate(over="ignore"):  # such weights are then given another scale
            sums = weights.sum(), np.abs(weights).sum(), np.square(weights).sum()
        return cls(rows, low, high, *map(float, sums))

    def merged(self, later: "Totals") -> "Totals":
        ends = np.fmin(self.low, later.low), np.fmax(self.high, later.high)
        sums = self.weight + later.weight, self.size + later.size, self.square + later.square
        return Totals(self.rows + later.rows, *ends, *sums)

    def sample(self, pilot: Shard, is_numerator: bool, counts: bool) -> Sample:
        noise = (self.size, 1.0) if counts else (self.square, self.size / self.rows)
        return Sample(
            pilot, is_numerator, self.rows, self.low, self.high, self.weight, *noise, counts
        )


def sample_of(shard: Shard, is_numerator: bool, counts: bool = False) -> Sample:
    return Totals.of(shard).sample(shard, is_numerator, counts)


def total_of_both(samples: Samples, function: Callable[..., T], *args: Any) -> tuple[T, T]:
    """Totals of `function(shard, is_numerator, *args)`, for the numerator and the denominator."""
    numerator, denominator = samples
    return numerator.total(function, True, *args), denominator.total(function, False, *args)
