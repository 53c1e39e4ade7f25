"""Turns what the user passes into two checked samples, by the same steps in memory and on Dask."""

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
from .samples import Sample, Samples, Shard
from .schema import Schema, aligned_tables
from .tables import SAMPLE_LABELS, Table, check_order_of_rows, index_of, read_table
from .tallies import fewest_level_rows
from .weights import check_counts, check_rows, read_weights, rescaling_factor

T = TypeVar("T")


class Reader(Protocol):
    """A source of summaries of two samples, merged over their parts. In memory each is one part."""

    @property
    def headers(self) -> tuple[Table, Table]:
        """Returns tables that give each sample's names and types, in one order of columns."""

    @property
    def is_weighted(self) -> bool:
        """Returns whether either sample has row weights."""

    def tallies(self, wanted: list[int]) -> Tallies:
        """Returns the tallies of the columns with those indices."""

    def censuses(self, schema: Schema, factors: list[float]) -> tuple[list[Census], list[Shard]]:
        """Returns each sample's census and its rows in memory, with its weights times a factor."""


def read_with(
    reader: Reader, counts: bool | None, pools_levels: bool, allows_gaps: bool, periodic: Any
) -> tuple[Schema, Samples]:
    """Returns the schema and the two checked samples.

    `counts` says whether row weights are counts; if it is None, the rows decide. `pools_levels`
    gives all rare categories one code.
    """
    tables, is_weighted = reader.headers, reader.is_weighted
    tallies = reader.tallies(untyped_columns(*tables))
    # The number of rows matters only for categorical columns, and each of those has a tally.
    rows: Any = sum(tally.length for tally in next(iter(tallies.values()), ()))
    # Where a row may stand for many, it is too early to tell which levels are rare.
    pools_later = pools_levels and is_weighted and counts is not False
    least_rows = None
    if pools_levels:
        least_rows = 1 if pools_later else fewest_level_rows(rows)
    schema = with_periods(schema_of(*tables, tallies, least_rows, allows_gaps), periodic)
    censuses, pilots = reader.censuses(schema, [1.0, 1.0])
    for census, pilot, table in zip(censuses, pilots, tables, strict=True):
        totals = census.totals
        check_rows(totals.rows, table.label, None if pilot.weights is None else totals.weight)
    if is_weighted:
        counts, factors = _weight_factors(censuses, pilots, counts)
        if counts:
            rows = np.dot(factors, [census.totals.absolute_weight for census in censuses])
        unpooled = schema
        if pools_later:
            schema = with_common_levels(schema, _level_sizes(censuses, factors, counts), rows)
        if schema != unpooled or factors != [1.0, 1.0]:
            censuses, pilots = reader.censuses(schema, factors)
    counts = bool(counts)
    x, y = censuses[0].totals, censuses[1].totals
    if pools_levels:
        schema = with_unused(schema, _level_sizes(censuses, [1.0, 1.0], counts), rows, tallies)
        schema = with_empty_columns(schema, np.isnan(np.fmin(x.low, y.low)))
    samples = x.sample(pilots[0], True, counts), y.sample(pilots[1], False, counts)
    return schema, _with_both_labelled(samples)


def _weight_factors(
    censuses: list[Census], pilots: list[Shard], counts: bool | None
) -> tuple[bool, list[float]]:
    """Returns whether the row weights are counts, and the factor to put on each sample's."""
    factors = [1.0, 1.0]
    if counts is None:
        counts, factors = judge_counts(censuses, pilots)
    if not counts:
        factors = [rescaling_factor(c.totals.absolute_weight / c.totals.rows) for c in censuses]
    return counts, factors


def _level_sizes(
    censuses: list[Census], factors: list[float], counts: bool
) -> dict[int, np.ndarray]:
    """Returns the rows that each level has, or stands for, in both samples together."""
    x, y = censuses
    if not counts:
        return {i: rows + y.level_rows[i] for i, rows in x.level_rows.items()}
    return {
        i: factors[0] * sums + factors[1] * y.level_weights[i]
        for i, sums in x.level_weights.items()
    }


