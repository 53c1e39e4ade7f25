"""Sees an array or a frame as a list of lazy partitions."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
from dask.delayed import Delayed

from ..data.inputs import Schema, Table, check_weight_count, read_table
from .graphs import literal, task

_SHARD_VALUES = 4_000_000  # with its tree and moments, a shard takes some 150 MB


@dataclass(frozen=True, eq=False)
class Source:
    """Rows that have not been read yet."""

    header: Table  # the columns' names and types, with no rows
    parts: list[Delayed]
    lengths: list[int] | None  # of each part, where known
    frame: Any = None  # the Dask frame or series, if it was one
    weights: list[Delayed] | None = None  # for each part

    @property
    def label(self) -> str:
        return self.header.label

    @property
    def weighted_parts(self) -> list[tuple[Delayed, Delayed | None]]:
        return [(p, self.weights[i] if self.weights else None) for i, p in enumerate(self.parts)]


def is_lazy(data: Any) -> bool:
    return isinstance(data, da.Array | dd.DataFrame | dd.Series)


def read_source(data: Any, label: str, width: int | None = None) -> Source:
    if isinstance(data, dd.DataFrame | dd.Series):
        header = read_table(data._meta, label, width)
        # Full optimisation may merge files, and results must keep the frame's partitions.
        parts = data.simplify().to_delayed(optimize_graph=False)
        return Source(header, parts, None, data)
    if isinstance(data, da.Array):
        return _array_source(data, label)
    if dask.is_dask_collection(data):
        raise TypeError(f"{label} must be a Dask array or data frame, got {type(data).__name__}")
    table = read_table(data, label, width)
    spans = cuts(length(table), _SHARD_VALUES // (len(table.columns) + 2))
    parts = [literal(_as_data(rows_of(table, span))) for span in spans]
    return Source(rows_of(table, slice(0)), parts, [span.stop - span.start for span in spans])


def _array_source(array: da.Array, label: str) -> Source:
    if array.ndim not in (1, 2):
        raise ValueError(f"{label} must be an array of shape (rows, columns), got {array.shape}")
    if np.isnan(array.shape[1:]).any():
        raise ValueError(
            f"{label} has an unknown number of columns; call its compute_chunk_sizes() first"
        )
    header = read_table(np.empty((0, *array.shape[1:]), array.dtype), label)
    blocks = array.to_delayed().reshape(array.numblocks[0], -1)
    parts = [row[0] if len(row) == 1 else task(np.hstack, list(row)) for row in blocks]
    return Source(header, parts, None if np.isnan(array.shape[0]) else list(array.chunks[0]))


def _as_data(table: Table) -> Any:
    if table.names is None:
        return table.columns.T
    return dict(zip(table.names, table.columns, strict=True))


def with_weights(source: Source, weights: Any) -> Source:
    """Pair weights with rows by position, however each is partitioned."""
    if weights is None:
        return source
    given = read_source(weights, f"{source.label}_weights")
    Schema(None, (None,)).align(given.header)
    lengths, given_lengths = dask.compute(_lazy_lengths(source), _lazy_lengths(given))
    check_weight_count(sum(given_lengths), sum(lengths), source.label)
    ends = np.cumsum([0, *given_lengths])
    parts = []
    for start, stop in pairwise(np.cumsum([0, *lengths])):
        first = min(int(np.searchsorted(ends, start, "right")) - 1, len(given.parts) - 1)
        last = max(int(np.searchsorted(ends, stop)), first + 1)
        span = int(start - ends[first]), int(stop - ends[first])
        parts.append(task(_join_weights, *span, *given.parts[first:last]))
    return replace(source, lengths=list(lengths), weights=parts)


def _lazy_lengths(source: Source) -> list[Any]:
    if source.lengths is not None:
        return source.lengths
    return [task(_count, part) for part in source.parts]


def _count(part: Any) -> int:
    return length(read_table(part, "a partition"))


def _join_weights(start: int, stop: int, *parts: Any) -> np.ndarray:
    columns = [read_table(part, "weights").columns[0] for part in parts]
    join = np.ma.concatenate if any(map(np.ma.isMaskedArray, columns)) else np.concatenate
    return (columns[0] if len(columns) == 1 else join(columns))[start:stop].copy()


def length(table: Table) -> int:
    return len(table.columns[0]) if len(table.columns) else 0


def rows_of(table: Table, span: slice) -> Table:
    if isinstance(table.columns, np.ndarray):
        return table._replace(columns=table.columns[:, span])
    return table._replace(columns=[column[span] for column in table.columns])


def cuts(rows: int, most: int) -> list[slice]:
    """Even spans of at most `most` rows; one even if there are no rows."""
    count = max(-(-rows // most), 1)
    return [slice(rows * i // count, rows * (i + 1) // count) for i in range(count)]


def shard_rows(schema: Schema) -> int:
    return _SHARD_VALUES // (len(schema.owners) + 2)


def pieces(schema: Schema, table: Table) -> Iterator[tuple[Table, slice]]:
    """A partition in pieces small enough to encode, each with its place."""
    for span in cuts(length(table), shard_rows(schema)):
        yield rows_of(table, span), span
