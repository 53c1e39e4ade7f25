"""Makes a series from any task graph, such that Dask knows it to be aligned with its frame.

Otherwise `frame.assign(weight=series)` would join the two by index, and would silently mix rows
up wherever labels repeat, as they do across Parquet files. `map_partitions` is the public way to
be aligned, but it cannot express tasks that depend on other tasks.
"""

import uuid
from collections.abc import Callable
from functools import cached_property
from typing import Any

import dask.dataframe as dd
import pandas as pd
from dask.dataframe.dask_expr._collection import new_collection
from dask.dataframe.dask_expr._expr import Blockwise
from dask.delayed import Delayed

from .graphs import task

Values = Callable[[list[Delayed]], list[Delayed]]


class _Recipe:
    """Builds the graph once for each form that the optimiser gives the frame."""

    def __init__(self, values: Values, meta: pd.Series) -> None:
        self.values, self.meta, self.token = values, meta, uuid.uuid4().hex
        self.built: dict[str, Any] = {}

    def __dask_tokenize__(self) -> str:
        return self.token

    def build(self, frame: Any) -> Any:
        if frame._name not in self.built:
            parts = new_collection(frame).to_delayed(optimize_graph=False)
            pairs = zip(self.values(parts), parts, strict=True)
            series = [task(series_like, *pair, self.meta.name) for pair in pairs]
            whole = dd.from_delayed(series, self.meta, frame.divisions, verify_meta=False)
            self.built[frame._name] = whole.expr
        return self.built[frame._name]


class _Aligned(Blockwise):
    """Passes for a partition-wise step until the frame's partitions are final."""

    _parameters = ["frame", "recipe"]  # noqa: RUF012

    @cached_property
    def _meta(self) -> pd.Series:
        return self.recipe.meta

    def _lower(self) -> Any:
        return self.recipe.build(self.frame)


def aligned_series(frame: Any, values: Values, meta: pd.Series) -> dd.Series:
    """`values` turns the frame's lazy partitions into a lazy array for each."""
    return new_collection(_Aligned(frame.expr, _Recipe(values, meta)))


def series_like(values: Any, part: Any, name: Any) -> pd.Series:
    return pd.Series(values, index=part.index, name=name)