def _with_both_labelled(samples: Samples) -> Samples:
    """Checks the user's clusters. If only one sample has any, the other's rows get one each."""
    x, y = samples
    if x.pilot.cluster_ids is None and y.pilot.cluster_ids is None:
        return samples
    for sample, label in zip(samples, SAMPLE_LABELS, strict=True):
        if sample.pilot.cluster_ids is not None and not np.ptp(sample.pilot.cluster_ids):
            raise ValueError(f"{label}_clusters has one cluster; at least 2 are needed")
    if x.pilot.cluster_ids is None:
        x = _labelled(x, singleton_ids(len(x.pilot), is_numerator=True))
    if y.pilot.cluster_ids is None:
        y = _labelled(y, singleton_ids(len(y.pilot), is_numerator=False))
    return x, y


class SharedRows(NamedTuple):
    """The labels of the samples that many fits share, and a cache of what was read from them."""

    labels: set[str]
    known: dict[Hashable, Any]


@dataclass(eq=False)
class _InMemory:
    """The `Reader` of two tables in memory."""

    headers: tuple[Table, Table]
    weights: tuple[Any, Any]
    clusters: tuple[Any, Any]
    shared: SharedRows | None
    # The last census leaves each sample's rows here in their order, with those of weight zero.
    rows: list[Shard] = field(default_factory=list)

    @property
    def is_weighted(self) -> bool:
        return self.weights[0] is not None or self.weights[1] is not None

    def tallies(self, wanted: list[int]) -> Tallies:
        return tallies_of(self.headers, wanted)

    def censuses(self, schema: Schema, factors: list[float]) -> tuple[list[Census], list[Shard]]:
        # A fault in either sample's columns is reported before any in the weights.
        columns = [self._once(table, Schema.encode, schema, table) for table in self.headers]
        self.rows = []
        censuses, pilots = [], []
        for side, (table, factor) in enumerate(zip(self.headers, factors, strict=True)):
            weights, cluster_ids = self.weights[side], None
            if weights is not None:
                read: Any = partial(read_weights, weights)
                weights = factor * self._once(table, read, table.rows, table.label)
            if self.clusters[side] is not None:
                labels = read_table(self.clusters[side], f"{table.label}_clusters")
                check_labels(labels, labels.rows, table.rows)
                cluster_ids = cluster_ids_of(labels)
            rows = Shard(columns[side], weights, cluster_ids)
            used = rows.used()
            self.rows.append(rows)
            pilots.append(used)
            censuses.append(Census.of(schema, rows, used))
        return censuses, pilots

    def _once(self, table: Table, read: Callable[..., T], key: Hashable, *rest: Any) -> T:
        """Returns `read(key, *rest)`, which for a shared sample is computed once for each key."""
        if self.shared is None or table.label not in self.shared.labels:
            return read(key, *rest)
        if (table.label, key) not in self.shared.known:
            self.shared.known[table.label, key] = read(key, *rest)
        return self.shared.known[table.label, key]


class CheckedSamples(NamedTuple):
    """Two samples in memory, checked and encoded."""

    schema: Schema
    samples: Samples
    denominator: Shard  # This has all of its rows in their order, with those of weight zero.


def check_vectors(
    data: tuple[Any, Any], weights: tuple[Any, Any], clusters: tuple[Any, Any]
) -> None:
    """Refuses weights or clusters that are not in the order of their rows."""
    for name, vectors in ("weights", weights), ("clusters", clusters):
        for side, vector in enumerate(vectors):
            if vector is not None:
                label = SAMPLE_LABELS[side]
                check_order_of_rows(vector, index_of(data[side]), f"{label}_{name}", f"the {label}")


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
) -> CheckedSamples:
    """Checks and encodes two samples that are in memory. `read_with` explains the options."""
    counts = check_counts(counts)
    tables = read_table(numerator, "numerator"), read_table(denominator, "denominator")
    check_vectors((numerator, denominator), weights, clusters)
    reader = _InMemory(aligned_tables(*tables), weights, clusters, shared)
    schema, samples = read_with(reader, counts, pools_levels, allows_gaps, periodic)
    return CheckedSamples(schema, samples, reader.rows[1])


def with_clusters(samples: Samples) -> Samples:
    """Returns the samples with copied and shared rows as clusters, unless the user gave any."""
    x, y = samples
    if x.pilot.cluster_ids is not None or x.counts:
        return samples
    cluster_ids = find_clusters(x.pilot.columns, y.pilot.columns)
    if cluster_ids is None:
        return samples
    return _labelled(x, cluster_ids[0]), _labelled(y, cluster_ids[1])


def _labelled(sample: Sample, cluster_ids: np.ndarray) -> Sample:
    return replace(sample, pilot=Shard(sample.pilot.columns, sample.pilot.weights, cluster_ids))
