"""Lazy values of r, partition by partition."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, cast

import dask.array as da
import numpy as np
import pandas as pd
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from ..data.inputs import Schema, read_table, read_weights
from ..engine.ratio import Ratio
from ..inference.summary import WeightSums, capped, normalized, weight_sums
from .aligned import aligned_series, series_like
from .graphs import reduce_tree, task, unpack
from .portable import PortableRatio
from .sources import Source, length, pieces, rows_of


@dataclass(frozen=True, eq=False)
class Reading:
    """How a task reads a partition, and what it makes of r there."""

    schema: Schema
    label: str
    as_weights: bool = False
    cap: float | None = None

    @property
    def name(self) -> str:
        return "weight" if self.as_weights else "ratio"


@dataclass(frozen=True, eq=False)
class _Values:
    """Turns lazy partitions into lazy arrays."""

    ratio: PortableRatio
    reading: Reading
    lengths: list[int] | None
    mean: Delayed | None = None

    def __call__(self, parts: list[Delayed]) -> list[Delayed]:
        lengths = self.lengths or [0]
        if len(lengths) != len(parts):  # unknown, or Dask has merged or dropped partitions
            lengths = [max(lengths)] * len(parts)
        return [self._of_part(part, rows) for part, rows in zip(parts, lengths, strict=True)]

    def _of_part(self, part: Delayed, rows: int) -> Delayed:
        count = rows // self.ratio.most_points + 1 if self.ratio.is_exact else 1
        runs = [self.ratio.apply(_predict, self.reading, part, i, count) for i in range(count)]
        return task(_joined, self.mean, *runs)


def lazy_ratios(
    ratio: PortableRatio, source: Source, reading: Reading, mean: Delayed | None = None
) -> Any:
    """A series like the source's frame, or else an array. `mean` divides the values."""
    frame, values = source.frame, _Values(ratio, reading, source.lengths, mean)
    if frame is None:
        return _array(values(source.parts), source.lengths or [np.nan] * len(source.parts))
    meta = pd.Series(index=frame._meta.index, dtype=float, name=reading.name)
    if ratio.is_exact:
        return aligned_series(frame, values, meta)
    return frame.map_partitions(_blended_series, ratio.packed, reading, mean, meta=meta)


def _array(parts: list[Delayed], lengths: Sequence[float]) -> da.Array:
    """Unlike `concatenate`, this keeps empty chunks."""
    name = f"ratio-{uuid.uuid4().hex}"
    layer: dict[Any, Any] = {(name, i): part.key for i, part in enumerate(parts)}
    graph = HighLevelGraph.from_collections(name, layer, cast(Any, parts))
    return da.Array(graph, name, (tuple(lengths),), float)


def lazy_weight_sums(ratio: PortableRatio, source: Source, reading: Reading) -> Delayed:
    values = _Values(ratio, reading, source.lengths)(source.parts)
    pairs = zip(source.weighted_parts, values, strict=True)
    sums = [task(_weight_sums, reading, *part, weights) for part, weights in pairs]
    return reduce_tree(WeightSums.merged, sums)


def _predict(ratio: Ratio, reading: Reading, part: Any, run: int, runs: int) -> np.ndarray:
    """At one of a partition's even runs of rows."""
    schema, table = reading.schema, read_table(part, reading.label)
    table = rows_of(table, slice(length(table) * run // runs, length(table) * (run + 1) // runs))
    values = np.concatenate([ratio.predict(schema.encode(p)) for p, _ in pieces(schema, table)])
    # Only a row of weight zero can have an empty window.
    return capped(np.nan_to_num(values, copy=False), reading.cap) if reading.as_weights else values


def _joined(mean: float | None, *runs: np.ndarray) -> np.ndarray:
    values = np.concatenate(runs)
    return values if mean is None else normalized(values, mean)


def _blended_series(part: Any, packed: bytes, reading: Reading, mean: float | None) -> pd.Series:
    values = _joined(mean, _predict(unpack(packed), reading, part, 0, 1))
    return series_like(values, part, reading.name)


def _weight_sums(reading: Reading, part: Any, given: Any, values: np.ndarray) -> WeightSums:
    schema, table = reading.schema, read_table(part, reading.label)
    given = read_weights(given, length(table), reading.label)
    sums = (
        weight_sums(schema.encode(piece), None if given is None else given[span], values[span])
        for piece, span in pieces(schema, table)
    )
    return reduce(WeightSums.merged, sums)
