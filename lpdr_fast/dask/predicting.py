"""Computes r lazily, partition by partition."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, cast

import dask.array as da
import numpy as np
import pandas as pd
from dask.dataframe.utils import make_meta
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from ..data.schema import Schema
from ..data.tables import read_table
from ..engine.fitting.ratio import Ratio
from ..inference.weights.caps import capped, normalized
from ..inference.weights.summary import WeightSums, weight_sums
from .graphs import literal, reduce_tree, task, unpack
from .lookup import RatioLookup, empty_if_bad, keys_of, lookup_of
from .memory import reusing_memory
from .portable import PortableRatio
from .sources import Encoder, LazyTable, pieces


@dataclass(frozen=True, eq=False)
class PredictionSpec:
    """How a task reads a partition, and what it makes of r there."""

    schema: Schema
    label: str
    as_weights: bool = False
    cap: float | None = None

    @property
    def name(self) -> str:
        return "weight" if self.as_weights else "ratio"


def lazy_ratios(
    ratio: PortableRatio, source: LazyTable, spec: PredictionSpec, mean: Delayed | None = None
) -> Any:
    """Returns r at the rows, divided by any `mean`: a series for a frame, or else an array."""
    frame = source.frame
    if frame is None:
        values = _values(ratio, source, spec, mean)
        return _array(values, source.lengths or [np.nan] * len(source.parts))
    meta = pd.Series(index=make_meta(frame).index, dtype=float, name=spec.name)
    known = _lookup(ratio, source, spec) if ratio.is_exact else ratio.packed
    return frame.map_partitions(_series, known, spec, mean, meta=meta)


def _values(
    ratio: PortableRatio, source: LazyTable, spec: PredictionSpec, mean: Delayed | None = None
) -> list[Delayed]:
    """Returns a lazy array of r for each partition."""
    shared = literal(spec)
    values = []
    for part, rows in zip(source.parts, source.lengths or [0] * len(source.parts), strict=True):
        count = rows // ratio.most_points + 1 if ratio.is_exact else 1
        runs = [ratio.apply(_predict, shared, part, i, count) for i in range(count)]
        values.append(task(_joined, mean, *runs))
    return values


def _lookup(ratio: PortableRatio, source: LazyTable, spec: PredictionSpec) -> Delayed:
    schema = literal(spec.schema)
    parts = [task(empty_if_bad, schema, spec.label, part) for part in source.parts]
    keys = [task(keys_of, schema, spec.label, part) for part in parts]
    return task(lookup_of, keys, _values(ratio, replace(source, parts=parts), spec))


def _array(parts: list[Delayed], lengths: Sequence[float]) -> da.Array:
    """Returns a Dask array of those chunks. Unlike `concatenate`, this keeps the empty ones."""
    name = f"ratio-{uuid.uuid4().hex}"
    layer: dict[Any, Any] = {(name, i): part.key for i, part in enumerate(parts)}
    graph = HighLevelGraph.from_collections(name, layer, cast(Any, parts))
    return da.Array(graph, name, (tuple(lengths),), float)


def lazy_weight_sums(
    ratio: PortableRatio, source: LazyTable, spec: PredictionSpec, marks: np.ndarray
) -> Delayed:
    values, encoder = _values(ratio, source, spec), literal(source.encoder(spec.schema))
    pairs = zip(source.paired_parts, values, strict=True)
    sums = [task(_weight_sums, encoder, marks, *part, weights) for part, weights in pairs]
    return reduce_tree(WeightSums.merged, sums)


@reusing_memory()
def _predict(ratio: Ratio, spec: PredictionSpec, part: Any, run: int, runs: int) -> np.ndarray:
    """Returns r at the rows of one `run`, when the partition is cut into even `runs`."""
    schema, table = spec.schema, read_table(part, spec.label)
    table = table.take(slice(table.rows * run // runs, table.rows * (run + 1) // runs))
    values = np.concatenate([ratio.predict(schema.encode(p)) for p, _ in pieces(schema, table)])
    # Only a row of weight zero can have an empty window.
    return capped(np.nan_to_num(values, copy=False), spec.cap) if spec.as_weights else values


def _joined(mean: float | None, *runs: np.ndarray) -> np.ndarray:
    values = np.concatenate(runs)
    return values if mean is None else normalized(values, mean)


def _series(
    part: Any, known: RatioLookup | bytes, spec: PredictionSpec, mean: float | None
) -> pd.Series:
    """Returns r at a partition's rows. `known` is an exact fit's values, or another fit, packed."""
    if isinstance(known, RatioLookup):
        values = known.at(keys_of(spec.schema, spec.label, part), spec.label)
    else:
        values = _predict(unpack(known), spec, part, 0, 1)
    return pd.Series(_joined(mean, values), index=part.index, name=spec.name)


def _weight_sums(
    encoder: Encoder, marks: np.ndarray, part: Any, vectors: Any, values: np.ndarray
) -> WeightSums:
    shards = encoder.shards(part, vectors)
    sums = (weight_sums(shard, values[span], encoder.schema, marks) for shard, span in shards)
    return reduce(WeightSums.merged, sums)
