"""Holds samples and their shards. Fitting reads all of a sample only through `Sample.total`."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .clusters import mixed

T = TypeVar("T")

_GOLDEN_FRACTION = 0.6180339887  # Its multiples, modulo 1, are spread as evenly as any.


@dataclass(eq=False)
class Shard:
    """Rows that are in memory together, with a cache of whatever has been built from them."""

    columns: np.ndarray  # (columns, rows)
    weights: np.ndarray | None  # In a `Sample`, no weight is zero, except in a batch.
    # Rows with one id, in either sample, depend on each other.
    cluster_ids: np.ndarray | None = None
    # In a batch, these give each fit's first row, and then the number of rows.
    offsets: np.ndarray | None = None
    built: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return self.columns.shape[1]

    def __reduce__(self) -> tuple[Any, ...]:
        return shard_of, (self.columns, self.weights, self.cluster_ids)

    def __sizeof__(self) -> int:
        arrays = self.columns, self.weights, self.cluster_ids
        return sum(array.nbytes for array in arrays if array is not None)

    @property
    def row_weights(self) -> np.ndarray:
        return np.ones(len(self)) if self.weights is None else self.weights

    def cached(self, key: Hashable, build: Callable[[], T]) -> T:
        # Two threads may both build; they get equal results, so either may win.
        if (value := self.built.get(key)) is None:
            value = self.built[key] = build()
        return value

    def take(self, rows: np.ndarray | slice) -> "Shard":
        weights = None if self.weights is None else self.weights[rows]
        cluster_ids = None if self.cluster_ids is None else self.cluster_ids[rows]
        if isinstance(rows, slice):
            return Shard(np.ascontiguousarray(self.columns[:, rows]), weights, cluster_ids)
        return Shard(self.columns.take(rows, axis=1), weights, cluster_ids)

    def used(self) -> "Shard":
        """Returns a new shard of the rows whose weight is not zero, ready for the kernels."""
        return shard_of(self.columns, self.weights, self.cluster_ids)

    def thinned(self, most: int) -> "Shard":
        """Returns at most `most` of the rows, evenly spread."""
        return self if len(self) <= most else self.take(spread_rows(len(self), most))


class NoRows(Shard):
    """The shard of a model that was saved without rows. Reading it raises a helpful error."""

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
    """Returns how far each of `spread_rows` lies along its own stretch of rows, from 0 to 1."""
    return np.arange(count) * _GOLDEN_FRACTION % 1


@lru_cache(maxsize=16)
def spread_rows(rows: int, wanted: int) -> np.ndarray:
    """Returns evenly spread row indices, jittered so as not to follow a cycle in the rows."""
    edges = np.arange(wanted + 1) * rows // wanted
    return edges[:-1] + (jitter(wanted) * np.diff(edges)).astype(np.intp)


def _dense(array: np.ndarray) -> np.ndarray:
    return array if type(array) is np.ndarray and array.flags.carray else np.array(array, order="C")


def shard_of(
    columns: np.ndarray, weights: np.ndarray | None, cluster_ids: np.ndarray | None = None
) -> Shard:
    """Returns a shard with no rows of weight zero, in the writable C order that kernels need."""
    shard = Shard(_dense(columns), None if weights is None else _dense(weights), cluster_ids)
    return shard if weights is None or weights.all() else shard.take(weights.nonzero()[0])


def joined(shards: Sequence[Shard]) -> Shard:
    """Returns the rows of each shard in turn. All or none have weights, and likewise clusters."""
    return Shard(
        np.hstack([shard.columns for shard in shards]),
        _concatenated([shard.weights for shard in shards]),
        _concatenated([shard.cluster_ids for shard in shards]),
    )


def _concatenated(parts: list[Any]) -> np.ndarray | None:
    return None if parts[0] is None else np.concatenate(parts)


def split_shard(
    shard: Shard, counts: bool, fold: int, folds: int, seed: int, rng: np.random.Generator
) -> list[Shard]:
    """Returns the rows outside a fold, and those in it.

    A count is shared out among the folds. `seed` places the clusters, and `rng` all other rows.
    """
    weights = shard.row_weights
    if counts:
        whole_counts, signs = np.abs(weights).astype(np.int64), np.sign(weights)
        inside = signs * rng.multinomial(whole_counts, np.full(folds, 1 / folds))[:, fold]
        inside += (weights - signs * whole_counts) / folds
    elif shard.cluster_ids is None:
        inside = weights * (rng.permutation(len(shard)) % folds == fold)
    else:
        # A hash puts a cluster that both samples share in the same fold of each.
        inside = weights * (mixed(mixed(shard.cluster_ids + seed)) % np.uint64(folds) == fold)
    parts = [shard_of(shard.columns, w, shard.cluster_ids) for w in (weights - inside, inside)]
    if shard.weights is None and not counts:
        return [Shard(part.columns, None, part.cluster_ids) for part in parts]
    return parts


@dataclass(frozen=True, eq=False)
class Sample:
    """A sample in memory. A distributed one overrides `total` and keeps a subsample as `pilot`.

    In a batch, `rows` and the three weights are arrays, with a value for each fit, if those differ.
    """

    pilot: Shard  # These are the rows in this process: all of them, or a random subsample.
    is_numerator: bool
    rows: Any
    low: np.ndarray  # This is each column's least value, or NaN if all are missing.
    high: np.ndarray
    weight: Any  # This is the sum of the row weights.
    square_weight: Any  # This is the sum of their squares or, for counts, of their absolute values.
    row_weight: Any  # So much weight counts as one row.
    counts: bool = False  # The weights count independent rows.
    design_effect: float = 1.0  # This many rows tell as much as one independent row.

    def total(self, function: Callable[..., T], *args: Any) -> T:
        """Sums `function(shard, *args)`, an array or a tuple of arrays, over the shards."""
        return function(self.pilot, *args)

    @property
    def size(self) -> float:
        """Returns the effective number of independent rows."""
        return self.weight**2 / (self.square_weight * self.design_effect)

    @property
    def has_equal_weights(self) -> bool:
        is_equal = (self.weight == self.square_weight) & (
            self.weight == self.rows * self.row_weight
        )
        return is_equal if isinstance(is_equal, bool) else bool(is_equal.all())

    @property
    def is_whole(self) -> bool:
        """Returns whether the pilot holds all the rows."""
        return len(self.pilot) == self.rows

    def of_pilot(self) -> "Sample":
        """Returns the pilot as a sample in memory, with this sample's design effect."""
        if self.is_whole and type(self) is Sample:
            return self
        return replace(
            sample_of(self.pilot, self.is_numerator, self.counts), design_effect=self.design_effect
        )

    @property
    def cluster_count(self) -> float:
        """Returns the number of independent groups of rows. Clusters are counted in the pilot."""
        if self.counts:
            return self.weight
        if self.pilot.cluster_ids is None:
            return self.rows
        return len(np.unique(self.pilot.cluster_ids))

    def split(self, fold: int, folds: int, seed: int) -> tuple["Sample", "Sample | None"]:
        """Returns the rows outside a fold, and those in it if any. A cluster is never parted.

        If no weight is left outside the fold, the whole sample takes that place.
        """
        rng = np.random.default_rng([seed, self.is_numerator])
        parts = split_shard(self.pilot, self.counts, fold, folds, seed, rng)
        rest, inside = (
            sample_of(p, self.is_numerator, self.counts) if len(p) else None for p in parts
        )
        return (self, inside) if rest is None or rest.weight <= 0 else (rest, inside)

    def without_rows(self) -> "Sample":
        return Sample(NoRows(), **self.totals())

    def totals(self) -> dict[str, Any]:
        """Returns all the fields of a `Sample` but its pilot."""
        return {item.name: getattr(self, item.name) for item in fields(Sample)[1:]}


