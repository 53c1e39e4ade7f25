"""Keeps given weights, clusters and outcomes with their rows.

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
from dask.delayed import Delayed

from ..data.labels import check_labels
from ..data.schema import ONE_NUMBER
from ..data.tables import Table, read_table
from ..data.weights import check_length
from .graphs import partitions, task
from .shuffles import check_shuffles_are_found, count_shuffles
from .sources import LazyTable, read_lazy_table


def with_vectors(source: LazyTable, given: dict[str, Any]) -> LazyTable:
    """Returns the table with weights, clusters or an outcome paired with its rows by position.

    Each vector may be partitioned in its own way.
    """
    given = source.given | given
    vectors = {
        name: read_lazy_table(data, name if name == "outcome" else f"{source.label}_{name}")
        for name, data in given.items()
        if data is not None
    }
    if not vectors:
        return source
    source, *others = _from_one_computation(source, *vectors.values())
    lengths, *vector_lengths = dask.compute(*map(_lazy_lengths, (source, *others)))
    spans = {}
    for name, vector, counts in zip(vectors, others, vector_lengths, strict=True):
        if name == "clusters":
            check_labels(vector.header, sum(counts), sum(lengths))
        else:
            ONE_NUMBER.align(vector.header)
            check_length(vector.label, sum(counts), sum(lengths))
        spans[name] = _spans(vector, counts, lengths)
    return replace(source, lengths=list(lengths), vectors=spans, given=given)


def _spans(given: LazyTable, given_lengths: list[int], lengths: list[int]) -> list[Delayed]:
    """Returns the vector cut anew, into partitions of those `lengths`."""
    ends = np.cumsum([0, *given_lengths])
    parts = []
    for start, stop in pairwise(np.cumsum([0, *lengths])):
        first = min(int(np.searchsorted(ends, start, "right")) - 1, len(given.parts) - 1)
        last = max(int(np.searchsorted(ends, stop)), first + 1)
        span = int(start - ends[first]), int(stop - ends[first])
        parts.append(task(_join, given.label, *span, *given.parts[first:last]))
    return parts


def _from_one_computation(*sources: LazyTable) -> list[LazyTable]:
    """Returns the rows and then each vector, once it is sure that they share all their shuffles."""
    check_shuffles_are_found()
    rows, vectors = sources[0], sources[1:]
    shared = min(count_shuffles(item.parts) for item in sources)
    are_frames = all(item.frame is not None for item in sources)
    if shared and are_frames and len({len(item.parts) for item in sources}) == 1:
        # One `map_partitions` over all of them makes Dask optimise them as one query.
        together = partitions(
            rows.frame.map_partitions(
                _together,
                *(item.frame for item in vectors),
                meta=make_meta(rows.frame),
                enforce_metadata=False,
                align_dataframes=False,
            )
        )
        sources = tuple(
            replace(source, parts=[task(getitem, item, place) for item in together])
            for place, source in enumerate(sources)
        )
    if count_shuffles([part for item in sources for part in item.parts]) > shared:
        raise ValueError(
            f"{' and '.join(item.label for item in vectors)} cannot be paired with the rows of "
            f"{rows.label}: after a merge or shuffle, Dask may give rows in another order each "
            "time. Pass columns of one Dask frame, or first persist it or write it to Parquet"
        )
    return list(sources)


def _together(*parts: Any) -> tuple[Any, ...]:
    return parts


def _lazy_lengths(source: LazyTable) -> list[Any]:
    if source.lengths is not None:
        return source.lengths
    return [task(_count, part) for part in source.parts]


def _count(part: Any) -> int:
    return read_table(part, "a partition").rows


def _join(label: str, start: int, stop: int, *parts: Any) -> Table:
    tables = [read_table(part, label) for part in parts]
    if len(tables) > 1:
        tables = [read_table(np.concatenate([table.values(0) for table in tables]), label)]
    return tables[0].take(np.arange(start, stop))
