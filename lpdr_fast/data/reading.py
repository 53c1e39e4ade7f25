"""From what the user passes to two checked samples, by the same steps in memory and on Dask."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from .census import Census, judge_counts
from .clusters import find_clusters, singleton_ids
from .columns import (
    Tallies,
    schema_of,
    tallies_of,
    untyped_columns,
    with_common_levels,
    with_empty_columns,
    with_unused,
)
from .labels import check_labels, cluster_ids_of
from .periods import with_periods
from .prepare import least_level
from .samples import Sample, Samples, Shard, shard_of
from .schema import Schema, aligned_tables
from .tables import Table, check_order_of_rows, index_of, read_table
from .weights import check_counts, check_rows, read_weights, taming_factor

T = TypeVar("T")


class Reader(Protocol):
    """Visits both samples' parts, and merges their summaries. In memory each sample is one part."""

    @property
    def headers(self) -> tuple[Table, Table]:
        """The columns' names and types, in one order."""

    @property
    def is_weighted(self) -> bool:
        """Whether either sample has row weights."""

    def tallies(self, wanted: list[int]) -> Tallies:
        """Of the columns at those places."""

    def censuses(self, schema: Schema, factors: list[float]) -> tuple[list[Census], list[Shard]]:
        """Of each sample, with its row weights times its factor; and the rows that are at hand."""


def read_with(
    reader: Reader, counts: bool | None, pools_levels: bool, allows_gaps: bool, periodic: Any
) -> tuple[Schema, Samples]:
    """`pools_levels` gives rare categories one code. With no `counts`, the rows decide."""
    tables, is_weighted = reader.headers, reader.is_weighted
    tallies = reader.tallies(untyped_columns(*tables))
    rows: Any = sum(own.length for own in next(iter(tallies.values()), ()))
    # Where a row may stand for many, it is too early to tell which levels are rare.
    pools_later = pools_levels and is_weighted and counts is not False
    least_rows = 1 if pools_later else least_level(rows) if pools_levels else None
    schema = with_periods(schema_of(*tables, tallies, least_rows, allows_gaps), periodic)
    found, pilots = reader.censuses(schema, [1.0, 1.0])
    for census, pilot, table in zip(found, pilots, tables, strict=True):
        totals = census.totals
        check_rows(totals.rows, table.label, None if pilot.weights is None else totals.weight)
    if is_weighted:
        counts, factors = judge_counts(found, pilots) if counts is None else (counts, [1.0, 1.0])
        if counts:
            rows = np.dot(factors, [own.totals.size for own in found])
        else:
            factors = [taming_factor(own.totals.size / own.totals.rows) for own in found]
        first = schema
        if pools_later:
            schema = with_common_levels(schema, _level_sizes(found, factors, counts), rows)
        if schema != first or factors != [1.0, 1.0]:
            found, pilots = reader.censuses(schema, factors)
    (x, y), counts = (own.totals for own in found), bool(counts)
    if pools_levels:
        schema = with_unused(schema, _level_sizes(found, [1.0, 1.0], counts), rows, tallies)
        schema = with_empty_columns(schema, np.isnan(np.fmin(x.low, y.low)))
    samples = x.sample(pilots[0], True, counts), y.sample(pilots[1], False, counts)
    return schema, _with_clusters(samples)


def _level_sizes(found: list[Census], factors: list[float], counts: bool) -> dict[int, np.ndarray]:
    """The rows that each level has, or stands for, in both samples together."""
    x, y = found
    if not counts:
        return {i: rows + y.level_rows[i] for i, rows in x.level_rows.items()}
    return {i: factors[0] * own + factors[1] * y.level_sizes[i] for i, own in x.level_sizes.items()}


def _with_clusters(samples: Samples) -> Samples:
    """Where only one sample has labels, each row of the other is a cluster by itself."""
    x, y = samples
    if x.pilot.cluster_ids is None and y.pilot.cluster_ids is None:
        return samples
    for sample, label in zip(samples, ("numerator", "denominator"), strict=True):
        if sample.pilot.cluster_ids is not None and not np.ptp(sample.pilot.cluster_ids):
            raise ValueError(f"{label}_clusters has one cluster; at least 2 are needed")
    x, y = (
        _labelled(own, singleton_ids(len(own.pilot), own.is_numerator))
        if own.pilot.cluster_ids is None
        else own
        for own in samples
    )
    return x, y


