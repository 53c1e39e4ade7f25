"""Keeps given weights with their rows.

After a merge or shuffle, Dask may order a partition's rows anew in each computation. It also runs
one shuffle for each selection of columns that it optimises alone. So position pairs weights with
rows only if both come out of the very same shuffles.
"""

from dataclasses import replace
from itertools import pairwise
from operator import getitem
from typing import Any

import dask
import numpy as np
from dask.dataframe.utils import make_meta

from ..data.schema import Schema
from ..data.tables import Coded, read_table
from ..data.weights import check_weight_count, read_weights
from .graphs import count_shuffles, task
from .sources import Source, partitions, read_source


def with_weights(source: Source, weights: Any) -> Source:
    """Pair weights with rows by position, however each is partitioned."""
    if weights is None:
        return source
    given = read_source(weights, f"{source.label}_weights")
    Schema.of_numbers(None, 1).align(given.header)
    source, given = _from_one_computation(source, given)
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


def _from_one_computation(rows: Source, weights: Source) -> tuple[Source, Source]:
    shared = min(count_shuffles(rows.parts), count_shuffles(weights.parts))
    are_frames = rows.frame is not None and weights.frame is not None
    if shared and are_frames and len(rows.parts) == len(weights.parts):
        pairs = partitions(
            rows.frame.map_partitions(
                _pair,
                weights.frame,
                meta=make_meta(rows.frame),
                enforce_metadata=False,
                align_dataframes=False,
            )
        )
        rows, weights = (
            replace(source, parts=[task(getitem, pair, side) for pair in pairs])
            for side, source in enumerate((rows, weights))
        )
    if count_shuffles(rows.parts + weights.parts) > shared:
        raise ValueError(
            f"{weights.label} cannot be paired with the rows of {rows.label}: after a merge or "
            "shuffle, Dask may give rows in another order each time. Pass columns of one Dask "
            "frame as both, or first persist the frame or write it to Parquet"
        )
    return rows, weights


def _pair(part: Any, weights: Any) -> tuple[Any, Any]:
    return part, weights


def _lazy_lengths(source: Source) -> list[Any]:
    if source.lengths is not None:
        return source.lengths
    return [task(_count, part) for part in source.parts]


def _count(part: Any) -> int:
    return read_table(part, "a partition").rows


def _join_weights(start: int, stop: int, *parts: Any) -> np.ndarray:
    columns = [read_table(part, "weights").columns[0] for part in parts]
    cells = [
        np.fromiter((*c.values, None), object)[c.codes] if isinstance(c, Coded) else c
        for c in columns
    ]
    return (cells[0] if len(cells) == 1 else np.concatenate(cells))[start:stop].copy()


def with_scaled_weights(source: Source, exponent: int) -> Source:
    """Times 2 ** `exponent`."""
    parts = [task(_scaled, part, source.label, exponent) for part in source.weights or ()]
    return replace(source, weights=parts)


def _scaled(weights: np.ndarray, label: str, exponent: int) -> np.ndarray:
    return np.ldexp(np.asarray(read_weights(weights, len(weights), label)), exponent)
