"""From what the user passes to two checked samples."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .prepare import least_level
from .samples import Sample, Samples, Shard, sample_of, shard_of
from .schema import Schema, common_schema
from .tables import read_table
from .units import find_units, read_clusters
from .weights import check_counts, check_rows, is_table_of_counts, read_weights, with_finite_squares

T = TypeVar("T")


class Reading(NamedTuple):
    schema: Schema
    samples: Samples
    denominator: Shard  # all its rows in order, those of weight zero too


class SharedRows(NamedTuple):
    """The samples that many fits share, by label, and what has been read of them so far."""

    labels: set[str]
    known: dict[Hashable, Any]


def _once(
    shared: SharedRows | None, label: str, read: Callable[..., T], key: Hashable, *rest: Any
) -> T:
    """`read(key, *rest)`, which for a shared sample is done once for each key."""
    if shared is None or label not in shared.labels:
        return read(key, *rest)
    if (label, key) not in shared.known:
        shared.known[label, key] = read(key, *rest)
    return shared.known[label, key]


def read_samples(
    numerator: Any,
    denominator: Any,
    weights: tuple[Any, Any] = (None, None),
    clusters: tuple[Any, Any] = (None, None),
    counts: Any = "auto",
    *,
    pools_levels: bool = True,
    allows_gaps: bool = True,
    shared: SharedRows | None = None,
) -> Reading:
    """Check and encode both samples. `pools_levels` gives rare categories one code."""
    counts = check_counts(counts)
    tables = read_table(numerator, "numerator"), read_table(denominator, "denominator")
    least = fewest_rows([table.rows for table in tables], weights, counts) if pools_levels else 1
    schema = common_schema(*tables, least, allows_gaps)
    columns = [_once(shared, own.label, Schema.encode, schema, own) for own in tables]
    given = [
        None if own is None else _once(shared, t.label, partial(read_weights, own), t.rows, t.label)
        for own, t in zip(weights, tables, strict=True)
    ]
    if counts is None:
        counts = is_table_of_counts(columns, given)
    if pools_levels and least == 1:
        sizes = [
            level_sizes(schema, c, w if counts else None)
            for c, w in zip(columns, given, strict=True)
        ]
        total = sum(
            np.abs(w).sum() if counts and w is not None else t.rows
            for w, t in zip(given, tables, strict=True)
        )
        if (pooled := with_common_levels(schema, sizes, total)) != schema:
            schema = pooled
            columns = [_once(shared, own.label, Schema.encode, schema, own) for own in tables]
    if not counts:
        given = list(map(with_finite_squares, given))
    units: list[Any] = read_clusters(clusters, tables) or []
    units = units or [None, None]
    shards = list(map(shard_of, columns, given, units))
    for shard, table in zip(shards, tables, strict=True):
        check_rows(len(shard), table.label, None if shard.weights is None else shard.weights.sum())
    samples = sample_of(shards[0], True, counts), sample_of(shards[1], False, counts)
    return Reading(schema, samples, Shard(columns[1], given[1], units[1]))


def fewest_rows(rows: list[int], weights: tuple[Any, Any], counts: bool | None) -> int:
    """That a level needs. Where a row may stand for many, it is too early to say."""
    is_weighted = [part is not None for part in weights]
    if (counts and any(is_weighted)) or (
        counts is None and all(is_weighted) and rows[0] == rows[1]
    ):
        return 1
    return least_level(sum(rows))


def level_sizes(
    schema: Schema, columns: np.ndarray, weights: np.ndarray | None
) -> dict[int, np.ndarray]:
    """For each categorical column, the rows that each code stands for. The pooled ones are last."""
    sizes = None if weights is None else np.abs(weights)
    return {
        i: np.bincount(np.fmin(codes, len(levels) + 1).astype(np.intp), sizes, len(levels) + 2)[:-1]
        for i, (levels, codes) in enumerate(zip(schema.levels, columns, strict=True))
        if levels is not None
    }


def with_common_levels(schema: Schema, sizes: list[dict[int, np.ndarray]], rows: float) -> Schema:
    """Pools the rare levels that `fewest_rows` had to keep, from each sample's `level_sizes`."""
    levels = list(schema.levels)
    for i, first in sizes[0].items():
        levels[i] = tuple(compress(levels[i] or (), first + sizes[1][i] >= least_level(rows)))
    return replace(schema, levels=tuple(levels))


def with_units(samples: Samples) -> Samples:
    """Where no clusters were given, repeated and shared rows are the units."""
    x, y = samples
    if x.pilot.units is not None or x.counts:
        return samples
    if (units := find_units(x.pilot.columns, y.pilot.columns)) is None:
        return samples
    return _labelled(x, units[0]), _labelled(y, units[1])


def _labelled(sample: Sample, units: np.ndarray) -> Sample:
    return replace(sample, pilot=Shard(sample.pilot.columns, sample.pilot.weights, units))