Samples = tuple[Sample, Sample]  # The numerator comes first.


class Totals(NamedTuple):
    """The ranges and sums of some rows, none of weight zero. Those of parts can be merged."""

    rows: int
    low: np.ndarray
    high: np.ndarray
    weight: float
    absolute_weight: float
    square_weight: float

    @classmethod
    def of(cls, shard: Shard) -> "Totals":
        rows, weights = len(shard), shard.weights
        low = np.fmin.reduce(shard.columns, axis=1, initial=np.nan)
        high = np.fmax.reduce(shard.columns, axis=1, initial=np.nan)
        if weights is None:
            return cls(rows, low, high, float(rows), float(rows), float(rows))
        with np.errstate(over="ignore"):  # Weights that overflow are then rescaled.
            sums = weights.sum(), np.abs(weights).sum(), np.square(weights).sum()
        return cls(rows, low, high, *map(float, sums))

    def merged(self, later: "Totals") -> "Totals":
        return Totals(
            self.rows + later.rows,
            np.fmin(self.low, later.low),
            np.fmax(self.high, later.high),
            self.weight + later.weight,
            self.absolute_weight + later.absolute_weight,
            self.square_weight + later.square_weight,
        )

    def sample(self, pilot: Shard, is_numerator: bool, counts: bool) -> Sample:
        """Returns the sample that has these totals, and `pilot` as its rows in memory."""
        square = self.absolute_weight if counts else self.square_weight
        one_row = 1.0 if counts else self.absolute_weight / self.rows
        return Sample(
            pilot,
            is_numerator,
            self.rows,
            self.low,
            self.high,
            self.weight,
            square,
            one_row,
            counts,
        )


def sample_of(shard: Shard, is_numerator: bool, counts: bool = False) -> Sample:
    return Totals.of(shard).sample(shard, is_numerator, counts)


def total_of_both(samples: Samples, function: Callable[..., T], *args: Any) -> tuple[T, T]:
    """Sums `function(shard, is_numerator, *args)` over the numerator, and over the denominator."""
    numerator, denominator = samples
    return numerator.total(function, True, *args), denominator.total(function, False, *args)
