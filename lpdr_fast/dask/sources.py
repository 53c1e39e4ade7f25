"""Presents an array or a frame, lazy or in memory, as a list of lazy partitions."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
from dask.dataframe.utils import make_meta
from dask.delayed import Delayed

from ..data.labels import cluster_ids_of
from ..data.outcomes import read_outcome
from ..data.samples import Shard
from ..data.schema import Schema
from ..data.tables import Table, read_table
from ..data.weights import read_weights
from .graphs import literal, partitions, task
from .shuffles import count_shuffles

_SHARD_VALUES = 4_000_000  # With its tree and moments, such a shard takes about 150 MB.


@dataclass(frozen=True, eq=False)
class LazyTable:
    """A table whose partitions have not been read yet."""

    header: Table  # This has the columns' names and types, and no rows.
    parts: list[Delayed]
    lengths: list[int] | None  # These are the parts' rows, if they are known.
    frame: Any = None  # This is the Dask frame or series, if the table is one.
    # These are the weights, clusters or outcome: cut like the parts, and as the user passed them.
    vectors: dict[str, list[Delayed]] = field(default_factory=dict)
    given: dict[str, Any] = field(default_factory=dict)
    factor: float = 1.0  # The weights are multiplied by this.

    @property
    def label(self) -> str:
        return self.header.label

    @property
    def paired_parts(self) -> list[tuple[Delayed, dict[str, Delayed]]]:
        """Returns each part with its own span of each vector."""
        return [
            (part, {name: spans[i] for name, spans in self.vectors.items()})
            for i, part in enumerate(self.parts)
        ]

    def encoder(self, schema: Schema) -> "Encoder":
        return Encoder(schema, self.label, self.factor)


@dataclass(frozen=True)
class Encoder:
    """What a task needs to read a partition."""

    schema: Schema
    label: str
    factor: float

    def encode(self, piece: Table, vectors: dict[str, Table], span: slice) -> Shard:
        """Returns a piece's rows, even those of weight zero. `span` places it in its partition."""
        columns, weights, cluster_ids = self.schema.encode(piece), None, None
        if "weights" in vectors:
            given = vectors["weights"].take(span)
            weights = self.factor * np.asarray(read_weights(given, piece.rows, self.label))
        if "clusters" in vectors:
            cluster_ids = cluster_ids_of(vectors["clusters"].take(span))
        if "outcome" in vectors:  # It becomes the last column.
            columns = np.vstack([columns, np.zeros(piece.rows)])
            outcome = read_outcome(vectors["outcome"].take(span), "outcome", piece.rows, weights)
            columns[-1, slice(None) if weights is None else weights != 0] = outcome
        return Shard(columns, weights, cluster_ids)

    def shards(self, part: Any, vectors: dict[str, Table]) -> Iterator[tuple[Shard, slice]]:
        for piece, span in pieces(self.schema, read_table(part, self.label)):
            yield self.encode(piece, vectors, span), span


def is_lazy(data: Any) -> bool:
    return isinstance(data, da.Array | dd.DataFrame | dd.Series)


def read_lazy_table(data: Any, label: str) -> LazyTable:
    if isinstance(data, dd.DataFrame | dd.Series):
        return LazyTable(read_table(make_meta(data), label), partitions(data), None, data)
    if isinstance(data, da.Array):
        return _array_source(data, label)
    if dask.is_dask_collection(data):
        raise TypeError(f"{label} must be a Dask array or data frame, got {type(data).__name__}")
    table = read_table(data, label)
    spans = cuts(table.rows, shard_rows(len(table.columns)))
    parts = [literal(table.take(span)) for span in spans]
    return LazyTable(table.take(slice(0)), parts, [span.stop - span.start for span in spans])


def _array_source(array: da.Array, label: str) -> LazyTable:
    if array.ndim not in (1, 2):
        raise ValueError(f"{label} must be an array of shape (rows, columns), got {array.shape}")
    if np.isnan(array.shape[1:]).any():
        raise ValueError(
            f"{label} has an unknown number of columns; call its compute_chunk_sizes() first"
        )
    header = read_table(np.empty((0, *array.shape[1:]), array.dtype), label)
    blocks = array.to_delayed(optimize_graph=False)
    if not count_shuffles(list(blocks.flat)):  # Fusing would hide or repeat a shuffle.
        blocks = array.to_delayed()
    blocks = blocks.reshape(array.numblocks[0], -1)
    parts = [row[0] if len(row) == 1 else task(_side_by_side, *row) for row in blocks]
    return LazyTable(header, parts, None if np.isnan(array.shape[0]) else list(array.chunks[0]))


def _side_by_side(*chunks: np.ndarray) -> np.ndarray:
    is_masked = any(map(np.ma.isMaskedArray, chunks))
    return np.ma.hstack(chunks) if is_masked else np.hstack(chunks)


def cuts(rows: int, most: int) -> list[slice]:
    """Returns even spans of at most `most` rows. There is one even if there are no rows."""
    spans = max(math.ceil(rows / most), 1)
    return [slice(rows * i // spans, rows * (i + 1) // spans) for i in range(spans)]


def shard_rows(columns: int) -> int:
    """Returns the most rows in a shard, allowing for each row's weight and cluster id."""
    return _SHARD_VALUES // (columns + 2)


def pieces(schema: Schema, table: Table) -> Iterator[tuple[Table, slice]]:
    """Yields a partition in pieces that are small enough to encode, each with its span of rows."""
    for span in cuts(table.rows, shard_rows(len(schema))):
        yield table.take(span), span