class SharedRows(NamedTuple):
    """The samples that many fits share, by label, and what has been read of them so far."""

    labels: set[str]
    known: dict[Hashable, Any]


@dataclass(eq=False)
class _InMemory:
    headers: tuple[Table, Table]
    weights: tuple[Any, Any]
    clusters: tuple[Any, Any]
    shared: SharedRows | None
    rows: list[Shard] = field(default_factory=list)  # in order, those of weight zero too

    @property
    def is_weighted(self) -> bool:
        return self.weights[0] is not None or self.weights[1] is not None

    def tallies(self, wanted: list[int]) -> Tallies:
        return tallies_of(self.headers, wanted)

    def censuses(self, schema: Schema, factors: list[float]) -> tuple[list[Census], list[Shard]]:
        columns = [self._once(own, Schema.encode, schema, own) for own in self.headers]
        self.rows, found, used = [], [], []
        for side, (table, factor) in enumerate(zip(self.headers, factors, strict=True)):
            weights, cluster_ids = self.weights[side], None
            if weights is not None:
                read: Any = partial(read_weights, weights)
                weights = factor * self._once(table, read, table.rows, table.label)
            if self.clusters[side] is not None:
                labels = read_table(self.clusters[side], f"{table.label}_clusters")
                check_labels(labels, labels.rows, table.rows)
                cluster_ids = cluster_ids_of(labels)
            self.rows.append(Shard(columns[side], weights, cluster_ids))
            used.append(shard_of(columns[side], weights, cluster_ids))
            found.append(Census.of(schema, self.rows[side], used[side]))
        return found, used

    def _once(self, table: Table, read: Callable[..., T], key: Hashable, *rest: Any) -> T:
        """`read(key, *rest)`, which for a shared sample is done once for each key."""
        if self.shared is None or table.label not in self.shared.labels:
            return read(key, *rest)
        if (table.label, key) not in self.shared.known:
            self.shared.known[table.label, key] = read(key, *rest)
        return self.shared.known[table.label, key]


class Reading(NamedTuple):
    schema: Schema
    samples: Samples
    denominator: Shard  # all its rows in order, those of weight zero too


def check_vectors(
    data: tuple[Any, Any], weights: tuple[Any, Any], clusters: tuple[Any, Any]
) -> None:
    """Refuses weights or clusters that are not in the order of their rows."""
    for i, own in enumerate((*weights, *clusters)):
        if own is not None:
            label, name = ("numerator", "denominator")[i % 2], ("weights", "clusters")[i // 2]
            check_order_of_rows(own, index_of(data[i % 2]), f"{label}_{name}", f"the {label}")


def read_samples(
    numerator: Any,
    denominator: Any,
    weights: tuple[Any, Any] = (None, None),
    clusters: tuple[Any, Any] = (None, None),
    counts: Any = "auto",
    *,
    pools_levels: bool = True,
    allows_gaps: bool = True,
    periodic: Any = None,
    shared: SharedRows | None = None,
) -> Reading:
    """Check and encode two samples that are in memory."""
    counts = check_counts(counts)
    tables = read_table(numerator, "numerator"), read_table(denominator, "denominator")
    check_vectors((numerator, denominator), weights, clusters)
    reader = _InMemory(aligned_tables(*tables), weights, clusters, shared)
    return Reading(*read_with(reader, counts, pools_levels, allows_gaps, periodic), reader.rows[1])


def with_clusters(samples: Samples) -> Samples:
    """Where no clusters were given, repeated and shared rows are the units."""
    x, y = samples
    if x.pilot.cluster_ids is not None or x.counts:
        return samples
    if (cluster_ids := find_clusters(x.pilot.columns, y.pilot.columns)) is None:
        return samples
    return _labelled(x, cluster_ids[0]), _labelled(y, cluster_ids[1])


def _labelled(sample: Sample, cluster_ids: np.ndarray) -> Sample:
    return replace(sample, pilot=Shard(sample.pilot.columns, sample.pilot.weights, cluster_ids))
