"""Sees an array or a frame as a list of lazy partitions."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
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
from .graphs import count_shuffles, literal, task

_SHARD_VALUES = 4_000_000  # with its tree and moments, a shard takes some 150 MB


@dataclass(frozen=True, eq=False)
class Source:
    """Rows that have not been read yet."""

    header: Table  # the columns' names and types, with no rows
    parts: list[Delayed]
    lengths: list[int] | None  # of each part, where known
    frame: Any = None  # the Dask frame or series, if it was one
    vectors: dict[str, list[Delayed]] = field(default_factory=dict)  # such as weights, by part
    given: dict[str, Any] = field(default_factory=dict)  # the same, as the user passed them
    factor: float = 1.0  # on the weights

    @property
    def label(self) -> str:
        return self.header.label

    @property
    def paired_parts(self) -> list[tuple[Delayed, dict[str, Delayed]]]:
        """Each part, with its own span of each vector."""
        spans = ({name: own[i] for name, own in self.vectors.items()} for i in count())
        return list(zip(self.parts, spans, strict=False))

    def encoder(self, schema: Schema) -> "Encoder":
        return Encoder(schema, self.label, self.factor)


@dataclass(frozen=True)
class Encoder:
    """What a task needs to read a partition."""

    schema: Schema
    label: str
    factor: float

    def encode(self, piece: Table, vectors: dict[str, Table], span: slice) -> Shard:
        """With its rows of weight zero. `span` is the piece's place in its partition."""
        columns, weights, cluster_ids = self.schema.encode(piece), None, None
        if "weights" in vectors:
            given = vectors["weights"].take(span)
            weights = self.factor * np.asarray(read_weights(given, piece.rows, self.label))
        if "clusters" in vectors:
            cluster_ids = cluster_ids_of(vectors["clusters"].take(span))
        if "outcome" in vectors:  # it becomes a last column
            columns = np.vstack([columns, np.zeros(piece.rows)])
            outcome = read_outcome(vectors["outcome"].take(span), "outcome", piece.rows, weights)
            columns[-1, slice(None) if weights is None else weights != 0] = outcome
        return Shard(columns, weights, cluster_ids)

    def shards(self, part: Any, vectors: dict[str, Table]) -> Iterator[tuple[Shard, slice]]:
        for piece, span in pieces(self.schema, read_table(part, self.label)):
            yield self.encode(piece, vectors, span), span


def is_lazy(data: Any) -> bool:
    return isinstance(data, da.Array | dd.DataFrame | dd.Series)


def read_source(data: Any, label: str) -> Source:
    if isinstance(data, dd.DataFrame | dd.Series):
        return Source(read_table(make_meta(data), label), partitions(data), None, data)
    if isinstance(data, da.Array):
        return _array_source(data, label)
    if dask.is_dask_collection(data):
        raise TypeError(f"{label} must be a Dask array or data frame, got {type(data).__name__}")
    table = read_table(data, label)
    spans = cuts(table.rows, _SHARD_VALUES // (len(table.columns) + 2))
    parts = [literal(table.take(span)) for span in spans]
    return Source(table.take(slice(0)), parts, [span.stop - span.start for span in spans])


def partitions(frame: Any) -> list[Delayed]:
    # Full optimisation may merge files, and results must keep the frame's partitions.
    return frame.simplify().to_delayed(optimize_graph=False)


def _array_source(array: da.Array, label: str) -> Source:
    if array.ndim not in (1, 2):
        raise ValueError(f"{label} must be an array of shape (rows, columns), got {array.shape}")
    if np.isnan(array.shape[1:]).any():
        raise ValueError(
            f"{label} has an unknown number of columns; call its compute_chunk_sizes() first"
        )
    header = read_table(np.empty((0, *array.shape[1:]), array.dtype), label)
    blocks = array.to_delayed(optimize_graph=False)
    if not count_shuffles(list(blocks.flat)):  # fusing would hide a shuffle, or repeat it
        blocks = array.to_delayed()
    blocks = blocks.reshape(array.numblocks[0], -1)
    parts = [row[0] if len(row) == 1 else task(_side_by_side, *row) for row in blocks]
    return Source(header, parts, None if np.isnan(array.shape[0]) else list(array.chunks[0]))


def _side_by_side(*chunks: np.ndarray) -> np.ndarray:
    return (np.ma if any(map(np.ma.isMaskedArray, chunks)) else np).hstack(chunks)


def cuts(rows: int, most: int) -> list[slice]:
    """Even spans of at most `most` rows; one even if there are no rows."""
    spans = max(-(-rows // most), 1)
    return [slice(rows * i // spans, rows * (i + 1) // spans) for i in range(spans)]


def shard_rows(schema: Schema) -> int:
    return _SHARD_VALUES // (len(schema) + 2)


def pieces(schema: Schema, table: Table) -> Iterator[tuple[Table, slice]]:
    """A partition in pieces small enough to encode, each with its place."""
    for span in cuts(table.rows, shard_rows(schema)):
        yield table.take(span), span
